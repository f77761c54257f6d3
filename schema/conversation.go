package schema

import (
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"wfarchive/schema/wildfire"
)

// Conversation is where a body is kept. A private chat's Target is the
// PairTarget of its two users. An empty Target means unknown.
type Conversation struct {
	Type   int32
	Line   int32
	Target string
}

// ConversationOf returns the conversation that user calls target.
func ConversationOf(user string, convType int32, target string, line int32) Conversation {
	if convType == wildfire.Private && target != "" {
		target = wildfire.PairTarget(user, target)
	}
	return Conversation{Type: convType, Line: line, Target: target}
}

// AppendKey appends the conversation's Kafka key, "type:line:target".
func (c Conversation) AppendKey(key []byte) []byte {
	key = append(strconv.AppendInt(key, int64(c.Type), 10), ':')
	key = append(strconv.AppendInt(key, int64(c.Line), 10), ':')
	return append(key, c.Target...)
}

// Hash is the xxHash64 of the key, or 0 for an unknown conversation. It only
// clusters bodies on disk: mids are unique, so a collision shows nobody
// another's message.
func (c Conversation) Hash() uint64 {
	if c.Target == "" {
		return 0
	}
	var key [160]byte
	return xxhash.Sum64(c.AppendKey(key[:0]))
}

// Conversation returns where the body is kept.
func (b *Body) Conversation() Conversation {
	return Conversation{Type: b.ConvType, Line: b.ConvLine, Target: b.ConvTarget}
}

// Conversation returns where the delivered body is kept.
func (d *Delivery) Conversation() Conversation {
	return Conversation{Type: d.ConvType, Line: d.ConvLine, Target: d.ConvTarget}
}

// otherOf returns the side of a joined pair that is not id.
func otherOf(pair, id string) (other string, found bool) {
	if len(pair) <= len(id) {
		return "", false
	}
	if rest, ok := strings.CutPrefix(pair, id); ok && strings.HasPrefix(rest, wildfire.PairSeparator) {
		return rest[len(wildfire.PairSeparator):], true
	}
	if rest, ok := strings.CutSuffix(pair, id); ok && strings.HasSuffix(rest, wildfire.PairSeparator) {
		return strings.TrimSuffix(rest, wildfire.PairSeparator), true
	}
	return "", false
}

// Name is "type:target", which is how the ledger names a conversation on all
// its lines. It is empty for an unknown conversation.
func (c Conversation) Name() string {
	if c.Target == "" {
		return ""
	}
	return strconv.Itoa(int(c.Type)) + ":" + c.Target
}

// ChatUsers returns the two users of a private chat's Name.
func ChatUsers(name string) (a, b string, isChat bool) {
	pair, private := strings.CutPrefix(name, "0:")
	a, b, _ = strings.Cut(pair, wildfire.PairSeparator)
	return a, b, private
}

// Seen returns the conversation that a resolved row is shown in.
func (d *Delivery) Seen() Conversation {
	return ConversationOf(d.User, d.ConvType, d.ShownTarget, d.ConvLine)
}
