package auditor

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"wfarchive/internal/content"
	"wfarchive/internal/match"
	"wfarchive/internal/people"
	"wfarchive/internal/web"
	"wfarchive/query/wire"
	"wfarchive/schema"
	"wfarchive/schema/rules"
	"wfarchive/schema/wildfire"
)

// Message is everything archived under one mid. Its own Version is the one that counts.
type Message struct {
	Mid       int64  `json:"mid"`
	MidStr    Mid    `json:"midStr"`
	MessageDt string `json:"messageDt"`
	SenderID  string `json:"senderId"`
	// Recipient is the first recipient of a directed message.
	Recipient string `json:"recipient,omitempty"`
	// Recipients are those of a directed message, a multicast or a robot's reply, as far as timeline rows name them.
	Recipients        []string `json:"recipients,omitempty"`
	RecipientsOmitted int      `json:"recipientsOmitted,omitempty"`
	ConvType          int32    `json:"convType"`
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
	// Filtered means that the word filter caught it. If the message's own Version is BeforeFilter, no delivered content is known.
	Filtered bool `json:"filtered,omitempty"`
	// HiddenFor lists who deleted their own copy, among the user that was asked
	// about and the two users of a private chat.
	HiddenFor []string `json:"hiddenFor,omitempty"`
	// Flags are the watch words in it. Only a Flagged query gives them.
	Flags []string `json:"flags,omitempty"`
	// Context marks one that an export holds only for being near a selected one.
	Context bool `json:"context,omitempty"`
	// Review is set if it has one that covers all its versions. Only a Flagged query gives it.
	Review *Review `json:"review,omitempty"`

	// The names are those of its own time. People has all whom it names, as far as the directory knows them.
	SenderName  string          `json:"senderName,omitempty"`
	SenderAlias string          `json:"senderAlias,omitempty"`
	ConvName    string          `json:"convName,omitempty"`
	People      []people.Called `json:"people,omitempty"`

	// From names the sender, Where the conversation, and Marks say what sets the message apart, in words.
	From  string   `json:"from"`
	Where string   `json:"where"`
	Marks []string `json:"marks"`

	// bytes is the weight of the versions that were read, and newest is the highest of their numbers.
	bytes  int
	newest uint64
	// whole is known if any are omitted.
	whole extent
	style content.Style
}

// Version is one content of a message.
type Version struct {
	Kind content.Kind `json:"kind"`
	// Text is what a person would read.
	Text string `json:"text"`
	// Parts are what Text is made of. Plain text has none.
	Parts *content.Content `json:"parts,omitempty"`
	// EditedAt is when an edit or a recall wrote it, if the log showed that. Wildfire's tables do not tell.
	EditedAt string `json:"editedAt,omitempty"`
	// BeforeFilter marks the content as the word filter caught it.
	BeforeFilter bool `json:"beforeFilter,omitempty"`

	ContentType   int32        `json:"contentType"`
	SearchableKey string       `json:"searchableKey"`
	Payload       wire.Payload `json:"payload"`
	// Matches locates the words that were asked for in SearchableKey. TextMatches locates them, and any Flags, in Text.
	Matches     []match.Span `json:"matches,omitempty"`
	TextMatches []match.Span `json:"textMatches,omitempty"`
	// Files are those that it names, at any depth.
	Files []File `json:"files,omitempty"`

	body *schema.Body
}

// newMessage returns nil if only a delete is known.
func newMessage(inForce *rules.Rules, stored []*schema.Body) *Message {
	current, hidden := inForce.Current(stored)
	caught := slices.IndexFunc(stored, (*schema.Body).Filtered)
	if current == nil && caught < 0 {
		return nil
	}
	if current == nil {
		current = stored[caught]
	}
	slices.SortFunc(stored, func(a, b *schema.Body) int { return cmp.Compare(a.Version, b.Version) })
	current, earlier := takeCurrent(stepsOf(stored), current)
	m := &Message{
		Mid: current.Mid, MidStr: Mid(current.Mid), MessageDt: schema.MidTime(current.Mid).Format(web.TimeLayout),
		Version: newVersion(current), Earlier: []Version{},
		Hidden: hidden, Expired: current.Expired(time.Now()), Filtered: caught >= 0,
	}
	m.Recalled = m.standsIn()
	for _, body := range stored {
		m.bytes += body.Footprint()
		m.newest = body.Version
		m.SenderID, m.Recipient = cmp.Or(m.SenderID, body.Sender), cmp.Or(m.Recipient, body.Recipient)
		if body.ConvTarget != "" {
			m.ConvType, m.ConvTarget, m.ConvLine = body.ConvType, body.ConvTarget, body.ConvLine
		}
	}
	for _, body := range earlier {
		m.Earlier = append(m.Earlier, newVersion(body))
	}
	m.Hidden = m.Hidden || inForce.Withheld("", m.conversation(), m.Mid)
	m.Edited = showsEdit(append(earlier, current))
	return m
}

// takeCurrent takes out of some steps the last one with the current content, which may know more of its time.
func takeCurrent(steps []*schema.Body, current *schema.Body) (step *schema.Body, others []*schema.Body) {
	for i, step := range slices.Backward(steps) {
		if bytes.Equal(step.Data, current.Data) {
			taken := current
			if step.EditedAt != current.EditedAt {
				taken = current.CloneVT()
				taken.EditedAt = step.EditedAt
			}
			return taken, slices.Concat(steps[:i], steps[i+1:])
		}
	}
	return current, steps
}

func showsEdit(steps []*schema.Body) bool {
	delivered := 0
	for _, body := range steps {
		if !wildfire.IsPlaceholder(body.ContentType) && !body.Filtered() {
			delivered++
		}
	}
	return delivered > 1
}

// abridge accounts for the versions that were not read.
func (m *Message) abridge(whole extent) {
	m.whole, m.Edited = whole, whole.contents > 1
	m.Omitted = max(int(whole.versions)-1-len(m.Earlier), 0)
}

func newVersion(body *schema.Body) Version {
	v := Version{ContentType: body.ContentType, SearchableKey: body.SearchableKey}
	v.read(body)
	return v
}

func (m *Message) conversation() schema.Conversation {
	return schema.Conversation{Type: m.ConvType, Target: m.ConvTarget, Line: m.ConvLine}
}
