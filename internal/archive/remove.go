package archive

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strconv"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

const (
	lastRemovalKey = "last_removal"
	// announcedKey holds how many decisions the last announced sweep obeyed. It is
	// emptied before a rewrite, so the next sweep announces for one that died.
	announcedKey = "announced_decisions"
)

// ErrOvertaken is what Remove returns if it stopped for a hold that its Removals lack.
var ErrOvertaken = errors.New("a hold was placed meanwhile")

// Sweep says what to take out of the files.
type Sweep struct {
	Removals schema.Removals
	// Complete is called if a verdict can rest on an event's absence. It reports
	// whether all the events of the messages stored before the call have arrived.
	Complete func(context.Context) (bool, error)
	// Status, if set, is told what the sweep is doing.
	Status func(format string, args ...any)
}

// pass carries out a plan.
type pass struct {
	*Archive
	plan   *plan
	status func(format string, args ...any)
	// valid holds while the plan is stored whole and no hold has been placed since.
	valid string
	// unsettled means that ClickHouse may still be rewriting by the plan.
	changed, unsettled bool
}

// Remove takes what is removed out of ClickHouse's files. It rewrites no table
// that holds nothing of it, and may be cut short and run again at any point.
// It is unfinished if it had to leave verdicts to a later sweep.
func (a *Archive) Remove(ctx context.Context, sweep Sweep) (finished bool, err error) {
	if sweep.Removals.Horizon() == 0 {
		return true, nil
	}
	ctx, cancel := clickhouse.Patiently(ctx)
	defer cancel()
	s := &pass{Archive: a, plan: a.newPlan(sweep.Removals, allArrived), status: sweep.Status}
	if s.status == nil {
		s.status = func(string, ...any) {}
	}
	if sweep.Removals.Particular() {
		arrived := &s.plan.arrived
		err = a.QueryRow(ctx, "SELECT max(version), toUInt32(max(stored_at)) FROM bodies WHERE mid < ?", s.plan.Horizon()).
			Scan(&arrived.version, &arrived.storedAt)
		if err == nil {
			arrived.complete, err = sweep.Complete(ctx)
		}
	}
	if err == nil {
		err = s.run(clickhouse.WithSettings(ctx, largeLists))
	}
	if !s.unsettled {
		s.plan.drop(ctx)
	}
	if err == nil {
		err = s.announce(ctx)
	}
	if err != nil {
		return false, fmt.Errorf("remove rows: %w", err)
	}
	return s.plan.arrived.complete, nil
}

// run takes each thing out only after all that was learned from it is stored.
func (s *pass) run(ctx context.Context) error {
	s.status("searching the tables for rows to remove")
	if err := s.Settle(ctx, math.MaxInt64); err != nil {
		return err
	}
	if err := s.MoveLooseBodies(ctx, 0); err != nil {
		return err
	}
	if err := s.plan.make(ctx); err != nil {
		return err
	}
	if err := s.pinPlan(ctx); err != nil {
		return err
	}
	if err := s.plan.writeNotes(ctx); err != nil {
		return err
	}
	for _, store := range stores {
		if err := s.rewrite(ctx, store); err != nil {
			return err
		}
	}
	return s.checkValid(ctx)
}

// announce tells the caches, after any rewrite and after any new decision.
func (s *pass) announce(ctx context.Context) error {
	obeyed := strconv.Itoa(s.plan.Count)
	announced, err := s.State(ctx, announcedKey)
	if err != nil || !s.changed && string(announced) == obeyed {
		return err
	}
	if err := s.SetState(ctx, lastRemovalKey, []byte(rand.Text())); err != nil {
		return err
	}
	if err := s.AnnounceAll(ctx); err != nil {
		return err
	}
	return s.SetState(ctx, announcedKey, []byte(obeyed))
}

// LastRemoval returns a value that changes whenever rows were removed, which caches must then drop.
func (a *Archive) LastRemoval(ctx context.Context) (string, error) {
	last, err := a.State(ctx, lastRemovalKey)
	return string(last), err
}
