package archive

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
	"wfarchive/schema/rules"
	"wfarchive/schema/wildfire"
)

// judged is the sink's verdicts as this process last read them.
type judged struct {
	fingerprint uint64
	verdicts    *rules.Verdicts
}

// verdicts reads the tables again only if they have changed.
func (a *Archive) verdicts(ctx context.Context) (*rules.Verdicts, error) {
	// Read first, so that what the rows have beyond it shows as a change next time.
	fresh := &judged{verdicts: new(rules.Verdicts)}
	err := a.QueryRow(clickhouse.Polling(ctx), `SELECT sum(hash) FROM (SELECT cityHash64(first_version, last_version) AS hash FROM purges
		UNION ALL SELECT cityHash64(first_version) FROM old_deletes WHERE several_messages
		UNION ALL SELECT cityHash64(conv, version, newest_mid, partial) FROM clears
		UNION ALL SELECT cityHash64(id, changed_at, joined_at) FROM `+destroyedUsers+")").Scan(&fresh.fingerprint)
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

func (a *Archive) readVerdicts(ctx context.Context, v *rules.Verdicts) (err error) {
	v.Purges, err = clickhouse.Collect(ctx, a, func(row clickhouse.Rows, r *schema.VersionRange) error { return row.Scan(&r.First, &r.Last) },
		"SELECT first_version, max(last_version) FROM purges GROUP BY first_version")
	if err != nil {
		return err
	}
	v.Transactions, err = clickhouse.Collect(ctx, a, func(row clickhouse.Rows, t *rules.Transaction) error {
		return row.Scan(&t.First, &t.Last, &t.NewestMid)
	},
		"SELECT first_version, last_version, newest_mid FROM old_deletes WHERE several_messages")
	if err != nil {
		return err
	}
	if v.Destroyed, err = a.readDestroyed(ctx); err != nil {
		return err
	}
	v.Clears, err = clickhouse.Collect(ctx, a, func(row clickhouse.Rows, c *rules.Clear) error {
		return row.Scan(&c.User, &c.Conv, &c.DeletedAt, &c.Version, &c.NewestMid, &c.Partial)
	}, "SELECT user_id, conv, deleted_at, version, newest_mid, partial FROM clears FINAL")
	return err
}

// Judge gives each transaction its verdict, from the transaction and the releases alone.
func (a *Archive) Judge(ctx context.Context, summaries []*schema.DeleteSummary) error {
	if len(summaries) == 0 {
		return nil
	}
	decisions, err := a.Decisions(ctx)
	if err != nil {
		return err
	}
	released := rules.NewReleases(decisions)
	var evident, deliberate []*schema.DeleteSummary
	for _, summary := range summaries {
		switch {
		case summary.Rows == 0, summary.Expired, released.Cover(summary.Newest.GetMid(), summary.FirstAt()):
		case summary.Evident():
			// A longer series of the same purge replaces a shorter one.
			if last := len(evident) - 1; last >= 0 && evident[last].FirstVersion == summary.FirstVersion && evident[last].LastVersion < summary.LastVersion {
				evident = evident[:last]
			}
			evident = append(evident, summary)
		default:
			deliberate = append(deliberate, summary)
		}
	}
	if err := a.addDepartures(ctx, summaries); err != nil {
		return err
	}
	if err := a.AddDeliberate(ctx, deliberate); err != nil {
		return err
	}
	return a.AddPurges(ctx, evident...)
}

var summaryColumns = []clickhouse.Column[*schema.DeleteSummary]{
	clickhouse.Col("first_version", (*schema.DeleteSummary).GetFirstVersion),
	clickhouse.Col("last_version", (*schema.DeleteSummary).GetLastVersion),
	clickhouse.Col("oldest_mid", func(s *schema.DeleteSummary) int64 { return s.Oldest.GetMid() }),
	clickhouse.Col("newest_mid", func(s *schema.DeleteSummary) int64 { return s.Newest.GetMid() }),
	clickhouse.Col("row_count", (*schema.DeleteSummary).GetRows),
}

// AddPurges stores evident purges.
func (a *Archive) AddPurges(ctx context.Context, purges ...*schema.DeleteSummary) error {
	times := []clickhouse.Column[*schema.DeleteSummary]{clickhouse.Col("first_at", (*schema.DeleteSummary).FirstAt), clickhouse.Col("last_at", (*schema.DeleteSummary).GetAt)}
	if err := clickhouse.Insert(ctx, a, "purges", purges, slices.Concat(summaryColumns, times)...); err != nil || len(purges) == 0 {
		return err
	}
	return a.AnnounceAll(ctx)
}

// AddDeliberate notes deliberate transactions. Most take one young message, which hides with no note.
func (a *Archive) AddDeliberate(ctx context.Context, summaries []*schema.DeleteSummary) error {
	noted := slices.DeleteFunc(slices.Clone(summaries), func(s *schema.DeleteSummary) bool { return !s.SeveralMessages() && !s.Old() })
	err := clickhouse.Insert(ctx, a, "old_deletes", noted, slices.Concat(summaryColumns, []clickhouse.Column[*schema.DeleteSummary]{
		clickhouse.Col("several_messages", (*schema.DeleteSummary).SeveralMessages),
		clickhouse.Col("at", (*schema.DeleteSummary).GetAt),
		clickhouse.Col("subject", subjectOf),
	})...)
	if err != nil || !slices.ContainsFunc(noted, (*schema.DeleteSummary).SeveralMessages) {
		return err
	}
	return a.AnnounceAll(ctx)
}

// subjectOf hashes the one body, or the one owner of timeline rows, that a transaction took from.
// It is 0 for several, if their rows were old or of several conversations.
func subjectOf(s *schema.DeleteSummary) uint16 {
	subject := s.Person
	if wildfire.KindOf(s.Table) == wildfire.BodyTable || subject == 0 {
		if s.SeveralMessages() && s.Old() || s.Wide() {
			return 0
		}
		subject = uint64(s.Newest.GetMid())
	}
	const largestPrime = 65521
	return uint16(subject%largestPrime) + 1
}

// DayOf numbers the day of a time in Unix milliseconds.
func DayOf(at int64) int64 { return at / (24 * time.Hour).Milliseconds() }

// addDepartures notes the timeline rows that left the source with no delete of their own.
func (a *Archive) addDepartures(ctx context.Context, summaries []*schema.DeleteSummary) error {
	type departure struct {
		table            string
		emptied, version uint64
		day, newestMid   int64
	}
	var departures []departure
	for _, s := range summaries {
		d := departure{day: DayOf(s.At), version: s.LastVersion, newestMid: s.Newest.GetMid()}
		switch {
		case wildfire.KindOf(s.Table) == wildfire.BodyTable:
			continue
		case s.KeptFrom != 0:
			d.newestMid = s.KeptFrom - 1
		case d.newestMid == schema.AllMids.To, s.Rows == 0 && !s.Expired:
			d.table, d.emptied = s.Table, s.LastVersion
		case s.Rows > 0 && !s.Expired:
			continue
		}
		departures = append(departures, d)
	}
	return clickhouse.Insert(ctx, a, "departures", departures,
		clickhouse.Col("table_name", func(d departure) string { return d.table }),
		clickhouse.Col("emptied", func(d departure) uint64 { return d.emptied }),
		clickhouse.Col("day", func(d departure) int64 { return d.day }),
		clickhouse.Col("version", func(d departure) uint64 { return d.version }),
		clickhouse.Col("newest_mid", func(d departure) int64 { return d.newestMid }))
}

// AddClears stores clears.
func (a *Archive) AddClears(ctx context.Context, clears []rules.Clear) error {
	err := clickhouse.Insert(ctx, a, "clears", clears,
		clickhouse.Col("user_id", func(c rules.Clear) string { return c.User }),
		clickhouse.Col("conv", func(c rules.Clear) uint64 { return c.Conv }),
		clickhouse.Col("deleted_at", func(c rules.Clear) int64 { return c.DeletedAt }),
		clickhouse.Col("version", func(c rules.Clear) uint64 { return c.Version }),
		clickhouse.Col("newest_mid", func(c rules.Clear) int64 { return c.NewestMid }),
		clickhouse.Col("partial", func(c rules.Clear) bool { return c.Partial }))
	if err != nil || len(clears) == 0 {
		return err
	}
	return a.AnnounceAll(ctx)
}

// Owner has a timeline: a user, or else a super group.
type Owner struct{ User, SuperGroup string }

// ClearCandidate is a timeline that lost rows, in a span of time and versions.
type ClearCandidate struct {
	Owner
	FirstAt, LastAt int64
	Versions        schema.VersionRange
	FromMongo       bool
}

// ClearCandidates gathers them from the rows of a write, for a job to look at.
type ClearCandidates map[Owner]*ClearCandidate

// Add takes in the rows that are deletes.
func (all ClearCandidates) Add(rows ...*schema.Delivery) {
	for _, row := range rows {
		if row.DeletedAt == 0 {
			continue
		}
		owner := Owner{User: row.User}
		if row.SuperGroup {
			owner.SuperGroup = row.ShownTarget
		}
		all.Join(ClearCandidate{owner, row.DeletedAt, row.DeletedAt, schema.VersionRange{First: row.Version, Last: row.Version}, row.RowRef != 0})
	}
}

// Join keeps one candidate for each owner.
func (all ClearCandidates) Join(next ClearCandidate) {
	c := all[next.Owner]
	if c == nil {
		all[next.Owner] = new(next)
		return
	}
	c.FirstAt, c.LastAt = min(c.FirstAt, next.FirstAt), max(c.LastAt, next.LastAt)
	c.Versions = schema.VersionRange{First: min(c.Versions.First, next.Versions.First), Last: max(c.Versions.Last, next.Versions.Last)}
	c.FromMongo = c.FromMongo || next.FromMongo
}

// AddClearCandidates follows the write of their rows.
func (a *Archive) AddClearCandidates(ctx context.Context, all ClearCandidates) error {
	return clickhouse.Insert(ctx, a, "clear_candidates", slices.Collect(maps.Values(all)),
		clickhouse.Col("user_id", func(c *ClearCandidate) string { return c.User }),
		clickhouse.Col("super_group", func(c *ClearCandidate) string { return c.SuperGroup }),
		clickhouse.Col("first_at", func(c *ClearCandidate) int64 { return c.FirstAt }),
		clickhouse.Col("last_at", func(c *ClearCandidate) int64 { return c.LastAt }),
		clickhouse.Col("first_version", func(c *ClearCandidate) uint64 { return c.Versions.First }),
		clickhouse.Col("last_version", func(c *ClearCandidate) uint64 { return c.Versions.Last }),
		clickhouse.Col("from_mongo", func(c *ClearCandidate) bool { return c.FromMongo }))
}
