package archive

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"wfarchive/schema"
)

const (
	// RulesLife is how long a writer goes by the ledger as it last read it. A
	// write that ends later than this after a decision has either obeyed it or
	// asked for a sweep.
	RulesLife = time.Second

	sweepWantedKey = "sweep_wanted"
)

// rules is the ledger as a writer last read it.
type rules struct {
	schema.Removals
	horizon int64
	read    time.Time
}

func (a *Archive) currentRules(ctx context.Context) (*rules, error) {
	// The wall clock, unlike the monotonic one, goes on while a machine is suspended.
	began := time.Now().Round(0)
	if last := a.rules.Load(); last != nil && began.Sub(last.read).Abs() < RulesLife {
		return last, nil
	}
	policy, err := a.Policy(ctx)
	if err != nil {
		return nil, err
	}
	now := began
	if len(policy.Retention) > 0 {
		// No later than began, so that a decision which the ledger lacked is later than all that falls due.
		server, err := a.Now(ctx)
		if err != nil {
			return nil, err
		}
		now = time.UnixMilli(min(began.UnixMilli(), server.Add(-time.Since(began)).UnixMilli()))
	}
	fresh := &rules{Removals: policy.At(now), read: began}
	fresh.horizon = fresh.Horizon()
	a.rules.Store(fresh)
	return fresh, nil
}

// obeying runs a write under the current rules.
func (a *Archive) obeying(ctx context.Context, write func(*rules) (sweep bool, err error)) error {
	before, err := a.currentRules(ctx)
	if err != nil {
		return err
	}
	sweep, err := write(before)
	if err != nil {
		return err
	}
	return a.obeyed(ctx, before, sweep)
}

// obeyed follows a write. It asks for a sweep if the write left one something
// to do, or if the rules changed meanwhile, as they can while a process is paused.
func (a *Archive) obeyed(ctx context.Context, before *rules, sweep bool) error {
	after, err := a.currentRules(ctx)
	if err != nil || !sweep && after.Count == before.Count {
		return err
	}
	return a.SetState(ctx, sweepWantedKey, []byte(rand.Text()))
}

// SweepWanted returns a value that changes whenever a writer asks for a sweep.
func (a *Archive) SweepWanted(ctx context.Context) (string, error) {
	wanted, err := a.State(ctx, sweepWantedKey)
	return string(wanted), err
}

// admit returns the batch without what is surely removed. What a later event
// may yet show to be held stays, hidden from users, for a sweep to judge.
func (a *Archive) admit(ctx context.Context, r *rules, batch *schema.Batch) (admitted *schema.Batch, sweep bool, err error) {
	if r.horizon == 0 {
		return batch, false, nil
	}
	known := tracesOf(batch, r.horizon, true)
	if len(known) == 0 {
		return batch, false, nil
	}
	if err := a.readNotes(ctx, r.Removals, known); err != nil {
		return nil, false, fmt.Errorf("read removal notes: %w", err)
	}
	notes := notesOf(r.Removals, known)
	admitted = without(r.Removals, known, batch)
	for _, trace := range tracesOf(admitted, r.horizon, false) {
		whole := *known[trace.Mid]
		whole.Partial = false
		sweep = sweep || trace.Mid > 0 && whole.Conv == "" || r.Exposed(whole) ||
			slices.ContainsFunc(trace.Rows, func(row *schema.Delivery) bool { return r.Row(row, whole) })
	}
	return admitted, sweep || len(notes) > 0, a.writeNotes(ctx, notes)
}

// without returns a copy of the batch that lacks the removed events.
func without(removals schema.Removals, known traces, batch *schema.Batch) *schema.Batch {
	gone := map[int64]bool{}
	for mid, trace := range known {
		gone[mid] = removals.Message(*trace)
	}
	return batch.WithRows(
		slices.DeleteFunc(slices.Clone(batch.Bodies), func(body *schema.Body) bool { return gone[body.Mid] }),
		slices.DeleteFunc(slices.Clone(batch.Deliveries), func(row *schema.Delivery) bool {
			return known[row.Mid] != nil && removals.Row(row, *known[row.Mid])
		}))
}
