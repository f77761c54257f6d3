package auditor

import (
	"context"
	"fmt"
	"math"
	"strings"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/content"
	"wfarchive/internal/match"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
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

	reader       *Reader
	style        content.Style
	terms        terms
	highlighted  match.Query
	sender, user string
	direction    string
	flagged      bool
	conversation schema.Conversation
	mids         schema.MidRange
	// homes are the keys of the conversation's lines in bodies.
	homes []uint64
	// timeline selects the timeline rows that the user received, if those count.
	timeline string
	// counting leaves messages without their marks and wording.
	counting bool
}

// Select checks a query and looks up what it depends on.
func (r *Reader) Select(ctx context.Context, q Query) (*Selection, error) {
	if err := q.Check(); err != nil {
		return nil, err
	}
	conversation, _ := q.Parse()
	return r.selectIn(ctx, q, conversation)
}

func (r *Reader) selectIn(ctx context.Context, q Query, conversation schema.Conversation) (*Selection, error) {
	terms, err := q.terms()
	if err != nil {
		return nil, err
	}
	s := &Selection{
		Notes: []string{}, reader: r, terms: terms, highlighted: terms.words, sender: strings.TrimSpace(q.Sender), user: strings.TrimSpace(q.User),
		direction: strings.ToLower(q.Direction), flagged: q.Flagged, conversation: conversation, mids: schema.MidsBetween(q.From, q.To),
	}
	s.style.Language = q.Language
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
		shared, err := s.superGroupRows(ctx)
		if err != nil {
			return nil, err
		}
		s.timeline = "(user_id = " + clickhouse.Text(s.user) + shared + ")"
	}
	return s, nil
}

// NoteEmpty adds a note for a selection in which nothing was found.
func (s *Selection) NoteEmpty() {
	if s.user != "" || s.sender != "" || s.conversation.Target != "" {
		s.Notes = append(s.Notes, "Nothing was found. Ids must be Wildfire's own, in the same letter case, and not names.")
	}
}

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
		ways = append(ways, "recipient = "+user, "mid IN (SELECT mid FROM timelines WHERE "+s.timeline+" AND "+inRange+")")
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

// superGroupRows gives alternatives, each starting with OR, for the timeline
// rows that the user shared with a super group. Wildfire keeps no record of who
// got those, so membership stands in: what the IM server says now, and the time
// between the user's first and last message there.
func (s *Selection) superGroupRows(ctx context.Context) (string, error) {
	if hints, err := s.reader.Archive.ContentHints(ctx); err != nil || !hints.SuperGroups {
		return "", err
	}
	var sql strings.Builder
	add := func(group string, first, last int64) {
		fmt.Fprintf(&sql, " OR user_id = '' AND conv_type = %d AND conv_target = %s AND mid BETWEEN %d AND %d AND NOT directed",
			wildfire.Group, clickhouse.Text(group), first, last)
	}
	spoken := fmt.Sprintf(`SELECT conv_target, min(mid), max(mid) FROM bodies
		WHERE conv IN (SELECT conv FROM timelines WHERE user_id = '') AND sender = %s AND conv_type = %d GROUP BY conv_target`,
		clickhouse.Text(s.user), wildfire.Group)
	err := s.reader.each(ctx, spoken, nil, func(row clickhouse.Rows) error {
		var group string
		var first, last int64
		err := row.Scan(&group, &first, &last)
		add(group, first, last)
		return err
	})
	if err != nil {
		return "", err
	}
	if s.reader.IM == nil {
		s.Notes = append(s.Notes, "Super groups count only between this user's first and last message in each. "+
			"Set WFARCHIVE_IM_ADMIN_URL and WFARCHIVE_IM_SECRET to add those they are in now.")
		return sql.String(), nil
	}
	s.Notes = append(s.Notes, "A super group that this user has left counts only between their first and last message in it.")
	groups, err := s.currentSuperGroups(ctx)
	if err != nil {
		return "", err
	}
	for _, group := range groups {
		standing, err := s.reader.IM.Standing(ctx, group, s.user)
		if err != nil {
			return "", err
		}
		if standing.Member {
			add(group, schema.FirstMid(standing.Since), math.MaxInt64)
		}
	}
	return sql.String(), nil
}

// currentSuperGroups spares the IM server a question about each ordinary group.
func (s *Selection) currentSuperGroups(ctx context.Context) (super []string, err error) {
	groups, err := s.reader.IM.Groups(ctx, s.user)
	if err != nil || len(groups) == 0 {
		return nil, err
	}
	query := fmt.Sprintf("SELECT DISTINCT conv_target FROM timelines WHERE user_id = '' AND conv_type = %d AND conv_target IN %s",
		wildfire.Group, clickhouse.List(groups, clickhouse.Text))
	err = s.reader.each(ctx, query, nil, clickhouse.Into(&super, clickhouse.Value[string]))
	return super, err
}
