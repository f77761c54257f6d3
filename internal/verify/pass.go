package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"wfarchive/ingest"
	"wfarchive/internal/archive"
	"wfarchive/schema"
	"wfarchive/schema/rules"
	"wfarchive/sink"
)

// pass walks the source and the archive side by side, in mid order, through
// ascending ranges. The archive is read as it was before the source is, so a
// source row is never older than the stored rows that it is compared with.
func (v *Verifier) pass(ctx context.Context, ranges []schema.MidRange, roughRows int64, summary *Summary, chunkDone func(schema.MidRange, []Difference) error) error {
	progress, err := v.Archive.Progress(ctx)
	if err != nil {
		return err
	}
	span := schema.MidRange{From: ranges[0].From, To: ranges[len(ranges)-1].To}
	// In this order, a row that is resolved meanwhile is seen at least once.
	pending := pull(ctx, span, Read(v.Archive).PendingRows)
	defer pending.stop()
	rows := pull(ctx, span, Read(v.Archive).TimelineRows)
	defer rows.stop()
	bodies := pull(ctx, span, Read(v.Archive).Bodies)
	defer bodies.stop()
	// A note is stored before its message goes, so it is read after.
	notes := pull(ctx, span, v.Archive.Notes)
	defer notes.stop()
	inForce, err := v.Archive.Rules(ctx)
	if err != nil {
		return err
	}
	removed, err := v.newRemover(ctx, inForce, summary)
	if err != nil {
		return err
	}

	var differences []Difference
	c := comparer{inForce: inForce, minVersion: archive.Slowest(progress).Version, summary: summary,
		differ: func(d Difference) { differences = append(differences, d) }}
	var m message
	compareMessage := func(mid int64) {
		first, onlyArchived := len(differences), summary.OnlyArchived
		counts := rowCounts{inSource: int64(len(m.bodies) + len(m.rows))}
		removed.setAside(mid, &m)
		c.compare(&m)
		counts.onlyArchived = summary.OnlyArchived - onlyArchived
		v.findings.meet(mid, counts)
		for i := first; i < len(differences); i++ {
			differences[i].rows = counts
		}
	}
	compareChunk := func(chunk ingest.Chunk) error {
		differences = nil
		slices.SortFunc(chunk.Deliveries, func(a, b *schema.Delivery) int { return cmp.Compare(a.Mid, b.Mid) })
		sourceBodies, sourceRows := chunk.Bodies, chunk.Deliveries
		for {
			mid := min(firstMid(sourceBodies), firstMid(sourceRows), bodies.mid(), rows.mid(), pending.mid(), notes.mid())
			if mid >= chunk.Mids.To {
				break
			}
			m.bodies, sourceBodies = cutMid(sourceBodies, mid)
			m.rows, sourceRows = cutMid(sourceRows, mid)
			m.storedBodies = bodies.take(m.storedBodies[:0], mid)
			m.storedRows = pending.take(rows.take(m.storedRows[:0], mid), mid)
			m.notes = notes.take(m.notes[:0], mid)
			if mid >= chunk.Mids.From {
				compareMessage(mid)
			}
		}
		if err := errors.Join(bodies.err, rows.err, pending.err, notes.err); err != nil {
			return fmt.Errorf("read the archive: %w", err)
		}
		return chunkDone(chunk.Mids, differences)
	}
	for _, mids := range ranges {
		if err := (ingest.Scan{Source: v.Source, Workers: v.Workers, Rows: roughRows}).Run(ctx, mids, compareChunk); err != nil {
			return err
		}
	}
	return nil
}

type hasMid interface{ GetMid() int64 }

func firstMid[T hasMid](sorted []T) int64 {
	if len(sorted) == 0 {
		return math.MaxInt64
	}
	return sorted[0].GetMid()
}

func cutMid[T hasMid](sorted []T, mid int64) (with, rest []T) {
	n := 0
	for n < len(sorted) && sorted[n].GetMid() == mid {
		n++
	}
	return sorted[:n], sorted[n:]
}

// cursor reads one of the archive's tables a row ahead.
type cursor[T hasMid] struct {
	next func() (T, bool)
	stop func()
	head T
	more bool
	err  error
}

