package deletes

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// sum is the sum of some of the source's transactions. Times are its Unix milliseconds.
type sum struct {
	FirstAt, LastAt      int64
	OldestMid, NewestMid int64
	Rows                 uint64
	// MinAge is the age of the youngest row when it was deleted.
	MinAge time.Duration
	// Subjects tells apart up to severalSubjects of the owners and bodies that lost rows.
	// A 0 among them stands for several.
	Subjects []uint16
}

// severalSubjects is how many owners and bodies must lose old rows together for a purge to be suspected.
const severalSubjects = 3

// readEvident returns each series of evident transactions, in order of time.
func readEvident(ctx context.Context, store *archive.Archive) ([]sum, error) {
	purges, err := clickhouse.Collect(ctx, store, func(row clickhouse.Rows, d *sum) error {
		err := row.Scan(&d.FirstAt, &d.LastAt, &d.OldestMid, &d.NewestMid, &d.Rows)
		d.MinAge = schema.AgeAt(d.NewestMid, d.LastAt)
		return err
	}, `SELECT min(first_at) AS began, max(last_at), min(oldest_mid), max(newest_mid), max(row_count)
		FROM purges WHERE row_count > 0 GROUP BY first_version ORDER BY began`)
	if err != nil {
		return nil, fmt.Errorf("read the purges: %w", err)
	}
	return purges, nil
}

// readUnanswered sums up the deliberate deletes that may be a purge and that no answer
// covers, by the minute and by age, in steps of a twentieth.
func readUnanswered(ctx context.Context, store *archive.Archive, answers []*schema.Decision) ([]sum, error) {
	covered := []string{"(0, 0, 0)"}
	for _, d := range slices.DeleteFunc(slices.Clone(answers), (*schema.Decision).GetEvident) {
		covered = append(covered, fmt.Sprintf("(%d, %d, %d)", d.From, d.Until, d.Period))
	}
	ctx, cancel := clickhouse.Patiently(ctx)
	defer cancel()
	deletes, err := clickhouse.Collect(ctx, store, func(row clickhouse.Rows, d *sum) error {
		var minAge int64
		err := row.Scan(&d.FirstAt, &d.LastAt, &d.OldestMid, &d.NewestMid, &d.Rows, &minAge, &d.Subjects)
		d.MinAge = time.Duration(minAge) * time.Millisecond
		return err
	}, fmt.Sprintf(`WITH at - bitShiftRight(greatest(newest_mid, 0), 21) - %d AS age
		SELECT min(at) AS began, max(at), min(oldest_mid), max(newest_mid), sum(row_count), min(age), groupUniqArray(%d)(subject)
		FROM old_deletes FINAL WHERE (age >= %[3]d OR subject = 0) AND NOT arrayExists(a -> at >= a.1 AND at < a.2 AND age >= a.3, [%[4]s])
		GROUP BY intDiv(at, 60000), age >= %[3]d, floor(log(greatest(age, 1)) / log(1.05)) ORDER BY began`,
		schema.MidTime(0).UnixMilli(), severalSubjects, schema.MinPurgeAge.Milliseconds(), strings.Join(covered, ", ")))
	if err != nil {
		return nil, fmt.Errorf("read the deletes of old rows: %w", err)
	}
	return deletes, nil
}

// readFingerprint changes when a purge could have become evident, suspected or answered.
func readFingerprint(ctx context.Context, store *archive.Archive) (fingerprint uint64, err error) {
	err = store.QueryRow(clickhouse.Polling(ctx), `SELECT cityHash64((SELECT (count(), max(last_version)) FROM purges), (SELECT count() FROM ledger),
		(SELECT count() FROM old_deletes)) + toUInt64(0)`).Scan(&fingerprint)
	if err != nil {
		return 0, fmt.Errorf("count the deletes: %w", err)
	}
	return fingerprint, nil
}
