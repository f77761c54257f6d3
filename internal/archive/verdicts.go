package archive

import (
	"context"
	"fmt"
	"slices"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// judged is the sink's verdicts as this process last read them.
type judged struct {
	fingerprint uint64
	verdicts    *schema.Verdicts
}

// verdicts reads the tables again only if they have changed.
func (a *Archive) verdicts(ctx context.Context) (*schema.Verdicts, error) {
	// Read first, so that what the rows have beyond it shows as a change next time.
	fresh := &judged{verdicts: new(schema.Verdicts)}
	err := a.QueryRow(clickhouse.Polling(ctx), `SELECT sum(hash) FROM (SELECT cityHash64(first_version, last_version) AS hash FROM purges
		UNION ALL SELECT cityHash64(first_version) FROM old_deletes WHERE several_messages
		UNION ALL SELECT cityHash64(conv, version, from_mid, newest_mid) FROM clears)`).Scan(&fresh.fingerprint)
	if err != nil {
		return nil, fmt.Errorf("read the verdicts on deletes: %w", err)
	}
	if last := a.judged.Load(); last != nil && last.fingerprint == fresh.fingerprint {
		return last.verdicts, nil
	}
	if fresh.fingerprint != 0 {
		err = a.readVerdicts(ctx, fresh.verdicts)
	}
	if err != nil {
		return nil, fmt.Errorf("read the verdicts on deletes: %w", err)
	}
	a.judged.Store(fresh)
	return fresh.verdicts, nil
}

func (a *Archive) readVerdicts(ctx context.Context, v *schema.Verdicts) (err error) {
	v.Purges, err = clickhouse.Collect(ctx, a, func(row clickhouse.Rows, r *schema.VersionRange) error { return row.Scan(&r.First, &r.Last) },
		"SELECT first_version, max(last_version) FROM purges GROUP BY first_version")
	if err != nil {
		return err
	}
	v.Transactions, err = clickhouse.Collect(ctx, a, func(row clickhouse.Rows, t *schema.Transaction) error {
		return row.Scan(&t.First, &t.Last, &t.NewestMid)
	},
		"SELECT first_version, last_version, newest_mid FROM old_deletes WHERE several_messages")
	if err != nil {
		return err
	}
	v.Clears, err = clickhouse.Collect(ctx, a, func(row clickhouse.Rows, c *schema.Clear) error {
		return row.Scan(&c.User, &c.Conv, &c.DeletedAt, &c.Version, &c.Mids.From, &c.Mids.To)
	}, "SELECT user_id, conv, deleted_at, version, from_mid, newest_mid + 1 FROM clears")
	return err
}

// judge gives each transaction its verdict, from the transaction and the releases alone.
// Most deletes are of young rows, which hide with no note made of them.
func (a *Archive) judge(ctx context.Context, summaries []*schema.DeleteSummary) error {
	if len(summaries) == 0 {
		return nil
	}
	decisions, err := a.Decisions(ctx)
	if err != nil {
		return err
	}
	released := schema.NewReleases(decisions)
	var departed, evident, old []*schema.DeleteSummary
	for _, summary := range summaries {
		oldest := summary.Oldest.GetMid()
		switch {
		case summary.Rows == 0, summary.Expired:
			if schema.KindOf(summary.Table) != schema.BodyTable {
				departed = append(departed, summary)
			}
		case released.Cover(summary.Newest.GetMid(), summary.FirstAt()):
		case summary.Evident():
			// A longer series of the same purge replaces a shorter one.
			if last := len(evident) - 1; last >= 0 && evident[last].FirstVersion == summary.FirstVersion && evident[last].LastVersion < summary.LastVersion {
				evident = evident[:last]
			}
			evident = append(evident, summary)
		case schema.AgeAt(oldest, summary.At) >= schema.MinPurgeAge, released.Cover(oldest, summary.At):
			old = append(old, summary)
		}
	}
	if err := a.recordDepartures(ctx, departed); err != nil {
		return err
	}
	if err := a.recordOldDeletes(ctx, old); err != nil {
		return err
	}
	if err := a.RecordPurges(ctx, evident...); err != nil {
		return err
	}
	if len(evident) == 0 && !slices.ContainsFunc(old, (*schema.DeleteSummary).SeveralMessages) {
		return nil
	}
	return a.AnnounceAll(ctx)
}

var summaryColumns = []clickhouse.Column[*schema.DeleteSummary]{
	clickhouse.Col("first_version", (*schema.DeleteSummary).GetFirstVersion),
	clickhouse.Col("last_version", (*schema.DeleteSummary).GetLastVersion),
	clickhouse.Col("oldest_mid", func(s *schema.DeleteSummary) int64 { return s.Oldest.GetMid() }),
	clickhouse.Col("newest_mid", func(s *schema.DeleteSummary) int64 { return s.Newest.GetMid() }),
	clickhouse.Col("row_count", (*schema.DeleteSummary).GetRows),
}

// RecordPurges stores evident purges.
func (a *Archive) RecordPurges(ctx context.Context, purges ...*schema.DeleteSummary) error {
	times := []clickhouse.Column[*schema.DeleteSummary]{clickhouse.Col("first_at", (*schema.DeleteSummary).FirstAt), clickhouse.Col("last_at", (*schema.DeleteSummary).GetAt)}
	return clickhouse.Insert(ctx, a, "purges", purges, slices.Concat(summaryColumns, times)...)
}

func (a *Archive) recordOldDeletes(ctx context.Context, summaries []*schema.DeleteSummary) error {
	return clickhouse.Insert(ctx, a, "old_deletes", summaries, slices.Concat(summaryColumns, []clickhouse.Column[*schema.DeleteSummary]{
		clickhouse.Col("several_messages", (*schema.DeleteSummary).SeveralMessages),
		clickhouse.Col("at", (*schema.DeleteSummary).GetAt),
		clickhouse.Col("subject", subjectOf),
	})...)
}

// subjectOf hashes the one body, or the one owner of timeline rows, that a transaction took from.
func subjectOf(s *schema.DeleteSummary) uint16 {
	subject := s.Person
	if schema.KindOf(s.Table) == schema.BodyTable || subject == 0 {
		if s.SeveralMessages() {
			return 0
		}
		subject = uint64(s.Newest.GetMid())
	}
	const largestPrime = 65521
	return uint16(subject%largestPrime) + 1
}

func (a *Archive) recordDepartures(ctx context.Context, summaries []*schema.DeleteSummary) error {
	return clickhouse.Insert(ctx, a, "departures", summaries,
		clickhouse.Col("table_name", (*schema.DeleteSummary).GetTable),
		clickhouse.Col("emptied", func(s *schema.DeleteSummary) uint64 {
			if s.Newest.GetMid() == schema.AllMids.To {
				return s.LastVersion
			}
			return 0
		}),
		clickhouse.Col("version", (*schema.DeleteSummary).GetLastVersion),
		clickhouse.Col("newest_mid", func(s *schema.DeleteSummary) int64 { return s.Newest.GetMid() }))
}
