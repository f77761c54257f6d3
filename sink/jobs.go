package sink

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/pending"
	"wfarchive/internal/capacity"
	"wfarchive/internal/deletes"
	"wfarchive/internal/disk"
	"wfarchive/internal/stage"
	"wfarchive/schema"
)

const (
	// joinInterval keeps a MongoDB delete's way to readers under a second.
	joinInterval = 200 * time.Millisecond
	fileInterval = 5 * time.Second
	// Slow work rests this many times as long as it ran.
	restFactor = 10
)

// Jobs lists the work that needs more than one batch. The active sink runs it
// beside the loader, with a stream or without.
func Jobs(a *archive.Archive) []stage.Job {
	rows := &pendingRows{archive: a, recent: pending.Watch(a)}
	return []stage.Job{
		{Name: "join_rows", Every: joinInterval, Harm: "rows and deletes that arrived apart from their message do not show", Run: rows.joinRecent},
		{Name: "join_urgent_deletes", Every: joinInterval, Harm: "people's deletes wait behind a purge", Run: rows.joinUrgent},
		{Name: "join_old_rows", Every: 2 * fileInterval, Rest: restFactor, Harm: "rows that arrived long before their message do not show",
			Run: func(ctx context.Context) error { return pending.ResolveAll(ctx, a) }},
		{Name: "file_bodies", Every: fileInterval, Rest: restFactor, Harm: "bodies that arrived with no conversation are slower to read",
			Run: func(ctx context.Context) error {
				return pending.FileBodies(ctx, a, schema.FirstMid(time.Now().Add(-time.Hour)))
			}},
		deletes.WatchJob(a),
		deletes.ClearsJob(a, rows.awaitPass),
		removalJob(a),
		capacity.Job(a),
		disk.SpaceJob(a),
		disk.DamageJob(a),
	}
}

// jobRunner runs the jobs for one term as the active sink. They outlast the
// loader's failures, but must not touch an archive that is being restored or
// lacks part of its ledger, so their owner starts and pauses them.
type jobRunner struct {
	term context.Context
	run  func(context.Context)
	// stop is nil while the jobs are paused.
	stop func()
}

func newJobRunner(term context.Context, a *archive.Archive, board *stage.Board, more func() []stage.Job) *jobRunner {
	return &jobRunner{term: term, run: func(ctx context.Context) {
		jobs := Jobs(a)
		if more != nil {
			jobs = append(jobs, more()...)
		}
		stage.Run(ctx, board, jobs...)
	}}
}

func (r *jobRunner) start() {
	if r.stop != nil {
		return
	}
	ctx, cancel := context.WithCancel(r.term)
	var running sync.WaitGroup
	running.Go(func() { r.run(ctx) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
}

func (r *jobRunner) pause() {
	if r.stop != nil {
		r.stop()
		r.stop = nil
	}
}

const (
	// An event's counterpart nearly always comes within this time. The others
	// are looked for less often.
	usualWait = time.Minute
	forEver   = time.Duration(math.MaxInt64)
)

// pendingRows joins events that arrived apart from what names their conversation.
type pendingRows struct {
	archive *archive.Archive
	recent  *pending.Recent
	// joiningSince is nil between the passes of joinRecent.
	joiningSince atomic.Pointer[time.Time]

	// lastPass is when the last good pass of joinRecent began, or nil.
	lastPass atomic.Pointer[time.Time]
}

func (p *pendingRows) joinRecent(ctx context.Context) error {
	began := time.Now()
	age, last := forEver, p.lastPass.Load()
	if last != nil {
		age = began.Sub(*last) + usualWait
	}
	if last == nil || p.recent.StoredWithin(age) {
		p.joiningSince.Store(&began)
		defer p.joiningSince.Store(nil)
		if err := pending.Resolve(ctx, p.archive, age); err != nil {
			return err
		}
	}
	p.lastPass.Store(&began)
	return nil
}

// awaitPass returns once joinRecent has seen all that is stored by now.
func (p *pendingRows) awaitPass(ctx context.Context) error {
	asked := time.Now()
	for stage.Sleep(ctx, joinInterval/4) {
		if last := p.lastPass.Load(); last != nil && last.After(asked) {
			return nil
		}
	}
	return ctx.Err()
}

// joinUrgent steps in while a pass of joinRecent takes long.
func (p *pendingRows) joinUrgent(ctx context.Context) error {
	if since := p.joiningSince.Load(); since == nil || time.Since(*since) < joinInterval {
		return nil
	}
	return p.recent.ResolveUrgent(ctx)
}
