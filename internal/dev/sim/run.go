package sim

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"wfarchive/schema/wildfire"
)

// recallDelay is how many more messages a connection sends before it recalls one.
const recallDelay = 20

// messagesPerNewName counts those in groups.
const messagesPerNewName = 200

// Run writes live traffic, every row its own transaction, until w.Rows or the end of ctx. Neither
// is an error: it first finishes the messages under way, so that the record stays exact.
func (s *Sim) Run(ctx context.Context, w Workload) error {
	traffic := s.newTraffic(w)
	var drawing sync.Mutex
	return s.drive(ctx, w, func(ctx context.Context, proceed func() bool) error {
		due, names := map[int]*entry{}, rand.New(rand.NewPCG(w.Seed, 4))
		for n := 0; proceed(); n++ {
			drawing.Lock()
			m, recall := traffic.next()
			drawing.Unlock()
			e, err := s.send(ctx, m)
			if err != nil {
				return err
			}
			if w.OnCommit != nil {
				w.OnCommit(Commit{e.mid, e.From, e.seenBy(e.From), time.Now()})
			}
			if m.Type == wildfire.Group && names.IntN(messagesPerNewName) == 0 {
				s.changeAName(names, m.Target, m.From)
			}
			if recall {
				due[n+recallDelay] = e
			}
			if err := s.recallIfPresent(ctx, due[n]); err != nil {
				return err
			}
			delete(due, n)
		}
		return nil
	})
}

func (s *Sim) recallIfPresent(ctx context.Context, e *entry) error {
	if e == nil {
		return nil
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	if e.withdrawn || e.purged {
		return nil
	}
	return s.withdraw(ctx, e, wildfire.RecallType, Change{})
}

// drive runs one worker a connection. A worker calls proceed before each action, which keeps the
// pace and says when to stop. Its context is never cancelled, so no action is left half done.
func (s *Sim) drive(ctx context.Context, w Workload, worker func(ctx context.Context, proceed func() bool) error) error {
	workers, stop := errgroup.WithContext(ctx)
	began, before := time.Now(), s.Written().Total()
	proceed := func() bool {
		rows := s.Written().Total() - before
		if w.Rows > 0 && rows >= w.Rows {
			return false
		}
		if w.RowsPerSecond > 0 {
			due := began.Add(time.Duration(float64(rows) / float64(w.RowsPerSecond) * float64(time.Second)))
			select {
			case <-time.After(time.Until(due)):
			case <-stop.Done():
			}
		}
		return stop.Err() == nil
	}
	for range w.connections() {
		workers.Go(func() error { return worker(context.WithoutCancel(ctx), proceed) })
	}
	return errors.Join(workers.Wait(), s.SyncDirectory(context.WithoutCancel(ctx)))
}
