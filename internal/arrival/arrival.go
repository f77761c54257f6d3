// Package arrival lets a job read every body that the archive has or gets.
// It follows stored_at, since neither mids nor versions arrive in order.
package arrival

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
)

// A body is stamped with stored_at before it is visible. So each second of
// arrivals is read twice: at once, and again when no insert can still be under way.
const (
	// Interval is the pause between steps that the figures below suit.
	Interval = 2 * time.Second
	// usualDelay covers nearly all inserts, and longestDelay is twice their time limit. Both are in seconds.
	usualDelay   = 3
	longestDelay = 120
	// settleEvery spaces the second readings, each of which saves the position.
	settleEvery = 30
	// idleInterval spaces the looks for what other processes stored, as an import or a repair does.
	idleInterval = 30 * time.Second

	// History is read in slices of about this many rows, for historyTime in each step.
	sliceRows   = 100_000
	historyTime = 2 * time.Second
)

// position is in ClickHouse's Unix seconds.
type position struct {
	// For is a digest of the purpose and of the archive's id. A restored archive
	// has another id, and what its job wrote may be older than its position.
	For string `json:"for"`
	// Settled is the time before which every arrival is read, history apart.
	Settled int64   `json:"settled"`
	History history `json:"history,omitzero"`
}

// history is what was there at the start. Its slices are equal ranges of the
// conversations' hashes, which the table is ordered by.
type history struct {
	Before int64  `json:"before"`
	Slices uint64 `json:"slices"`
	Done   uint64 `json:"done"`
}

func (h history) nextSlice() string {
	width := math.MaxUint64 / h.Slices
	condition := fmt.Sprintf("stored_at < toDateTime(%d) AND conv >= %d", h.Before, h.Done*width)
	if h.Done+1 < h.Slices {
		condition += fmt.Sprintf(" AND conv < %d", (h.Done+1)*width)
	}
	return condition
}

// Follower is for one goroutine. It only reads what the sink has written, so it cannot delay the archive.
type Follower struct {
	Archive *archive.Archive
	// Key names its position among the archive's state.
	Key string
	// Read handles the bodies that meet a condition. It meets some of them more than once.
	Read func(ctx context.Context, condition string) error
	// Restart, if set, is called before reading starts over.
	Restart func(context.Context) error
	// SkipHistory leaves out what was stored before the first start.
	SkipHistory bool

	position position
	purpose  string
	// glanced is the time before which arrivals have had their first reading.
	glanced int64
	// looked is when the last good look began, and writes is the process's count of writes by then.
	looked time.Time
	writes uint64
}

// Step reads what is new, and then some more of history. With another purpose than before, it starts over.
// While this process stores no body, it asks ClickHouse once in idleInterval.
func (f *Follower) Step(ctx context.Context, purpose string) error {
	if f.position.For == "" || purpose != f.purpose {
		if err := f.resume(ctx, purpose); err != nil {
			return err
		}
	}
	began, writes := time.Now(), f.Archive.Activity.BodyWrites.Load()
	if writes != f.writes || began.Sub(f.looked) >= idleInterval {
		if err := f.readArrivals(ctx); err != nil {
			return err
		}
		f.looked, f.writes = began, writes
	}
	return f.readHistory(ctx)
}

// Wake makes the next step look for arrivals, whoever stored them.
func (f *Follower) Wake() { f.looked = time.Time{} }

func (f *Follower) readArrivals(ctx context.Context) error {
	var now, latest int64
	err := f.Archive.QueryRow(clickhouse.Polling(ctx), "SELECT toInt64(now()), toInt64(max(stored_at)) FROM bodies WHERE stored_at >= toDateTime(?)",
		f.position.Settled).Scan(&now, &latest)
	if err != nil || latest == 0 {
		return err
	}
	if settled := now - longestDelay; settled >= f.position.Settled+settleEvery {
		next := f.position
		next.Settled = settled
		if err := f.advance(ctx, between(f.position.Settled, settled), next); err != nil {
			return err
		}
	}
	if from := max(f.glanced, f.position.Settled); latest >= from {
		if err := f.Read(ctx, between(from, now+1)); err != nil {
			return err
		}
	}
	f.glanced = now - usualDelay
	return nil
}

func (f *Follower) readHistory(ctx context.Context) error {
	for began := time.Now(); f.HistoryLeft() > 0 && time.Since(began) < historyTime; {
		next := f.position
		next.History.Done++
		if err := f.advance(ctx, f.position.History.nextSlice(), next); err != nil {
			return err
		}
	}
	return nil
}

// HistoryLeft is the share of history that is still to be read, from 0 to 1.
func (f *Follower) HistoryLeft() float64 {
	h := f.position.History
	return float64(h.Slices-h.Done) / float64(max(h.Slices, 1))
}

func between(from, until int64) string {
	return fmt.Sprintf("stored_at >= toDateTime(%d) AND stored_at < toDateTime(%d)", from, until)
}

func (f *Follower) advance(ctx context.Context, condition string, next position) error {
	if err := f.Read(ctx, condition); err != nil {
		return err
	}
	return f.save(ctx, next)
}

func (f *Follower) save(ctx context.Context, next position) error {
	state, _ := json.Marshal(next) // These types always encode.
	if err := f.Archive.SetState(ctx, f.Key, state); err != nil {
		return err
	}
	f.position = next
	return nil
}

func (f *Follower) resume(ctx context.Context, purpose string) error {
	f.position, f.purpose, f.glanced = position{}, purpose, 0
	f.Wake()
	id, err := f.Archive.ID(ctx)
	if err != nil {
		return err
	}
	state, err := f.Archive.State(ctx, f.Key)
	if err != nil {
		return err
	}
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(id+"\n"+purpose)))
	if saved := (position{}); json.Unmarshal(state, &saved) == nil && saved.For == digest {
		f.position = saved
		return nil
	}
	var now int64
	var rows uint64
	if err := f.Archive.QueryRow(ctx, "SELECT toInt64(now()), count() FROM bodies").Scan(&now, &rows); err != nil {
		return err
	}
	if f.Restart != nil {
		// The old position no longer describes the job's work, even if the old purpose comes back.
		if err := f.save(ctx, position{}); err != nil {
			return err
		}
		if err := f.Restart(ctx); err != nil {
			return err
		}
	}
	start := now - longestDelay
	fresh := position{For: digest, Settled: start}
	if !f.SkipHistory {
		fresh.History = history{Before: start, Slices: rows/sliceRows + 1}
	}
	return f.save(ctx, fresh)
}
