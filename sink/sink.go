// Package sink writes events to ClickHouse, and only then records its position.
package sink

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/fault"
	"wfarchive/internal/ledger"
	"wfarchive/internal/stage"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

const (
	// progressInterval is how often the position is saved. Whatever was stored
	// since is stored again after a crash, to no effect.
	progressInterval = time.Second
	// watchInterval is how often the stream's shape and ledger are looked at.
	watchInterval = 5 * time.Second
)

var (
	errArchiveReplaced = errors.New("the ClickHouse database was made anew")
	errStreamChanged   = errors.New("the stream's id or partitions changed")
)

// Sink keeps one archive up to date with one stream.
type Sink struct {
	Archive *archive.Archive
	Stream  stream.Reader
	Stage   *stage.Stage
	// Board hears how the jobs fare.
	Board *stage.Board
	// MoreJobs, if set, gives the jobs that need settings, anew for each term.
	MoreJobs func() []stage.Job
	// Recognise, if set, must also pass a site that is new to the archive.
	Recognise func(context.Context, *schema.Mark) error
}

// Run works, or stands by, until ctx ends. It finishes the batch in hand.
func (s *Sink) Run(ctx context.Context) {
	defer s.Stage.Set(ctx, stage.Stopped)
	s.Stage.Supervise(ctx, func(ctx context.Context) error {
		id, err := s.prepareArchive(ctx)
		if err != nil {
			return err
		}
		return s.Stream.LeadSink(ctx, id, s.Stage.StandBy(ctx), func(ctx context.Context, lead stream.Lead) error {
			term, resign := context.WithCancelCause(ctx)
			defer resign(nil)
			jobs := newJobRunner(term, s.Archive, s.Board, s.MoreJobs)
			defer jobs.pause()
			s.Stage.Supervise(term, func(ctx context.Context) error {
				current, err := s.prepareArchive(ctx)
				if err != nil {
					jobs.pause()
					return err
				}
				if current != id {
					// Another archive has another group.
					resign(errArchiveReplaced)
					return nil
				}
				return s.session(ctx, lead, jobs)
			})
			return context.Cause(term)
		})
	})
}

func (s *Sink) prepareArchive(ctx context.Context) (id string, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := migrate.Run(ctx, s.Archive); err != nil {
		return "", err
	}
	return s.Archive.ID(ctx)
}

// session reads from the position in archive_progress until anything fails.
// Starting over from there is the only way that errors are retried.
func (s *Sink) session(ctx context.Context, lead stream.Lead, jobs *jobRunner) error {
	bounds, err := lead.Bounds(ctx)
	if err != nil {
		return err
	}
	sites, err := openSiteGate(ctx, s.Archive, s.Stream, s.Recognise)
	if err != nil {
		return err
	}
	// Erasures and holds reach a restored archive even while its sink is halted.
	if err := ledger.Sync(ctx, s.Archive, s.Stream); err != nil {
		return err
	}
	jobs.start()
	offsets, err := loadOffsets(ctx, s.Archive, bounds)
	if err != nil {
		return err
	}

	from := offsets.positions()
	var savedAt time.Time
	loader := loader{archive: s.Archive, streamID: bounds.ID, sites: sites, stored: func(ctx context.Context, done *load, last bool) error {
		if done.records > 0 {
			s.Stage.Passed(done.rows)
		}
		offsets.advance(done)
		if !last && (s.Stage.Status().Halt == nil || gotPast(from, offsets.positions(), bounds.End)) {
			s.Stage.Set(ctx, stage.Active)
		}
		if !offsets.moved || !last && time.Since(savedAt) < progressInterval {
			return nil
		}
		savedAt = time.Now()
		if err := offsets.save(ctx, s.Archive); err != nil {
			return err
		}
		s.Stage.ReadThrough.Store(archive.Slowest(offsets.partitions).ReadThrough)
		// The group's offsets are for monitoring: archive_progress is the truth.
		if err := lead.Commit(ctx, offsets.positions()); err != nil {
			zerolog.Ctx(ctx).Debug().Err(err).Msg("offsets not committed")
		}
		return nil
	}}
	tasks, taskCtx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return s.watchStream(taskCtx, lead, bounds) })
	tasks.Go(func() error {
		return loader.run(taskCtx, func(ctx context.Context, take func(stream.Record) error) error {
			return lead.Consume(ctx, from, take)
		})
	})
	err = tasks.Wait()
	if cut, ok := errors.AsType[*stream.Truncation](err); ok {
		// Noticing what the broker lost is ingest's part; ours is to skip nothing.
		offsets.rewind(cut.Partition, cut.Offset)
		return errors.Join(err, offsets.save(ctx, s.Archive))
	}
	return err
}

// gotPast reports whether a session has got past whatever halted the one before.
// Other partitions advance beside a record that cannot be read, so each that had
// records waiting must have moved, and at least one.
func gotPast(from, now []stream.Position, end []int64) bool {
	anyMoved := false
	for i := range from {
		moved := now[i].Offset > from[i].Offset
		if !moved && from[i].Offset < end[i] {
			return false
		}
		anyMoved = anyMoved || moved
	}
	return anyMoved
}

func (s *Sink) watchStream(ctx context.Context, lead stream.Lead, known stream.Bounds) error {
	defer s.Board.Forget(ledgerJob)
	for stage.Sleep(ctx, watchInterval) {
		bounds, err := lead.Bounds(ctx)
		if err != nil {
			return err
		}
		if bounds.ID != known.ID || len(bounds.End) != len(known.End) {
			return errStreamChanged
		}
		if err := s.refreshLedger(ctx); err != nil {
			return err
		}
	}
	return nil
}

// ledgerJob names the copying of decisions in health.
const ledgerJob = "ledger"

// refreshLedger is ledger.Sync for a running sink, which tells health of decisions that the stream lacks.
func (s *Sink) refreshLedger(ctx context.Context) error {
	difference, err := ledger.Compare(ctx, s.Archive, s.Stream)
	uncopied := 0
	if err == nil && len(difference.OnlyArchived)+len(difference.OnlyStreamed) > 0 {
		uncopied, err = ledger.Exchange(ctx, s.Archive, s.Stream, difference)
	}
	if err == nil {
		s.Board.Set(ledgerJob, uncopiedTrouble(uncopied))
	}
	return err
}

func uncopiedTrouble(count int) *fault.Trouble {
	if count == 0 {
		return nil
	}
	return &fault.Trouble{
		Code: fault.DecisionsNotCopied, Stage: fault.Sink, Severity: fault.SeverityWarning,
		Message: "this archive is a copy, so the stream lacks " + strconv.Itoa(count) + " of its decisions, which a rebuild would lose",
		Remedy:  "if it is the real archive now, run `wfarchive promote`",
		Values:  fault.Values{"job": ledgerJob, "count": strconv.Itoa(count)},
	}
}
