package purging

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"wfarchive/ingest"
	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
	"wfarchive/schema"
)

const (
	// maxLate keeps the list of spared messages short enough for a statement.
	maxLate = 10_000
	// maxChanged bounds the memory for the mids that a copy must read again.
	maxChanged = 1_000_000
	watchPoll  = 2 * time.Millisecond
)

// Watch reads the source's log from before the verify until the purge ends.
//
// An old message that is written in that time, by an import, an edit or a recall, is
// late: the verify may not have seen it, so it is spared until the next purge. To leave
// no gap, each step first locks what it will remove, then waits until the watch has
// read all that was logged by then, and only goes through if nothing in it is late.
type Watch struct {
	// Below is the lowest mid that stays.
	Below int64

	stop    context.CancelFunc
	running sync.WaitGroup

	mu          sync.Mutex
	err         error
	readThrough time.Time
	late        map[int64]bool
	// replaced holds the tables that were emptied or renamed, by this purge or another hand.
	replaced map[string]bool
	// changed holds the mids up to tracked that stay, and were written or deleted.
	changed map[int64]bool
	tracked int64
}

// NewWatch returns a watch that is not yet started.
func NewWatch(below int64) *Watch {
	return &Watch{Below: below, late: map[int64]bool{}, replaced: map[string]bool{}, changed: map[int64]bool{}, tracked: math.MinInt64}
}

// Start follows the source from the end of its log. log passes every call on to the watch.
func (w *Watch) Start(ctx context.Context, source ingest.Follower, log ingest.Log) error {
	head, err := source.Head(ctx)
	if err != nil {
		return err
	}
	// This refuses a server whose settings keep changes out of the log.
	if _, err := source.Resume(ctx, head); err != nil {
		return err
	}
	ctx, w.stop = context.WithCancel(ctx)
	w.running.Go(func() {
		err := source.Follow(ctx, head, 0, log)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.err = fmt.Errorf("watch the source for new rows: %w", cmp.Or(err, context.Canceled))
	})
	return nil
}

// Stop ends a watch that has started.
func (w *Watch) Stop() {
	w.stop()
	w.running.Wait()
}

// Await returns once the watch has come far enough, and knows all that happened to a table.
func (w *Watch) Await(ctx context.Context, table string, farEnough func(readThrough time.Time) bool) error {
	for {
		w.mu.Lock()
		arrived, replaced, err := farEnough(w.readThrough), w.replaced[table], w.err
		w.mu.Unlock()
		switch {
		case err != nil:
			return err
		case replaced:
			return fmt.Errorf("%s was emptied or replaced by someone else while the purge ran", table)
		case arrived:
			return nil
		case !stage.Sleep(ctx, watchPoll):
			return ctx.Err()
		}
	}
}

// Late returns the spared mids in a range, in order. The list only grows.
func (w *Watch) Late(mids schema.MidRange) []int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.late)), func(mid int64) bool { return !mids.Contains(mid) })
}

// Confirm is the check before a transaction commits that deleted a range but for some late mids.
func (w *Watch) Confirm(mids schema.MidRange, spared []int64) error {
	if len(w.Late(mids)) != len(spared) {
		return Busy("old messages are being written")
	}
	return nil
}

// Track has changes to the mids up to one noted, for a copy of their rows. math.MinInt64 ends that.
func (w *Watch) Track(through int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tracked = through
}

// TakeChanged returns the tracked mids that have changed since the last call, in any table.
func (w *Watch) TakeChanged() []int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	changed := slices.Collect(maps.Keys(w.changed))
	clear(w.changed)
	return changed
}

func (w *Watch) note(mid int64, written bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if written && mid < w.Below {
		w.late[mid] = true
	}
	if mid <= w.tracked && (mid >= w.Below || w.late[mid]) {
		w.changed[mid] = true
	}
	if len(w.late) > maxLate || len(w.changed) > maxChanged {
		return fault.Haltf("purge again when that has ended", "old messages are being written or deleted in bulk, as by an import")
	}
	return nil
}

var _ ingest.Log = (*Watch)(nil)

// PutBody is part of ingest.Log, as are the methods below.
func (w *Watch) PutBody(body *schema.Body) error { return w.note(body.Mid, true) }

func (w *Watch) PutDelivery(row *schema.Delivery) error { return w.note(row.Mid, true) }

func (w *Watch) DeleteBody(body *schema.Body, _ ingest.Deletion) error {
	return w.note(body.Mid, false)
}

func (w *Watch) DeleteDelivery(row *schema.Delivery, _ ingest.Deletion) error {
	return w.note(row.Mid, false)
}

func (w *Watch) EndTransaction() {}

func (w *Watch) Emptied(table string, version uint64, _ time.Time) { w.Filled(table, version) }

func (w *Watch) Trimmed(table string, version uint64, _ time.Time, _ int64) { w.Filled(table, version) }

func (w *Watch) Filled(table string, _ uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.replaced[table] = true
}

func (w *Watch) Unreadable(_ string, _ uint64, _ time.Time, problem *fault.Halt) error {
	return problem
}

func (w *Watch) Reached(_ string, _ uint64, readThrough time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.readThrough = readThrough
}
