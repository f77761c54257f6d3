package sim

import (
	"cmp"
	"encoding/json"
	"strconv"
	"time"

	"wfarchive/internal/dev/sim/store"
	"wfarchive/schema/wildfire"
)

// Conversation is a chat as one user names it: Target is the peer, group, chatroom or channel.
type Conversation = store.Conversation

// Message is one send. Only From, and Target or To, are required.
type Message struct {
	From string
	// Type is wildfire.Private (the default), Group, Chatroom or Channel.
	Type   int32
	Target string
	Line   int32
	// To directs a group or channel message. A private message with To and no Target is a
	// multicast; listing everyone makes it a broadcast.
	To []string
	// InChatWith makes From a robot that replies into Target's private chat with this user.
	InChatWith string
	Content

	// At is the send time; zero means now.
	At time.Time
	// Imported stamps the user rows with the present, though At gives an old mid.
	Imported bool
	Era      Era

	// RowsFirst commits the timeline rows before the body.
	RowsFirst bool
	// Between, if set, runs after the first of the two is committed and before the second.
	Between func()
	// NeighbourTable puts the body in the nearer adjacent month's table.
	NeighbourTable bool
	LoseBody       bool
	// LoseRowOf names a recipient whose row is never written. In a super group, any name loses the one row.
	LoseRowOf string
	Overtaken Race
}

// Era selects how Wildfire filled a user row's conversation.
type Era int

// The eras, newest first.
const (
	Current Era = iota
	// OneSided rows, from 2022, hold the recipient's id on both sides of a private chat.
	OneSided
	// NoConversation rows, from before 2022, hold only zeros and an empty target.
	NoConversation
)

// Race is the order in which a message and a recall that overtook it reach the body table.
// The recall's DELETE comes first and finds nothing.
type Race int

// The outcomes of the race.
const (
	NotRecalled Race = iota
	RecallLandsLast
	// OriginalLandsLast leaves the source holding the text that was recalled.
	OriginalLandsLast
)

// Content is a message's payload.
type Content struct {
	// ContentType defaults to 1, text.
	ContentType int32
	// Text is the searchable content.
	Text string
	// Detail is the payload's content field.
	Detail    string
	Binary    []byte
	MediaType int32
	MediaURL  string
	Extra     string
	Push      string
	Mentions  []string
	// Unflagged has no persist flag, as the server's notices and call signals have none.
	Unflagged bool
	// Expire is expire_duration, in whole seconds.
	Expire time.Duration
}

const (
	textType  = 1
	imageType = 3

	persistOnly     = 1
	persistAndCount = 3
)

func (m *Message) isMulticast() bool { return m.Type == wildfire.Private && m.Target == "" }

// bodyTarget is the body's _target column.
func (m *Message) bodyTarget() string {
	switch {
	case m.isMulticast():
		return m.From
	case m.InChatWith != "":
		return m.Target + "|" + m.InChatWith
	}
	return m.Target
}

// rowConversation is what every recipient's row holds.
func (m *Message) rowConversation(era Era) store.Conversation {
	c := store.Conversation{Type: m.Type, Target: m.bodyTarget(), Line: m.Line}
	switch {
	case era == NoConversation:
		return store.Conversation{}
	case era == Current && m.Type == wildfire.Private:
		c.Target = wildfire.PairTarget(m.From, c.Target)
	}
	return c
}

// seenBy is the chat in which a recipient's app shows the message.
func (m *Message) seenBy(user string) Conversation {
	c := Conversation{Type: m.Type, Target: m.Target, Line: m.Line}
	if m.Type == wildfire.Private && (user == m.Target || m.isMulticast()) {
		c.Target = cmp.Or(m.InChatWith, m.From)
	}
	return c
}

func (c Content) payload() *wildfire.MessageContent {
	p := &wildfire.MessageContent{
		Type: cmp.Or(c.ContentType, textType), SearchableContent: c.Text, Content: c.Detail,
		Data: c.Binary, MediaType: c.MediaType, RemoteMediaUrl: c.MediaURL, Extra: c.Extra,
		PushContent: c.Push, MentionedTargets: c.Mentions, MentionedType: int32(min(len(c.Mentions), 1)),
		ExpireDuration: int32(c.Expire / time.Second),
	}
	if !c.Unflagged {
		p.PersistFlag = persistAndCount
	}
	return p
}

// placeholder is the payload that a recall or an admin's delete leaves. An ordinary recall
// carries the whole original in extra.
func (e *entry) placeholder(contentType int32, operator string) *wildfire.MessageContent {
	mid := strconv.FormatInt(e.mid, 10)
	p := &wildfire.MessageContent{Type: contentType, Content: cmp.Or(operator, e.From), Data: []byte(mid)}
	if e.isMulticast() || contentType != wildfire.RecallType {
		return p
	}
	was := e.payload
	extra, _ := json.Marshal(struct { // These types always encode.
		Sender    string `json:"s"`
		Time      int64  `json:"ts"`
		Type      int32  `json:"t"`
		Text      string `json:"sc"`
		Content   string `json:"c"`
		Extra     string `json:"e"`
		Data      []byte `json:"b,omitempty"`
		MediaType int32  `json:"mt,omitempty"`
		MediaURL  string `json:"mu,omitempty"`
	}{e.From, e.At.UnixMilli(), was.Type, was.SearchableContent, was.Content, was.Extra, was.Data, was.MediaType, was.RemoteMediaUrl})
	p.Extra, p.PushData, p.PersistFlag = string(extra), `{"messageUid":`+mid+`}`, persistOnly
	return p
}
