// Package deletes groups the source's deletes into purges, for operators to answer.
// Which deletes hide is the ledger's to say; docs/deletes.md gives the rules.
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
	"wfarchive/schema/rules"
)

// State is what has been said of a purge.
type State string

// Readers see the messages of an evident or accepted purge.
const (
	Evident   State = "evident"
	Suspected State = "suspected"
	Accepted  State = "accepted"
	Rejected  State = "rejected"
)

// Purge is some deletes that were, or may have been, made to free the source's disk.
type Purge struct {
	ID    string `json:"id"`
	State State  `json:"state"`
	// The deletes were logged from From up to Until, by the source's clock.
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	// SentFrom and SentUntil are the dates of their messages, until the purge is answered.
	SentFrom  time.Time `json:"sentFrom,omitzero"`
	SentUntil time.Time `json:"sentUntil,omitzero"`
	Rows      uint64    `json:"rows"`
	// MinAgeMillis is how old the youngest row was.
	MinAgeMillis int64 `json:"minAgeMillis"`

	// evident stays set when the purge is answered.
	evident bool
}

// List returns every purge, oldest first.
func List(ctx context.Context, store *archive.Archive) ([]Purge, error) {
	inForce, err := store.Rules(ctx)
	if err != nil {
		return nil, err
	}
	evident, err := readEvident(ctx, store)
	if err != nil {
		return nil, err
	}
	deliberate, err := readUnanswered(ctx, store, inForce.Answers())
	if err != nil {
		return nil, err
	}
	return list(inForce, evident, deliberate), nil
}

func list(inForce *rules.Rules, evident, deliberate []sum) []Purge {
	purges, evident := answered(inForce), unanswered(inForce, evident)
	taken := map[string]bool{}
	known := slices.Clone(evident)
	for _, p := range purges {
		taken[p.ID] = true
		if p.State == Accepted {
			known = append(known, p.deletes())
		}
	}
	add := func(state State, found []sum) {
		for _, d := range found {
			p := newPurge(state, d)
			// What is left of an answered purge may have begun in the same second.
			for base, n := p.ID, 2; taken[p.ID]; n++ {
				p.ID = fmt.Sprintf("%s-%d", base, n)
			}
			taken[p.ID], purges = true, append(purges, p)
		}
	}
	add(Evident, joinByTime(evident))
	add(Suspected, suspect(deliberate, known))
	slices.SortStableFunc(purges, func(a, b Purge) int { return a.From.Compare(b.From) })
	return purges
}

func newPurge(state State, d sum) Purge {
	prefix := map[State]string{Evident: "purge-", Suspected: "suspect-"}[state]
	return Purge{
		ID: prefix + utc(d.FirstAt).Format("20060102-150405"), State: state, evident: state == Evident,
		From: utc(d.FirstAt), Until: utc(d.LastAt + 1), SentFrom: schema.MidTime(d.OldestMid), SentUntil: schema.MidTime(d.NewestMid),
		Rows: d.Rows, MinAgeMillis: d.MinAge.Milliseconds(),
	}
}

func utc(millis int64) time.Time { return time.UnixMilli(millis).UTC() }

func (p Purge) deletes() sum {
	return sum{
		FirstAt: p.From.UnixMilli(), LastAt: p.Until.UnixMilli() - 1, MinAge: time.Duration(p.MinAgeMillis) * time.Millisecond,
	}
}

// answered gives each purge as its last answer has it.
func answered(inForce *rules.Rules) []Purge {
	purges, seen := []Purge{}, map[string]bool{}
	for _, d := range rules.OfKind(inForce.Answers(), schema.Decision_ACCEPT, schema.Decision_REJECT) {
		if seen[d.Answers] {
			continue
		}
		seen[d.Answers] = true
		p := Purge{ID: d.Answers, State: Accepted, evident: d.Evident, From: utc(d.From), Until: utc(d.Until), Rows: d.Rows, MinAgeMillis: d.Period}
		if d.Kind == schema.Decision_REJECT {
			p.State = Rejected
		}
		purges = append(purges, p)
	}
	return purges
}

// unanswered keeps what is left of evident purges outside the times that were answered for.
func unanswered(inForce *rules.Rules, evident []sum) []sum {
	left := slices.Clone(evident)
	for _, answer := range inForce.Answers() {
		if !answer.Evident {
			continue
		}
		var outside []sum
		for _, d := range left {
			before, after := d, d
			before.LastAt, after.FirstAt = min(d.LastAt, answer.From-1), max(d.FirstAt, answer.Until)
			outside = append(outside, slices.DeleteFunc([]sum{before, after}, func(d sum) bool { return d.FirstAt > d.LastAt })...)
		}
		left = outside
	}
	return left
}

// Answer returns the decision that accepts or rejects the purge. It covers only
// the deletes from one time up to another, and of messages sent before a third, if those are set.
func (p Purge) Answer(kind schema.Decision_Kind, from, until, sentBefore time.Time) *schema.Decision {
	d := &schema.Decision{
		Kind: kind, Answers: p.ID, Evident: p.evident, Rows: p.Rows,
		From: max(p.From.UnixMilli(), from.UnixMilli()), Until: p.Until.UnixMilli(), Period: p.MinAgeMillis,
	}
	if !until.IsZero() {
		d.Until = min(d.Until, until.UnixMilli())
	}
	if !sentBefore.IsZero() {
		d.Period = max(d.Period, d.Until-sentBefore.UnixMilli())
	}
	return d
}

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
