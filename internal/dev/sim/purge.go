package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/schema"
)

// Purge is an operator's clean-up of everything before a date, table by table.
type Purge struct {
	// Before is cut to a whole second.
	Before time.Time
	// ByDate compares _dt rather than _mid. It spares user rows written late, as by an import.
	ByDate bool
	// Limit, if set, deletes in a loop of that many rows a statement.
	Limit int
}

// Purge runs p over all tables while sends go on. No view changes.
func (s *Sim) Purge(ctx context.Context, p Purge) error {
	before := p.Before.Truncate(time.Second)
	f := store.Filter{MaxMid: schema.FirstMid(before) - 1, Limit: p.Limit}
	if p.ByDate {
		f = store.Filter{Before: before, Limit: p.Limit}
	}
	if schema.FirstMid(before) == 0 {
		return fmt.Errorf("a purge needs a date after 2018, not %s", p.Before)
	}
	return s.purge(ctx, allTables, f)
}

// HourlyPurge is Wildfire's own clean-up as it would run at the given time, or now if that is
// zero. It covers the user tables and only that month's body table. No view changes.
func (s *Sim) HourlyPurge(ctx context.Context, at time.Time) error {
	if at.IsZero() {
		at = time.Now()
	}
	month := store.Table{Kind: store.Bodies, Shard: wildfiretest.BodyShard(schema.FirstMid(at), s.opts.Zone)}
	return s.purge(ctx, append(store.Tables(store.UserRows), month), store.Filter{MaxMid: schema.FirstMid(at.AddDate(-3, 0, 1))})
}

func (s *Sim) purge(ctx context.Context, tables []store.Table, f store.Filter) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	for _, t := range tables {
		if err := s.remove(ctx, t, f); err != nil {
			return err
		}
	}
	s.markPurged(func(t store.Table, mid int64, written time.Time) bool {
		return (mid <= f.MaxMid || written.Before(f.Before)) && slices.Contains(tables, t)
	})
	return nil
}

// Truncate empties one table. No view changes.
func (s *Sim) Truncate(ctx context.Context, t store.Table) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.sending.Lock()
	defer s.sending.Unlock()
	if err := s.store.Truncate(ctx, t); err != nil {
		return fmt.Errorf("truncate %s: %w", t, err)
	}
	s.markPurged(func(of store.Table, _ int64, _ time.Time) bool { return of == t })
	return nil
}

// markPurged notes which rows have left the source, where no later action can reach them.
func (s *Sim) markPurged(gone func(t store.Table, mid int64, written time.Time) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.messages {
		e.purged = e.purged || gone(e.table, e.mid, e.At)
	}
	for _, timeline := range s.timelines {
		for i, d := range timeline {
			timeline[i].purged = d.purged || gone(d.row.Table(), d.row.Mid, d.row.Time)
		}
	}
}
