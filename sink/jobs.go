package sink

import (
	"context"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/pending"
	"wfarchive/internal/deletes"
	"wfarchive/internal/disk"
	"wfarchive/internal/stage"
	"wfarchive/schema"
	"wfarchive/sink/watch"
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
func Jobs(a *archive.Archive, words *watch.List) []stage.Job {
	rows := &pendingRows{archive: a, recent: pending.Watch(a)}
	return []stage.Job{
		{Name: "join_rows", Every: joinInterval, Harm: "rows and deletes that arrived apart from their message do not show", Run: rows.joinRecent},
		{Name: "join_urgent_deletes", Every: joinInterval, Harm: "people's deletes wait behind a purge", Run: rows.joinUrgent},
		{Name: "join_old_rows", Every: 2 * fileInterval, Rest: restFactor, Harm: "rows that arrived long before their message do not show", Run: rows.joinAll},
		{Name: "file_bodies", Every: fileInterval, Rest: restFactor, Harm: "bodies that arrived with no conversation are slower to read",
			Run: func(ctx context.Context) error {
				return pending.FileBodies(ctx, a, schema.FirstMid(time.Now().Add(-time.Hour)))
			}},
		deletes.WatchJob(a),
		deletes.ClearsJob(a, rows.awaitPass),
		removalJob(a),
		disk.SpaceJob(a),
		disk.DamageJob(a),
		watch.Job(a, words),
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

func newJobRunner(term context.Context, a *archive.Archive, words *watch.List, board *stage.Board) *jobRunner {
	return &jobRunner{term: term, run: func(ctx context.Context) { stage.Run(ctx, board, Jobs(a, words)...) }}
}

func (r *jobRunner) start() {
	if r.stop != nil {
		return
	}
	ctx, cancel := context.WithCancel(r.term)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		r.run(ctx)
	}()
	r.stop = func() {
		cancel()
		<-ended
	}
}

func (r *jobRunner) pause() {
	if r.stop != nil {
		r.stop()
		r.stop = nil
	}
}
