package auditor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
	"wfarchive/schema/rules"
	"wfarchive/schema/wildfire"
)

// load reads and judges candidates in batches, and gives by mid those that are
// selected. The next batch is read meanwhile, but judged only in its turn and by
// a fresh ledger, so that an erasure reaches a long export too.
func (s *Selection) load(ctx context.Context, keys []Key, visit func(batch []Key, selected map[int64]*Message) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Each version of a message is a candidate, so repeats give warning of many edits.
	large := hasRun(keys[:min(len(keys), batchKeys)], maxListed)
	keys = slices.Compact(slices.Clone(keys))
	for next := s.fetch(ctx, keys, large); len(keys) > 0; {
		read := <-next
		if read.err != nil {
			return read.err
		}
		keys = keys[len(read.keys):]
		next = s.fetch(ctx, keys, read.large)
		selected, err := s.judge(ctx, read)
		if err == nil {
			err = visit(read.keys, selected)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// hasRun reports whether some key comes more than count times in a row.
func hasRun(keys []Key, count int) bool {
	for i := count; i < len(keys); i++ {
		if keys[i] == keys[i-count] {
			return true
		}
	}
	return false
}

func (s *Selection) judge(ctx context.Context, read batch) (map[int64]*Message, error) {
	inForce, err := s.reader.Archive.Rules(ctx)
	if err != nil {
		return nil, err
	}
	bodies, err := s.reader.Archive.WithoutRemoved(ctx, inForce, read.bodies)
	if err != nil {
		return nil, err
	}
	versions := make(map[int64][]*schema.Body, len(bodies))
	for _, body := range bodies {
		versions[body.Mid] = append(versions[body.Mid], body)
	}
	messages, removals := make(map[int64]*Message, len(versions)), inForce.Removals(time.Now())
	for mid, stored := range versions {
		if !slices.ContainsFunc(stored, s.terms.metBy) {
			continue
		}
		if m := newMessage(inForce, stored); m != nil && s.concernsUser(removals, m) && s.showsInChat(removals, m) {
			messages[mid] = m
			if whole, abridged := read.abridged[mid]; abridged {
				m.abridge(whole)
			}
		}
	}
	if err := s.markReviews(ctx, messages); err != nil {
		return nil, err
	}
	if len(messages) == 0 || s.counting {
		return messages, nil
	}
	if err := s.markDeliveries(ctx, inForce, messages); err != nil {
		return nil, err
	}
	if err := s.markHidden(ctx, inForce, messages); err != nil {
		return nil, err
	}
	if err := s.markFiles(ctx, messages); err != nil {
		return nil, err
	}
	if err := s.markFlags(ctx, messages); err != nil {
		return nil, err
	}
	if err := s.markNames(ctx, inForce, messages); err != nil {
		return nil, err
	}
	for _, m := range messages {
		m.describe(s.style)
		m.highlight(s.highlighted)
	}
	return messages, nil
}

// rowOf returns the timeline row by which a user would have been given a message.
func rowOf(m *Message, user string) *schema.Delivery {
	row := &schema.Delivery{Mid: m.Mid, User: user}
	row.ResolveBy(&schema.Body{Sender: m.SenderID, ConvType: m.ConvType, ConvTarget: m.ConvTarget, ConvLine: m.ConvLine})
	return row
}

// concernsUser drops what only a removed timeline row, or a membership as old, ties to the user.
func (s *Selection) concernsUser(removals rules.Removals, m *Message) bool {
	switch {
	case s.user == "" || s.direction == Sent:
		return true
	case m.SenderID == s.user:
		return s.direction != Received
	case m.BeforeFilter && s.direction == Received:
		// The word filter stopped it on its way.
		return false
	default:
		return !removals.Row(rowOf(m, s.user), rules.MessageFacts{})
	}
}

// showsInChat does the same for a body that is kept outside the chat that was asked for.
func (s *Selection) showsInChat(removals rules.Removals, m *Message) bool {
	a, b, isChat := schema.ChatUsers(s.conversation.Name())
	if !isChat || m.conversation().Name() == s.conversation.Name() {
		return true
	}
	stands := func(user, peer string) bool {
		return user != m.SenderID && !removals.Row(&schema.Delivery{Mid: m.Mid, User: user, ShownTarget: peer}, rules.MessageFacts{})
	}
	return stands(a, b) || stands(b, a)
}

// rowsOf selects, beside midsOf, the timeline rows that can be found by key.
// Finding every member of a group would take a scan of all timelines.
func (s *Selection) rowsOf(messages map[int64]*Message) string {
	type exchange struct {
		conversation schema.Conversation
		sender       string
	}
	timelines, seen := map[string]bool{}, map[exchange]bool{}
	for _, m := range messages {
		between := exchange{m.conversation(), m.SenderID}
		if m.ConvType != wildfire.Private {
			between.sender = ""
		}
		if seen[between] {
			continue
		}
		seen[between] = true
		owners := []string{s.user}
		if a, b, isChat := schema.ChatUsers(m.conversation().Name()); isChat {
			owners = append(owners, a, b)
		} else if s.user != "" {
			// The empty user owns the rows of a super group.
			owners = append(owners, "")
		}
		for _, owner := range owners {
			timelines[fmt.Sprintf("(%s,%d,%s)", clickhouse.Text(owner), m.ConvType, clickhouse.Text(rowOf(m, owner).ShownTarget))] = true
		}
	}
	return "(user_id, conv_type, conv_target) IN (" + strings.Join(slices.Collect(maps.Keys(timelines)), ",") + ") AND mid IN mids"
}

// possiblyHidden picks the messages whose timeline rows are worth reading.
func (s *Selection) possiblyHidden(ctx context.Context, inForce *rules.Rules, messages map[int64]*Message) (map[int64]*Message, error) {
	if inForce.HidesUndeleted() {
		return messages, nil
	}
	// Few rows are deletes, and that one column is cheap to read.
	deleted, query := map[int64]*Message{}, "SELECT mid FROM timelines PREWHERE deleted_at != 0 WHERE "+s.rowsOf(messages)
	err := s.reader.each(ctx, query, byKey, func(row clickhouse.Rows) error {
		var mid int64
		err := row.Scan(&mid)
		deleted[mid] = messages[mid]
		return err
	}, midsOf(messages))
	return deleted, err
}

func (s *Selection) markHidden(ctx context.Context, inForce *rules.Rules, messages map[int64]*Message) error {
	deleted, err := s.possiblyHidden(ctx, inForce, messages)
	if err != nil || len(deleted) == 0 {
		return err
	}
	type slot struct {
		mid   int64
		owner string
		conv  uint64
	}
	rows, removals := map[slot][]*schema.Delivery{}, inForce.Removals(time.Now())
	query := "SELECT " + archive.TimelineFields + " FROM timelines WHERE " + s.rowsOf(deleted)
	err = s.reader.each(ctx, query, byKey, func(from clickhouse.Rows) error {
		row, conv, err := archive.ScanTimeline(from)
		if at := (slot{row.Mid, row.User, conv}); !removals.Row(row, rules.MessageFacts{}) {
			rows[at] = append(rows[at], row)
		}
		return err
	}, midsOf(deleted))
	if err != nil {
		return err
	}
	for at, stored := range rows {
		switch m := messages[at.mid]; {
		case inForce.Grant(stored, at.conv) != rules.GrantsNothing && !inForce.Withheld(at.owner, stored[0].Seen(), at.mid):
		case at.owner == "":
			m.Hidden = true
		case at.owner == s.user || m.ConvType == wildfire.Private:
			m.HiddenFor = append(m.HiddenFor, at.owner)
			slices.Sort(m.HiddenFor)
		}
	}
	return nil
}

func (s *Selection) markFlags(ctx context.Context, messages map[int64]*Message) error {
	if !s.flagged {
		return nil
	}
	query := "SELECT mid, arraySort(groupUniqArray(word)) FROM watch_flags WHERE mid IN mids GROUP BY mid"
	return s.reader.each(ctx, query, nil, func(row clickhouse.Rows) error {
		var mid int64
		var words []string
		if err := row.Scan(&mid, &words); err != nil {
			return err
		}
		messages[mid].Flags = words
		return nil
	}, midsOf(messages))
}

func midsOf(messages map[int64]*Message) clickhouse.Table {
	return clickhouse.Keys("mids", slices.Collect(maps.Keys(messages)))
}
