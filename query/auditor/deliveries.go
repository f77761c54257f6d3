package auditor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
	"wfarchive/schema/rules"
	"wfarchive/schema/wildfire"
)

// maxRecipients are listed of one message. A broadcast may have any number.
const maxRecipients = 200

// hidesRecipients reports whether only timeline rows can tell whom the message went to. The
// body of a directed message names the first, and that of a multicast or a robot's reply none for sure.
func (m *Message) hidesRecipients() bool {
	if m.ConvType != wildfire.Private || m.Recipient != "" {
		return m.Recipient != "" && m.ConvType != wildfire.Chatroom
	}
	return m.toSelf() || strings.Count(m.ConvTarget, wildfire.PairSeparator) > 1
}

// toSelf reports whether the message is kept in its sender's chat with themselves, as their multicasts to anyone are.
func (m *Message) toSelf() bool {
	return m.ConvType == wildfire.Private && m.ConvTarget == m.SenderID+wildfire.PairSeparator+m.SenderID
}

// directedInVain reports whether a private message names a third person, to whom Wildfire does not deliver it.
func (m *Message) directedInVain() bool {
	return m.ConvType == wildfire.Private && len(m.Recipients) == 0 && !slices.Contains([]string{"", m.SenderID, m.addressed()}, m.Recipient)
}

// shownTargets lists the targets under which a timeline may hold the message.
func (m *Message) shownTargets() []string {
	if m.ConvType != wildfire.Private {
		return []string{m.ConvTarget}
	}
	return append(strings.Split(m.ConvTarget, wildfire.PairSeparator), m.SenderID, m.addressed())
}

// markDeliveries adds what only timeline rows tell: the recipients, and a recall
// whose placeholder was too large for the source, which left only a delete.
func (s *Selection) markDeliveries(ctx context.Context, inForce *rules.Rules, messages map[int64]*Message) error {
	var deleted, addressed []*Message
	// The empty user owns the rows of a super group.
	owners := []string{""}
	for _, m := range messages {
		if m.Hidden && !m.Recalled {
			deleted, owners = append(deleted, m), append(owners, m.SenderID)
		}
		if m.hidesRecipients() {
			addressed = append(addressed, m)
		}
	}
	slices.Sort(owners)
	ofSenders := "placeholder AND user_id IN " + clickhouse.List(slices.Compact(owners), clickhouse.Text)
	err := s.eachDelivery(ctx, inForce, deleted, ofSenders, func(m *Message, _ string) {
		m.Recalled, m.Hidden = true, inForce.Withheld("", m.conversation(), m.Mid)
	})
	if err != nil {
		return err
	}
	// This reads a few granules of every user's timeline, which few messages need.
	return s.eachDelivery(ctx, inForce, addressed, "NOT placeholder", (*Message).addRecipient)
}

// eachDelivery visits, once for each message and in order, the owners of its timeline rows that meet a condition.
func (s *Selection) eachDelivery(ctx context.Context, inForce *rules.Rules, messages []*Message, condition string, visit func(m *Message, owner string)) error {
	if len(messages) == 0 {
		return nil
	}
	byMid := map[int64]*Message{}
	var targets []string
	var types []int32
	for _, m := range messages {
		byMid[m.Mid], targets = m, append(targets, m.shownTargets()...)
		if !slices.Contains(types, m.ConvType) {
			types = append(types, m.ConvType)
		}
	}
	// With the type, the key leads to these conversations within each user's rows.
	query := fmt.Sprintf("SELECT %s FROM timelines PREWHERE mid IN mids WHERE conv_type IN %s AND conv_target IN targets AND %s ORDER BY mid, user_id",
		archive.TimelineFields, clickhouse.List(types, clickhouse.Number), condition)
	removals, last := inForce.Removals(time.Now()), new(schema.Delivery)
	return s.reader.each(ctx, query, nil, func(from clickhouse.Rows) error {
		row, _, err := archive.ScanTimeline(from)
		if err != nil || removals.Row(row, rules.MessageFacts{}) || row.Mid == last.Mid && row.User == last.User {
			return err
		}
		last = row
		visit(byMid[row.Mid], row.User)
		return nil
	}, midsOf(byMid), clickhouse.Keys("targets", targets))
}