var errStopped = errors.New("the cursor was stopped")

func pull[T hasMid](ctx context.Context, mids schema.MidRange, each func(context.Context, schema.MidRange, func(T) error) error) *cursor[T] {
	c := new(cursor[T])
	c.next, c.stop = iter.Pull(func(yield func(T) bool) {
		c.err = each(ctx, mids, func(row T) error {
			if !yield(row) {
				return errStopped
			}
			return nil
		})
	})
	c.head, c.more = c.next()
	return c
}

func (c *cursor[T]) mid() int64 {
	if !c.more {
		return math.MaxInt64
	}
	return c.head.GetMid()
}

func (c *cursor[T]) take(into []T, mid int64) []T {
	for c.mid() == mid {
		into = append(into, c.head)
		c.head, c.more = c.next()
	}
	return into
}

// catchUp waits until the archive holds everything that the source has
// committed by now, and returns that time.
func (v *Verifier) catchUp(ctx context.Context, wholeBackfill bool) (time.Time, error) {
	now, err := v.Source.Now(ctx)
	if err != nil || v.summary.Stalled {
		return now, err
	}
	var percentLeft float64
	arrived, err := sink.Await(ctx, v.Archive, now, func(partitions []archive.Progress, arrived bool) bool {
		if wholeBackfill {
			percentLeft = 100 * archive.Slowest(partitions).CopyLeft
		}
		if percentLeft > 0 {
			v.Progress.Count("backfill", int64(100-percentLeft), 100, "waiting for the backfill, %.0f%% left", percentLeft)
		} else if !arrived {
			v.Progress.Step("catch_up", "waiting for the archive to catch up")
		}
		return arrived && percentLeft == 0
	})
	if err != nil {
		return now, err
	}
	if percentLeft > 0 {
		return now, fmt.Errorf("the backfill has %.0f%% left and is not running: let it finish, or add --repair to copy the rest now", percentLeft)
	}
	v.summary.Stalled = !arrived
	return now, nil
}

// remover keeps what retention and erasure have removed out of the comparison.
// That includes what a later hold covers, which may be gone by then.
type remover struct {
	rules.Removals
	horizon int64
	summary *Summary
	// stays are those of held people, by super group.
	stays map[string][]rules.Stay
}

func (v *Verifier) newRemover(ctx context.Context, inForce *rules.Rules, summary *Summary) (r remover, err error) {
	now, err := v.Archive.EarlierNow(ctx)
	if err != nil {
		return r, err
	}
	removals := inForce.Removals(now)
	r = remover{Removals: removals, horizon: removals.Horizon(), summary: summary}
	if r.horizon != 0 {
		r.stays, err = v.Archive.HeldStays(ctx, removals.Policy, nil)
	}
	return r, err
}

// setAside judges a message by all that both sides know of it, and drops what is removed.
func (r remover) setAside(mid int64, m *message) {
	if mid >= r.horizon || r.horizon == 0 {
		return
	}
	facts := rules.MessageFacts{Mid: mid}
	for _, body := range m.bodies {
		facts.Learn(body)
	}
	for _, body := range m.storedBodies {
		facts.Learn(body.Body)
	}
	for _, note := range m.notes {
		note.Tell(&facts)
	}
	for _, row := range m.rows {
		facts.LearnRow(row)
	}
	for _, row := range m.storedRows {
		facts.LearnStoredRow(row.Delivery, row.Conv)
	}
	facts.Stays = r.stays[facts.Conv]
	inSource := len(m.bodies) + len(m.rows)
	if r.MessageLapsed(facts) {
		m.bodies, m.storedBodies = nil, m.storedBodies[:0]
	}
	m.rows = slices.DeleteFunc(m.rows, func(row *schema.Delivery) bool { return r.RowLapsed(row, facts) })
	m.storedRows = slices.DeleteFunc(m.storedRows, func(row TimelineFingerprint) bool { return r.RowLapsed(row.Delivery, facts) })
	r.summary.Removed += int64(inSource - len(m.bodies) - len(m.rows))
}
