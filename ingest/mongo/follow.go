package mongo

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"wfarchive/ingest"
	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
	"wfarchive/schema"
)

// reportInterval is short of a tick, so that every wait of an idle change stream ends in a report.
const reportInterval = tick * 4 / 5

// Follow feeds every majority-committed change after a position to log.
func (s *Source) Follow(ctx context.Context, saved string, version uint64, log ingest.Log) error {
	from, err := s.checkedPosition(ctx, saved)
	if err != nil {
		return err
	}
	st, err := s.status(ctx)
	if err != nil {
		return err
	}
	f := &follower{
		translator: newTranslator(s, version, log),
		log:        log,
		position:   from,
		given:      from.After,
		awaited:    st,
		movedAt:    time.Now(),
	}
	f.latest.Store(st)

	pages := make(chan page)
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return s.fetch(running, from, pages) })
	group.Go(func() error { return f.pollStatus(running) })
	group.Go(func() error { return f.consume(running, pages) })
	switch err = group.Wait(); {
	case ctx.Err() != nil:
		return ctx.Err()
	case hasCode(err, codeTooLarge):
		return f.passOversized(ctx)
	}
	return err
}

// passOversized handles an event that the server cannot send, which takes a
// document near 16 MB under a huge _id. The server does not say where it is, so
// a repair copies everything and goes on from the end of the oplog.
func (f *follower) passOversized(ctx context.Context) error {
	head, err := f.source.Head(ctx)
	if err != nil {
		return err
	}
	f.endTransaction()
	problem := fault.UnreadableWrite.Haltf(fault.RepairCommand, "MongoDB cannot send a change that is larger than 16 MB")
	before := change{time: max(f.given, f.position.time())}
	if err := f.log.Unreadable("", f.take(&before, schema.CopyVersions), before.time.second(), problem); err != nil {
		return err
	}
	f.log.Reached(head, f.version, f.readThrough)
	return errors.New("passed over a change that is larger than 16 MB")
}

// follower finds the transaction boundaries in the change stream. The changes of one
// transaction, and of one batch of a larger write, share a cluster time.
type follower struct {
	*translator
	log      ingest.Log
	position position
	// token follows all that log has been given, and last is the time of the latest change.
	token bson.Raw
	last  clusterTime
	// given is the cluster time up to which log has every change.
	given clusterTime

	// latest is the newest status of the primary, and awaited an older one that
	// stays put until the stream passes it, so that a busy change stream passes some.
	latest  atomic.Pointer[status]
	awaited *status

	readThrough time.Time
	reportedAt  time.Time
	// movedAt is when the change stream last advanced, or had nothing to advance to.
	movedAt time.Time
}

// pollStatus lets readThrough advance while nothing is written, and notices a
// dead link while the change stream may still be scanning.
func (f *follower) pollStatus(ctx context.Context) error {
	for stage.Sleep(ctx, tick) {
		st, err := f.source.status(ctx)
		if err != nil {
			return err
		}
		f.latest.Store(st)
	}
	return ctx.Err()
}

func (f *follower) consume(ctx context.Context, pages <-chan page) error {
	for next := range pages {
		if err := f.takePage(ctx, next); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) takePage(ctx context.Context, next page) error {
	before := f.given
	for _, event := range next.events {
		c, err := parseChange(event)
		if err != nil {
			return err
		}
		if c.time <= f.position.After {
			// A change stream can only start at a time, not after it.
			continue
		}
		if c.time != f.last {
			f.boundary(c.time - 1)
		}
		if err := f.translate(ctx, &c); err != nil {
			return err
		}
		f.token, f.last = c.token, c.time
	}
	f.token = next.token
	scanned := tokenTime(next.token)
	if len(next.events) == 0 || scanned > f.last {
		f.boundary(scanned)
	}
	return f.checkStall(len(next.events) > 0 || f.given > before)
}

// boundary notes that log has every change up to a cluster time.
func (f *follower) boundary(given clusterTime) {
	f.endTransaction()
	f.given = max(f.given, given)
	if time.Since(f.reportedAt) < reportInterval {
		return
	}
	if tokenTime(f.token) > f.position.After {
		f.position.Token = f.token
	}
	if f.witness.time != 0 {
		f.position.WitnessTime, f.position.WitnessRef = f.witness.time, f.witness.in.rowRef(f.witness.id)
	}
	f.advanceReadThrough()
	f.log.Reached(f.position.String(), f.version, f.readThrough)
	f.reportedAt = time.Now()
}

func (f *follower) advanceReadThrough() {
	advance := func(to time.Time) {
		if to.After(f.readThrough) {
			f.readThrough = to
		}
	}
	latest := f.latest.Load()
	// A later change cannot have been committed in an earlier second.
	if second := f.given.second(); second.Before(latest.Clock) {
		advance(second)
	}
	for _, st := range []*status{f.awaited, latest} {
		if f.passed(st) && !st.sharded() {
			advance(st.Clock)
		}
	}
	if f.passed(f.awaited) {
		f.awaited = latest
	}
}

func (f *follower) passed(st *status) bool { return f.given >= clusterTimeOf(st.Applied) }

// checkStall ends a change stream that stays empty while the primary is ahead. A cursor
// outlives its server's term as primary, and that server may be cut off.
func (f *follower) checkStall(moved bool) error {
	if moved || f.passed(f.latest.Load()) {
		f.movedAt = time.Now()
	}
	if time.Since(f.movedAt) > 2*f.source.timeout {
		return errors.New("the change stream stands still behind MongoDB's primary: check that a majority of members is up and replicating")
	}
	return nil
}
