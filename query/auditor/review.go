package auditor

import (
	"context"
	"maps"
	"time"

	"wfarchive/internal/auditlog"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
)

// reviewAction marks the entries of the audit log that are reviews. They need no table of
// their own: the log is sealed and backed up, and keeps who changed their mind.
const reviewAction = "review"

// The states of a flagged message.
const (
	Unreviewed = "unreviewed"
	Reviewed   = "reviewed"
)

// Reviewing marks a flagged message as reviewed, or takes that back.
type Reviewing struct {
	Mid Mid `json:"mid"`
	// Versions is how many the reviewer was shown or told of. One more makes the message unreviewed again.
	Versions int  `json:"versions"`
	Reviewed bool `json:"reviewed"`
}

// Review says who reviewed a message.
type Review struct {
	By string    `json:"by"`
	At time.Time `json:"at"`
}

// Review stores an auditor's review.
func (r *Reader) Review(ctx context.Context, actor, origin string, reviewing Reviewing) error {
	if reviewing.Mid == 0 || reviewing.Versions < 1 {
		return fault.Refusef("give the message's mid, and how many versions of it were read")
	}
	return auditlog.Record(ctx, r.Archive, auditlog.Entry{Actor: actor, Origin: origin, Action: reviewAction, Detail: reviewing})
}

// markReviews also drops the messages that are not in the state that was asked for.
func (s *Selection) markReviews(ctx context.Context, messages map[int64]*Message) error {
	if !s.flagged || len(messages) == 0 || s.counting && s.review == "" {
		return nil
	}
	const query = `SELECT toInt64OrZero(JSONExtractString(detail, 'mid')) AS mid, actor, at, JSONExtractInt(detail, 'versions'), toBool(JSONExtractBool(detail, 'reviewed'))
		FROM audit_log PREWHERE action = '` + reviewAction + `' WHERE mid IN mids ORDER BY at DESC LIMIT 1 BY mid`
	err := s.reader.each(ctx, query, nil, func(row clickhouse.Rows) error {
		var review Review
		var mid, versions int64
		var reviewed bool
		if err := row.Scan(&mid, &review.By, &review.At, &versions, &reviewed); err != nil {
			return err
		}
		if m := messages[mid]; reviewed && int(versions) >= 1+len(m.Earlier)+m.Omitted {
			m.Review = &review
		}
		return nil
	}, midsOf(messages))
	maps.DeleteFunc(messages, func(_ int64, m *Message) bool {
		return s.review == Reviewed && m.Review == nil || s.review == Unreviewed && m.Review != nil
	})
	return err
}
