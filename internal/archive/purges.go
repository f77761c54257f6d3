package archive

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// Deletes sums up some of the source's transactions. Times are its Unix milliseconds.
type Deletes struct {
	FirstAt, LastAt      int64
	OldestMid, NewestMid int64
	Rows                 uint64
	// MinAge is the age of the youngest row when it was deleted.
	MinAge time.Duration
	// Subjects tells apart up to SeveralSubjects of the owners and bodies that lost rows.
	// A 0 among them stands for several.
	Subjects []uint16
}

// SeveralSubjects is how many owners and bodies must lose old rows together for a purge to be suspected.
const SeveralSubjects = 3

// EvidentPurges returns each series of evident transactions, in order of time.
func (a *Archive) EvidentPurges(ctx context.Context) ([]Deletes, error) {
	if err := a.describePurges(ctx); err != nil {
		return nil, fmt.Errorf("look up earlier purges: %w", err)
	}
	purges, err := clickhouse.Collect(ctx, a, func(row clickhouse.Rows, d *Deletes) error {
		err := row.Scan(&d.FirstAt, &d.LastAt, &d.OldestMid, &d.NewestMid, &d.Rows)
		d.MinAge, d.Subjects = schema.AgeAt(d.NewestMid, d.LastAt), []uint16{0}
		return err
	}, `SELECT min(first_at) AS began, max(last_at), min(oldest_mid), max(newest_mid), max(row_count)
		FROM purges WHERE row_count > 0 GROUP BY first_version ORDER BY began`)
	if err != nil {
		return nil, fmt.Errorf("read the purges: %w", err)
	}
	return purges, nil
}

// describePurges fills in the verdicts that were stored as bare ranges of
// versions, from the deletes that they cover. That takes one scan, once.
func (a *Archive) describePurges(ctx context.Context) error {
	bare, err := clickhouse.Collect(ctx, a, func(row clickhouse.Rows, s **schema.DeleteSummary) error {
		*s = new(schema.DeleteSummary)
		return row.Scan(&(*s).FirstVersion, &(*s).LastVersion)
	}, "SELECT first_version, last_version FROM purges GROUP BY ALL HAVING max(last_at) = 0 ORDER BY first_version, last_version")
	if err != nil || len(bare) == 0 {
		return err
	}
	ctx, cancel := clickhouse.Patiently(ctx)
	defer cancel()
	// Ranges may overlap, so each delete counts for the last that began before it.
	found := make([]schema.DeleteSummary, len(bare))
	reach := make([]uint64, len(bare))
	for i, purge := range bare {
		reach[i] = max(purge.LastVersion, reach[max(i-1, 0)])
	}
	var version uint64
	var mid, at int64
	err = a.Each(ctx, func(row clickhouse.Rows) error {
		err := row.Scan(&version, &mid, &at)
		if i := sort.Search(len(bare), func(i int) bool { return bare[i].FirstVersion > version }) - 1; i >= 0 && version <= reach[i] {
			found[i].Add(version, mid, schema.Conversation{}, "")
			found[i].Began, found[i].At = min(cmp.Or(found[i].Began, at), at), max(found[i].At, at)
		}
		return err
	}, "SELECT version, mid, deleted_at FROM timelines WHERE deleted_at != 0 UNION ALL SELECT version, mid, deleted_at FROM bodies WHERE deleted_at != 0")
	if err != nil {
		return err
	}
	for i, purge := range bare {
		purge.Began, purge.At = found[i].Began, max(found[i].At, 1)
		purge.Oldest, purge.Newest, purge.Rows = found[i].Oldest, found[i].Newest, found[i].Rows
	}
	return a.RecordPurges(ctx, bare...)
}

// UnansweredDeletes sums up the deliberate deletes of old rows that no answer
// covers, by the minute and by age, in steps of a twentieth.
func (a *Archive) UnansweredDeletes(ctx context.Context, answers []*schema.Decision) ([]Deletes, error) {
	covered := []string{"(0, 0, 0)"}
	for _, d := range slices.DeleteFunc(slices.Clone(answers), (*schema.Decision).GetEvident) {
		covered = append(covered, fmt.Sprintf("(%d, %d, %d)", d.From, d.Until, d.Period))
	}
	ctx, cancel := clickhouse.Patiently(ctx)
	defer cancel()
	deletes, err := clickhouse.Collect(ctx, a, func(row clickhouse.Rows, d *Deletes) error {
		var minAge int64
		err := row.Scan(&d.FirstAt, &d.LastAt, &d.OldestMid, &d.NewestMid, &d.Rows, &minAge, &d.Subjects)
		d.MinAge = time.Duration(minAge) * time.Millisecond
		return err
	}, fmt.Sprintf(`WITH at - bitShiftRight(greatest(newest_mid, 0), 21) - %d AS age
		SELECT min(at) AS began, max(at), min(oldest_mid), max(newest_mid), sum(row_count), min(age), groupUniqArray(%d)(subject)
		FROM old_deletes FINAL WHERE age >= %d AND NOT arrayExists(a -> at >= a.1 AND at < a.2 AND age >= a.3, [%s])
		GROUP BY intDiv(at, 60000), floor(log(age) / log(1.05)) ORDER BY began`,
		schema.MidTime(0).UnixMilli(), SeveralSubjects, schema.MinPurgeAge.Milliseconds(), strings.Join(covered, ", ")))
	if err != nil {
		return nil, fmt.Errorf("read the deletes of old rows: %w", err)
	}
	return deletes, nil
}

// DeletesFingerprint changes when a purge could have become evident, suspected or answered.
func (a *Archive) DeletesFingerprint(ctx context.Context) (fingerprint uint64, err error) {
	err = a.QueryRow(clickhouse.Polling(ctx), `SELECT cityHash64((SELECT (count(), max(last_version)) FROM purges), (SELECT count() FROM ledger),
		(SELECT count() FROM old_deletes)) + toUInt64(0)`).Scan(&fingerprint)
	if err != nil {
		return 0, fmt.Errorf("count the deletes: %w", err)
	}
	return fingerprint, nil
}
