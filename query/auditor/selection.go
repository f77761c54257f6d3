package auditor

import (
	"context"
	"fmt"
	"strings"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/content"
	"wfarchive/internal/match"
	"wfarchive/internal/people"
	"wfarchive/schema"
)

// Key locates a message in bodies. Conv is 0 while its conversation is unknown.
type Key struct {
	Conv uint64 `json:"conv,string"`
	Mid  int64  `json:"mid,string"`
}

// Selection is a query that is ready to be read.
type Selection struct {
	// Notes say what the selection cannot know.
	Notes []string
	// About is whom and what the query's names stood for, the user first.
	About []people.Party

	reader       *Reader
	style        content.Style
	terms        terms
	highlighted  match.Query
	sender, user string
	direction    string
	flagged      bool
	review       string
	conversation schema.Conversation
	mids         schema.MidRange
	// homes are the keys of the conversation's lines in bodies.
	homes []uint64
	// timeline selects the timeline rows that the user received, if those count.
	timeline string
	// addressed selects the bodies that the user received with no such row.
	addressed string
	// counting leaves messages without their marks and wording.
	counting bool
}

// Select checks a query and looks up what it depends on.
func (r *Reader) Select(ctx context.Context, q Query) (*Selection, error) {
	if err := q.Check(); err != nil {
		return nil, err
	}
	conversation, about, err := r.resolve(ctx, &q)
	if err != nil {
		return nil, err
	}
	return r.selectIn(ctx, q, conversation, about...)
}

func (r *Reader) selectIn(ctx context.Context, q Query, conversation schema.Conversation, about ...people.Party) (*Selection, error) {
	terms, err := q.terms()
	if err != nil {
		return nil, err
	}
	s := &Selection{
		Notes: []string{}, reader: r, terms: terms, highlighted: terms.words, sender: strings.TrimSpace(q.Sender), user: strings.TrimSpace(q.User),
		direction: strings.ToLower(q.Direction), flagged: q.Flagged, review: q.Review, conversation: conversation, mids: schema.MidsBetween(q.From, q.To),
	}
	s.style.Language = q.Language
	s.narrowTo(about)
	if s.flagged {
		if err := s.noteUnwatched(ctx); err != nil {
			return nil, err
		}
	}
	if conversation.Target != "" {
		if err := s.findHomes(ctx); err != nil {
			return nil, err
		}
	}
	if s.user != "" && s.direction != Sent {
		return s, s.findReceived(ctx, about[0])
	}
	return s, nil
}

// ShowTimesIn sets the zone of the times that are put into words. It is UTC until then.
func (s *Selection) ShowTimesIn(zone *time.Location) { s.style.Zone = zone }

func (s *Selection) findHomes(ctx context.Context) error {
	s.homes = []uint64{s.conversation.Hash()}
	// The key of bodies hashes the line, and few lines are in use.
	return s.reader.each(ctx, "SELECT DISTINCT conv_line FROM bodies WHERE conv_line != 0", nil, func(row clickhouse.Rows) error {
		home := s.conversation
		err := row.Scan(&home.Line)
		s.homes = append(s.homes, home.Hash())
		return err
	})
}

// within says nothing of a range with no bounds: ClickHouse would still consult its index for every granule.
func within(mids schema.MidRange) string {
	if mids == schema.AllMids {
		return "true"
	}
	return clickhouse.Within("mid", mids.From, mids.To)
}

// where holds for some row in bodies of every message selected in a range. It
// decides nothing about removed data: load judges each message that it lets through.
func (s *Selection) where(mids schema.MidRange) string {
	inRange := within(mids)
	conditions := []string{inRange, s.terms.condition()}
	if s.sender != "" {
		conditions = append(conditions, "sender = "+clickhouse.Text(s.sender))
	}
	if s.flagged {
		conditions = append(conditions, "(conv, mid) IN (SELECT conv, mid FROM watch_flags WHERE "+inRange+")")
	}
	if s.conversation.Target != "" {
		conditions = append(conditions, s.inConversation(inRange))
	}
	if s.user != "" {
		conditions = append(conditions, s.ofUser(inRange))
	}
	return "(" + strings.Join(conditions, ") AND (") + ")"
}

func (s *Selection) inConversation(inRange string) string {
	atHome := "conv IN " + clickhouse.List(s.homes, clickhouse.Number)
	a, b, isChat := schema.ChatUsers(s.conversation.Name())
	if !isChat {
		return atHome
	}
	// A chat also shows multicasts and robots' replies, whose bodies are kept elsewhere or are unfiled.
	return fmt.Sprintf(`%[3]s OR (conv, mid) IN (SELECT arrayJoin([conv, 0]), mid FROM timelines
		WHERE (user_id, conv_type, conv_target) IN ((%[1]s, 0, %[2]s), (%[2]s, 0, %[1]s)) AND NOT %[3]s AND %[4]s)`,
		clickhouse.Text(a), clickhouse.Text(b), atHome, inRange)
}

func (s *Selection) ofUser(inRange string) string {
	user := clickhouse.Text(s.user)
	var ways []string
	if s.direction != Received {
		ways = append(ways, "sender = "+user)
	}
	if s.direction != Sent {
		ways = append(ways, s.addressed, "mid IN (SELECT mid FROM timelines WHERE "+s.timeline+" AND "+inRange+")")
	}
	return strings.Join(ways, " OR ")
}

// keys lists candidates, which may repeat. The rest is SQL that follows the selection's own conditions.
func (s *Selection) keys(ctx context.Context, mids schema.MidRange, rest string) (keys []Key, err error) {
	query := "SELECT conv, mid FROM bodies WHERE " + s.where(mids) + rest
	scan := func(row clickhouse.Rows, key *Key) error { return row.Scan(&key.Conv, &key.Mid) }
	err = s.reader.each(ctx, query, s.terms.indexSettings(), clickhouse.Into(&keys, scan))
	return keys, err
}
