package archive

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

// Every write passes this gate, so that no replay, copy or import stores again what
// was removed. It takes no lock: a writer that may have gone by old rules asks for
// a removal pass, which cleans up after it.
//
//	10:00:00.0  the sink reads the rules, takes a batch with Bob's messages, and is paused
//	10:00:00.5  an operator erases Bob, and a pass finds nothing of that batch
//	10:00:09.0  the sink stores it, reads the rules again, finds one more decision, and asks for a pass

const (
	// RulesLife is how long a writer goes by the ledger as it last read it. A
	// write that ends later than this after a decision has either obeyed it or
	// asked for a removal pass.
	RulesLife = time.Second

	removalWantedKey = "sweep_wanted"
	lastRemovalKey   = "last_removal"
)

// gateRules is the ledger as a writer last read it.
type gateRules struct {
	rules.Removals
	horizon int64
	read    time.Time
}

func (a *Archive) currentRules(ctx context.Context) (*gateRules, error) {
	// The wall clock, unlike the monotonic one, goes on while a machine is suspended.
	began := time.Now().Round(0)
	if last := a.rules.Load(); last != nil && began.Sub(last.read).Abs() < RulesLife {
		return last, nil
	}
	policy, err := a.Policy(ctx)
	if err != nil {
		return nil, err
	}
	if len(policy.Retention)+len(policy.Erasures) > 0 {
		// A part that is set aside may have held a hold. All is then stored, for a later pass to judge.
		damaged, err := clickhouse.Any(clickhouse.Polling(ctx), a,
			"system.detached_parts WHERE database = currentDatabase() AND table = ? AND reason != 'ignored'", a.Local("ledger"))
		if err != nil {
			return nil, fmt.Errorf("look for damage to the ledger: %w", err)
		}
		if damaged {
			policy = rules.NewPolicy(nil)
		}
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
	fresh := &gateRules{Removals: policy.At(now), read: began}
	fresh.horizon = fresh.Horizon()
	a.rules.Store(fresh)
	return fresh, nil
}

// withRules runs a write under the current rules.
func (a *Archive) withRules(ctx context.Context, write func(*gateRules) (wantPass bool, err error)) error {
	before, err := a.currentRules(ctx)
	if err != nil {
		return err
	}
	wantPass, err := write(before)
	if err != nil {
		return err
	}
	return a.afterWrite(ctx, before, wantPass)
}

// afterWrite follows a write. It asks for a removal pass if the write left one something
// to do, or if the rules changed meanwhile, as they can while a process is paused.
func (a *Archive) afterWrite(ctx context.Context, before *gateRules, wantPass bool) error {
	after, err := a.currentRules(ctx)
	if err != nil || !wantPass && after.Count == before.Count {
		return err
	}
	return a.WantRemoval(ctx)
}

// WantRemoval asks for a removal pass.
func (a *Archive) WantRemoval(ctx context.Context) error {
	return a.SetState(ctx, removalWantedKey, []byte(rand.Text()))
}

// RemovalWanted returns a value that changes whenever a writer asks for a removal pass.
func (a *Archive) RemovalWanted(ctx context.Context) (string, error) {
	wanted, err := a.State(ctx, removalWantedKey)
	return string(wanted), err
}

// dropRemoved returns the batch without what is surely removed. What a later event
// may yet show to be held stays, hidden from users, for a removal pass to judge.
func (a *Archive) dropRemoved(ctx context.Context, r *gateRules, batch *schema.Batch) (kept *schema.Batch, wantPass bool, err error) {
	if r.horizon == 0 {
		return batch, false, nil
	}
	if batch, wantPass, err = a.dropErasedNames(ctx, r.Policy, batch); err != nil {
		return nil, false, err
	}
	known := FactsOf(batch, r.horizon, true)
	if len(known) == 0 {
		return batch, wantPass, nil
	}
	if err := a.readNotes(ctx, r.Removals, known); err != nil {
		return nil, false, fmt.Errorf("read removal notes: %w", err)
	}
	notes := known.Notes(r.Removals)
	kept = known.Without(r.Removals, batch)
	for _, facts := range FactsOf(kept, r.horizon, false) {
		whole := *known[facts.Mid]
		whole.Partial = false
		wantPass = wantPass || facts.Mid > 0 && whole.Conv == "" || r.Exposed(whole) ||
			slices.ContainsFunc(facts.Rows, func(row *schema.Delivery) bool { return r.Row(row, whole) })
	}
	return kept, wantPass || len(notes) > 0, a.WriteNotes(ctx, notes)
}

// Without returns a copy of the batch that lacks the removed events.
func (known Facts) Without(removals rules.Removals, batch *schema.Batch) *schema.Batch {
	gone := map[int64]bool{}
	for mid, facts := range known {
		gone[mid] = removals.Message(*facts)
	}
	return batch.WithRows(
		slices.DeleteFunc(slices.Clone(batch.Bodies), func(body *schema.Body) bool { return gone[body.Mid] }),
		slices.DeleteFunc(slices.Clone(batch.Deliveries), func(row *schema.Delivery) bool {
			return known[row.Mid] != nil && removals.Row(row, *known[row.Mid])
		}))
}

// NoteRemoval tells the caches that rows were removed.
func (a *Archive) NoteRemoval(ctx context.Context) error {
	if err := a.SetState(ctx, lastRemovalKey, []byte(rand.Text())); err != nil {
		return err
	}
	return a.AnnounceAll(ctx)
}

// LastRemoval returns a value that changes whenever rows were removed, which caches must then drop.
func (a *Archive) LastRemoval(ctx context.Context) (string, error) {
	last, err := a.State(ctx, lastRemovalKey)
	return string(last), err
}
