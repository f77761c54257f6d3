package auditor

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/conversation"
	"wfarchive/internal/web"
	"wfarchive/query/wire"
	"wfarchive/schema"
	"wfarchive/schema/rules"
	"wfarchive/schema/wildfire"
)

// TextType is the content type of plain text.
const TextType = 1

// Message is everything archived under one mid. Its own Version is the one that counts.
type Message struct {
	Mid       int64  `json:"mid"`
	MidStr    Mid    `json:"midStr"`
	MessageDt string `json:"messageDt"`
	SenderID  string `json:"senderId"`
	// Recipient is the first recipient of a directed message.
	Recipient string `json:"recipient,omitempty"`
	ConvType  int32  `json:"convType"`
	// ConvTarget is "alice|bob" in a private chat, and empty while it is unknown.
	ConvTarget string `json:"convTarget"`
	ConvLine   int32  `json:"convLine"`
	Version
	// Earlier holds the other versions, oldest first.
	Earlier []Version `json:"earlier"`
	// Omitted counts those that Earlier leaves out, where they are many or large. Reader.Versions gives them all.
	Omitted int `json:"earlierOmitted,omitempty"`

	Edited   bool `json:"edited"`
	Recalled bool `json:"recalled"`
	// Hidden means deleted for everyone.
	Hidden  bool `json:"hidden"`
	Expired bool `json:"expired"`
	// HiddenFor lists who deleted their own copy, among the user that was asked
	// about and the two users of a private chat.
	HiddenFor []string `json:"hiddenFor,omitempty"`
	// Flags are the watch words in it. Only a Flagged query gives them.
	Flags []string `json:"flags,omitempty"`

	// bytes is the weight of the versions that were read, and newest is the highest of their numbers.
	bytes   int
	newest  uint64
	current *schema.Body
	// whole is known if any are omitted.
	whole extent
}

// Version is one content of a message.
type Version struct {
	ContentType   int32        `json:"contentType"`
	SearchableKey string       `json:"searchableKey"`
	Payload       wire.Payload `json:"payload"`
	Matches       []wire.Match `json:"matches,omitempty"`
}

// newMessage returns nil if only a delete is known, or if no version holds the folded phrase.
func newMessage(inForce *rules.Rules, stored []*schema.Body, phrase string) *Message {
	current, hidden := inForce.Current(stored)
	if current == nil {
		return nil
	}
	m := &Message{
		Mid: current.Mid, MidStr: Mid(current.Mid), MessageDt: schema.MidTime(current.Mid).Format(web.TimeLayout),
		Version: newVersion(current, phrase), Earlier: []Version{},
		Recalled: wildfire.IsPlaceholder(current.ContentType), Hidden: hidden, Expired: current.Expired(time.Now()), current: current,
	}
	slices.SortFunc(stored, func(a, b *schema.Body) int { return cmp.Compare(a.Version, b.Version) })
	matched, listed, contents := phrase == "" || m.Matches != nil, map[string]bool{string(current.Data): true}, 0
	if !m.Recalled {
		contents++
	}
	for _, body := range stored {
		m.bytes += body.Footprint()
		m.newest = body.Version
		m.SenderID, m.Recipient = cmp.Or(m.SenderID, body.Sender), cmp.Or(m.Recipient, body.Recipient)
		if body.ConvTarget != "" {
			m.ConvType, m.ConvTarget, m.ConvLine = body.ConvType, body.ConvTarget, body.ConvLine
		}
		if body.DeletedAt == 0 && !listed[string(body.Data)] {
			earlier := newVersion(body, phrase)
			m.Earlier = append(m.Earlier, earlier)
			listed[string(body.Data)] = true
			matched = matched || earlier.Matches != nil
			if !wildfire.IsPlaceholder(body.ContentType) {
				contents++
			}
		}
	}
	m.Hidden = m.Hidden || inForce.Withheld("", m.conversation(), m.Mid)
	m.Edited = contents > 1
	if !matched {
		return nil
	}
	return m
}

// abridge accounts for the versions that were not read.
func (m *Message) abridge(whole extent) {
	m.whole, m.Edited = whole, whole.contents > 1
	m.Omitted = max(int(whole.versions)-1-len(m.Earlier), 0)
}

func newVersion(body *schema.Body, phrase string) Version {
	v := Version{ContentType: body.ContentType, SearchableKey: body.SearchableKey, Payload: wire.NewPayload(body)}
	if phrase != "" && strings.Contains(schema.Fold(body.SearchableKey), phrase) {
		v.Matches = wire.Matches(body.SearchableKey, phrase)
	}
	return v
}

// Text is what a person would read. A placeholder's is what it keeps of the original.
func (v Version) Text() string {
	if wildfire.IsPlaceholder(v.ContentType) {
		return cmp.Or(v.SearchableKey, v.Payload.Extra)
	}
	return cmp.Or(v.SearchableKey, v.Payload.SearchableContent, v.Payload.Content)
}

// Marks says in words what sets the message apart.
func (m *Message) Marks() (marks []string) {
	mark := func(set bool, text string) {
		if set {
			marks = append(marks, text)
		}
	}
	mark(m.Edited, "edited")
	mark(m.Recalled, "recalled")
	mark(m.Hidden, "hidden")
	mark(m.Expired, "expired")
	mark(len(m.HiddenFor) > 0, "hidden for "+strings.Join(m.HiddenFor, " and "))
	mark(m.Recipient != "", "directed to "+m.Recipient)
	mark(len(m.Flags) > 0, "flagged for "+strings.Join(m.Flags, " and "))
	return marks
}

func (m *Message) conversation() schema.Conversation {
	return schema.Conversation{Type: m.ConvType, Target: m.ConvTarget, Line: m.ConvLine}
}

// Where names the conversation as a query does, such as "chat alice,bob".
func (m *Message) Where() string {
	switch {
	case m.ConvTarget == "":
		return "unknown conversation"
	case m.ConvType == wildfire.Private:
		return "chat " + strings.ReplaceAll(m.ConvTarget, "|", ",")
	default:
		return cmp.Or(conversation.Kinds[m.ConvType], "conversation") + " " + m.ConvTarget
	}
}
