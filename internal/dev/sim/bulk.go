package sim

import (
	"context"
	"errors"
	"iter"
	"time"

	"golang.org/x/sync/errgroup"

	"wfarchive/internal/dev/sim/store"
)

const rowsPerInsert = 1000

// Load writes w.Rows rows of history, spread evenly from from to to, in multi-row inserts.
// Recalled messages are written as the recall left them. After an error or the end of ctx, the
// record is ahead of the source.
func (s *Sim) Load(ctx context.Context, w Workload, from, to time.Time) error {
	if w.Rows <= 0 {
		return errors.New("a bulk load needs Workload.Rows")
	}
	writers, failed := errgroup.WithContext(ctx)
	writers.SetLimit(w.connections())
	pending := map[store.Table][]store.Row{}
	flush := func(t store.Table) {
		rows := pending[t]
		delete(pending, t)
		writers.Go(func() error { return s.insert(failed, rows...) })
	}
	for row := range s.history(w, from, to) {
		t := row.Table()
		if pending[t] = append(pending[t], row); len(pending[t]) == rowsPerInsert {
			flush(t)
		}
		if failed.Err() != nil {
			return errors.Join(writers.Wait(), ctx.Err())
		}
	}
	for t := range pending {
		flush(t)
	}
	return writers.Wait()
}

// Generate yields the rows that Load would write, with no database and in constant memory: each
// *store.Body, oldest first, followed by its *store.UserRow values. The caller may keep them.
func Generate(opts Options, w Workload, from, to time.Time) iter.Seq[store.Row] {
	opts.NoRecord = true
	return func(yield func(store.Row) bool) { newSim(opts).history(w, from, to)(yield) }
}

func (s *Sim) history(w Workload, from, to time.Time) iter.Seq[store.Row] {
	return func(yield func(store.Row) bool) {
		traffic, span := s.newTraffic(w), float64(to.Sub(from))
		for done := int64(0); done < w.Rows; {
			m, recall := traffic.next()
			m.At = from.Add(time.Duration(span * float64(done) / float64(w.Rows)))
			e, rows, _ := s.plan(m) // Traffic is always well addressed.
			if recall {
				rows = append(rows, s.recallUnwritten(e)...)
			}
			e.hasBody = true
			s.record(e, rows)
			if !yield(s.body(e, e.payload)) {
				return
			}
			for _, row := range rows {
				if !yield(row) {
					return
				}
			}
			done += int64(1 + len(rows))
		}
	}
}
