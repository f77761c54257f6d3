package auditor

import (
	"context"
	"fmt"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
	"wfarchive/internal/people"
	"wfarchive/internal/wording"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// ConversationsOf asks for a page of the conversations in which a person sent or received anything.
type ConversationsOf struct {
	User string    `json:"user"`
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// Cursor is the Next of the page before.
	Cursor   Mid              `json:"cursor,omitempty"`
	Limit    int              `json:"limit,omitempty"`
	Language wording.Language `json:"language,omitempty"`
}

// Conversation is one of a person's, on all its lines.
type Conversation struct {
	// ConvType and ConvTarget are as Around takes them.
	ConvType   int32  `json:"convType"`
	ConvTarget string `json:"convTarget"`
	// With is the other user, or the group, channel or chatroom, as called at the time of Last.
	With people.Called `json:"with"`
	// Last is the person's newest message in it.
	Last *Message `json:"last"`
}

// ConversationPage has the most recent first. It may be short, or even empty, before the end.
type ConversationPage struct {
	User          people.Party   `json:"user"`
	Conversations []Conversation `json:"conversations"`
	// Next is left out on the last page.
	Next  Mid      `json:"next,omitempty"`
	Notes []string `json:"notes"`
}

// activity is a conversation as a user calls it, and their newest candidate in it.
type activity struct {
	shown  schema.Conversation
	newest Key
}

// Conversations lists a person's conversations.
func (r *Reader) Conversations(ctx context.Context, of ConversationsOf) (ConversationPage, error) {
	limit, err := pageSize(of.Limit)
	if err != nil {
		return ConversationPage{}, err
	}
	if of.User == "" {
		return ConversationPage{}, fault.Refusef("name the user whose conversations to list")
	}
	s, err := r.Select(ctx, Query{User: of.User, From: of.From, To: of.To, Language: of.Language})
	if err != nil {
		return ConversationPage{}, err
	}
	active, err := s.activity(ctx, int64(of.Cursor), limit+1)
	if err != nil {
		return ConversationPage{}, err
	}
	page := ConversationPage{User: s.About[0], Notes: s.Notes}
	if len(active) > limit {
		active, page.Next = active[:limit], Mid(active[limit-1].newest.Mid)
	}
	page.Conversations, err = s.describeActivity(ctx, active)
	return page, err
}

// activity takes the user's timeline, and the bodies that have no row in it.
func (s *Selection) activity(ctx context.Context, below int64, count int) (active []activity, err error) {
	prefix, having := s.user+wildfire.PairSeparator, ""
	if below != 0 {
		having = fmt.Sprint(" HAVING newest < ", below)
	}
	query := fmt.Sprintf(`SELECT conv_type, shown, argMax(conv, mid), max(mid) AS newest FROM (
		SELECT conv_type, conv_target AS shown, conv, mid FROM timelines WHERE %s AND %s UNION ALL
		SELECT conv_type, multiIf(conv_type != %d, conv_target, startsWith(conv_target, %s), substring(conv_target, %d), left(conv_target, -%d)), conv, mid
		FROM bodies WHERE %[2]s AND deleted_at = 0 AND (sender = %[7]s OR %s))
		WHERE shown != '' GROUP BY conv_type, shown%s ORDER BY newest DESC LIMIT %d`,
		s.timeline, within(s.mids), wildfire.Private, clickhouse.Text(prefix), len(prefix)+1, len(prefix), clickhouse.Text(s.user), s.addressed, having, count)
	err = s.reader.each(ctx, query, nil, clickhouse.Into(&active, func(row clickhouse.Rows, a *activity) error {
		return row.Scan(&a.shown.Type, &a.shown.Target, &a.newest.Conv, &a.newest.Mid)
	}))
	return active, err
}

// describeActivity leaves out a conversation of which all is removed.
func (s *Selection) describeActivity(ctx context.Context, active []activity) ([]Conversation, error) {
	keys, newest := make([]Key, len(active)), map[int64]*Message{}
	for i, a := range active {
		keys[i] = a.newest
	}
	err := s.load(ctx, keys, func(_ []Key, selected map[int64]*Message) error {
		for mid, m := range selected {
			newest[mid] = m.preview()
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	listed, names := []Conversation{}, people.NewNames()
	for _, a := range active {
		home, last := schema.ConversationOf(s.user, a.shown.Type, a.shown.Target, 0), newest[a.newest.Mid]
		if last == nil {
			if last, err = s.lastIn(ctx, home, a.newest.Mid); err != nil {
				return nil, err
			}
		}
		if last == nil {
			continue
		}
		if a.shown.Type == wildfire.Private {
			names.WantUsers(a.shown.Target)
		}
		listed = append(listed, Conversation{home.Type, home.Target, people.Called{ID: a.shown.Target, Ref: a.shown.Target, Name: last.ConvName}, last})
	}
	if err := names.LoadNow(ctx, s.reader.Archive); err != nil {
		return nil, err
	}
	for i, c := range listed {
		if c.ConvType == wildfire.Private {
			listed[i].With = names.User(c.With.ID, c.Last.Mid)
		}
	}
	return listed, nil
}

// lastIn is for a conversation whose newest candidate turned out to be removed, or to have no body.
func (s *Selection) lastIn(ctx context.Context, home schema.Conversation, below int64) (*Message, error) {
	narrowed := *s
	narrowed.conversation = home
	if err := narrowed.findHomes(ctx); err != nil {
		return nil, err
	}
	found, _, err := narrowed.beyond(ctx, below, false, 1)
	if len(found) == 0 {
		return nil, err
	}
	return found[0].preview(), err
}

// previewRunes is how much of its text a list of conversations gives of a message.
const previewRunes = 200

// preview keeps a list small, however large its messages are.
func (m *Message) preview() *Message {
	short := *m
	short.Version = Version{Kind: m.Kind, Text: fmt.Sprintf("%.*s", previewRunes, m.Text), EditedAt: m.EditedAt, ContentType: m.ContentType}
	short.Earlier, short.Omitted = []Version{}, m.Omitted+len(m.Earlier)
	return &short
}
