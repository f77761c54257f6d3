package ingest

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"wfarchive/internal/batching"
	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

const (
	// batchBytes bounds the batch being filled; one more is being published.
	batchBytes = 8 << 20
	// publishInterval lets the rows of one message travel together.
	publishInterval = 25 * time.Millisecond
	// checkpointInterval is also how often watermarks are sent.
	checkpointInterval = time.Second
)

// Ingest moves one source's rows to one stream.
type Ingest struct {
	Source   Reader
	Stream   stream.Writer
	Backfill Backfill
	Stage    *stage.Stage
	// Directory, if set, opens the database that has the optional tables in place of the source.
	Directory func(context.Context) (OptionalSource, error)
	// KeptFrom, if set, gives the date before which the source purges its rows at some time, or zero.
	KeptFrom func(time.Time) time.Time
	// Archived, if set, returns the last watermark that the archive holds in full,
	// and the id of the stream that it came by.
	Archived func(context.Context) (mark *schema.Mark, streamID string, err error)
	// CheckSite, if set, halts if the archive is another site's.
	CheckSite func(context.Context, *schema.Site) error

	// resumedAt is the version of the checkpoint last taken up in this term as leader, or 0.
	resumedAt uint64
}

// Run works, or stands by, until ctx ends. It finishes the batch in hand.
func (in *Ingest) Run(ctx context.Context) {
	defer in.Stage.Set(ctx, stage.Stopped)
	in.Stage.Supervise(ctx, func(ctx context.Context) error {
		if err := in.refuseOtherSite(ctx); err != nil {
			return err
		}
		return in.Stream.LeadIngest(ctx, in.Stage.StandBy(ctx), in.lead)
	})
}

// lead runs sessions, but gives up the lead of a stream that is another site's.
func (in *Ingest) lead(ctx context.Context) (otherSite error) {
	term, resign := context.WithCancel(ctx)
	defer resign()
	in.resumedAt = 0
	in.Stage.Supervise(term, func(ctx context.Context) error {
		err := in.session(ctx)
		if fault.IsOtherSite(err) {
			otherSite = err
			resign()
		}
		return err
	})
	return otherSite
}

// session reads from the saved checkpoint until anything fails. Starting over
// from there is the only way that errors are retried.
func (in *Ingest) session(ctx context.Context) error {
	saved, err := in.resume(ctx)
	if err != nil {
		return err
	}
	in.resumedAt = saved.Mark.Version
	// A sink learns whose events these are before it gets any.
	if err := in.Stream.Publish(ctx, &schema.Batch{Mark: saved.Mark}); err != nil {
		return err
	}
	log := newChangeLog(saved, in.KeptFrom)
	readers, reading := errgroup.WithContext(ctx)
	reading, stopReading := context.WithCancel(reading)
	defer stopReading()
	position, version := saved.Mark.Position, saved.Mark.Version
	changes, jobs := in.planOptional(ctx, log)
	readers.Go(func() error { return in.Source.Follow(reading, position, version, changes) })
	readers.Go(func() error {
		stage.Run(reading, in.Stage.Board, jobs...)
		return nil
	})
	readers.Go(func() error { return in.copyHistory(reading, log) })
	wrote := make(chan struct{}, 1)
	readers.Go(func() error { return in.keepSampling(reading, log, saved.Mark.Site, wrote) })

	out := publisher{Ingest: in, log: log, saved: saved, wrote: wrote}
	writing, stopWriting := stage.Lingering(ctx)
	defer stopWriting()
	publishErr := out.run(reading, writing)
	stopReading()
	log.queue.Close()
	readErr := readers.Wait()
	if publishErr != nil {
		return publishErr
	}
	// What was read before the stop is good, and keeping it spares reading it again.
	if halt, ok := errors.AsType[*fault.Halt](readErr); ok {
		log.queue.Update(func(p *pending) { p.checkpoint.SetHalt(halt) })
	}
	if ctx.Err() != nil || errors.Is(readErr, batching.ErrClosed) {
		readErr = nil
	}
	return errors.Join(readErr, out.flush(writing, true))
}
