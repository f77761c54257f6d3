package bench

import (
	"math/rand/v2"
	"unicode"

	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/schema"
)

const (
	wantedProbes = 4000
	// pageSize is what Android asks for.
	pageSize = 20
	textType = 1
)

// probe is one message as one user has it. Probes are drawn from timeline
// rows, so busy users and large groups are asked for as often as they are written to.
type probe struct {
	User   string
	Type   int32
	Target string
	Mid    int64
	// Keyword is part of the message's text.
	Keyword string
	// Depth counts the messages of the conversation.
	Depth int
}

func (p probe) conversation() schema.Conversation {
	return schema.ConversationOf(p.User, p.Type, p.Target, 0)
}

func (p probe) newestPage() rig.Request {
	return rig.Request{ConvType: &p.Type, ConvTarget: p.Target, ConvLine: new(int32(0)), Limit: pageSize}
}

// pageAt asks for the page that starts with the message.
func (p probe) pageAt() rig.Request {
	request := p.newestPage()
	request.StartMid = p.Mid + 1
	return request
}

func (p probe) pageAcross() rig.Request { return rig.Request{StartMid: p.Mid + 1, Limit: pageSize} }

func (p probe) search() rig.Request {
	request := p.newestPage()
	request.Keyword = p.Keyword
	return request
}

func (p probe) searchAcross() rig.Request { return rig.Request{Keyword: p.Keyword, Limit: pageSize} }

// prober draws probes from rows that pass by, each body before its timeline rows.
type prober struct {
	every, due int
	body       *store.Body
	depths     map[schema.Conversation]int
	probes     []probe
}

func newProber(rows int) *prober {
	return &prober{every: max(rows/wantedProbes, 1), depths: map[schema.Conversation]int{}}
}

func (p *prober) see(row store.Row) {
	switch r := row.(type) {
	case *store.Body:
		p.body = r
		p.depths[schema.ConversationOf(r.From, r.Type, r.Target, r.Line)]++
	case *store.UserRow:
		if p.due--; p.due > 0 || p.body.ContentType != textType {
			return
		}
		p.due = p.every
		delivery := schema.Delivery{ConvType: r.Type, ConvTarget: r.Target, User: r.User}
		delivery.Normalize()
		p.probes = append(p.probes, probe{User: r.User, Type: r.Type, Target: delivery.ShownTarget, Mid: r.Mid, Keyword: keywordOf(*p.body.SearchableKey)})
	}
}

func (p *prober) finish(seed uint64) []probe {
	for i, drawn := range p.probes {
		p.probes[i].Depth = p.depths[drawn.conversation()]
	}
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(p.probes), func(i, j int) { p.probes[i], p.probes[j] = p.probes[j], p.probes[i] })
	return p.probes
}

// keywordOf returns the text's last two adjacent letters that have no case, if
// any. Only on those do the original's search and ours find the same messages.
func keywordOf(text string) string {
	letters := []rune(text)
	for i := len(letters) - 2; i >= 0; i-- {
		if unicode.Is(unicode.Lo, letters[i]) && unicode.Is(unicode.Lo, letters[i+1]) {
			return string(letters[i : i+2])
		}
	}
	return ""
}