func (m *Message) addRecipient(user string) {
	switch {
	case user == "" || user == schema.Nobody || user == m.SenderID:
	case m.ConvType == wildfire.Private && m.Recipient == "" && user == m.addressed():
		// An ordinary chat, with the separator in an id.
	case len(m.Recipients) < maxRecipients:
		m.Recipients = append(m.Recipients, user)
	default:
		m.RecipientsOmitted++
	}
}

// maxBodiless is the most that Bodiless lists.
const maxBodiless = 10_000

// Bodiless lists the first messages that were delivered where and when the selection looks, and that have no body. It
// lists none for a selection by content or sender, which only a body can meet. Its cost is a pass over the selection's timeline rows.
func (s *Selection) Bodiless(ctx context.Context) ([]Mid, error) {
	if s.needsBody() {
		return nil, nil
	}
	delivered := s.delivered()
	query := fmt.Sprintf(`SELECT mid FROM (SELECT mid, 0 AS stored FROM timelines WHERE %s UNION ALL SELECT mid, 1 FROM bodies WHERE %s AND deleted_at = 0)
		GROUP BY mid HAVING max(stored) = 0 ORDER BY mid LIMIT %d`, delivered, s.bodiesBeside(delivered), maxBodiless)
	spilling := clickhouse.Settings{"max_bytes_before_external_group_by": 8 * batchBytes, "max_bytes_ratio_before_external_group_by": 0}
	var mids []int64
	if err := s.reader.each(ctx, query, spilling, clickhouse.Into(&mids, clickhouse.Value[int64])); err != nil {
		return nil, err
	}
	// A removal takes the bodies first, and their timeline rows must not tell of them meanwhile.
	rows, seen := new(schema.Batch), map[int64]bool{}
	err := s.reader.Archive.EachTimelineRow(ctx, "mid IN wanted AND "+delivered, func(row *schema.Delivery, _ uint64) {
		if !seen[row.Mid] {
			seen[row.Mid], rows.Deliveries = true, append(rows.Deliveries, row)
		}
	}, clickhouse.Keys("wanted", mids))
	if err != nil {
		return nil, err
	}
	if err := s.reader.Archive.OmitRemoved(ctx, rows); err != nil {
		return nil, err
	}
	var bodiless []Mid
	for _, row := range rows.Deliveries {
		bodiless = append(bodiless, Mid(row.Mid))
	}
	slices.Sort(bodiless)
	return bodiless, nil
}

func (s *Selection) needsBody() bool {
	return !s.terms.words.Empty() || s.terms.kinds != nil || s.sender != "" || s.flagged || s.direction == Sent
}

// delivered selects the timeline rows of the selection's time, person and conversation.
func (s *Selection) delivered() string {
	conditions := []string{within(s.mids)}
	if s.timeline != "" {
		conditions = append(conditions, s.timeline)
	}
	if a, b, isChat := schema.ChatUsers(s.conversation.Name()); isChat {
		conditions = append(conditions, fmt.Sprintf("(user_id, conv_type, conv_target) IN ((%s, 0, %s), (%[2]s, 0, %[1]s))", clickhouse.Text(a), clickhouse.Text(b)))
	} else if s.conversation.Target != "" {
		conditions = append(conditions, fmt.Sprintf("conv_type = %d AND conv_target = %s", s.conversation.Type, clickhouse.Text(s.conversation.Target)))
	}
	return strings.Join(conditions, " AND ")
}

// bodiesBeside selects at least the bodies of some timeline rows.
func (s *Selection) bodiesBeside(delivered string) string {
	if delivered == within(s.mids) {
		return delivered
	}
	return "(conv, mid) IN (SELECT arrayJoin([conv, 0]), mid FROM timelines WHERE " + delivered + ")"
}
