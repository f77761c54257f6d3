package ingest

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"wfarchive/internal/stage"
	"wfarchive/schema"
)

const (
	// copyPoll is how often the copier looks for work, and at the clock.
	copyPoll           = 250 * time.Millisecond
	copyReportInterval = 10 * time.Second
	// lastShare is what is said to be left of a copy whose end is not known.
	lastShare = 0.01
)

// Backfill says how existing history is copied.
type Backfill struct {
	// Off leaves out the copy at the first start.
	Off bool
	// Since leaves out messages sent earlier.
	Since time.Time
	// RowsPerSecond is 0 for no limit.
	RowsPerSecond int
	// Allowed, if set, says whether the source may be read at a time.
	Allowed func(time.Time) bool
	Workers int
}

var errCopyReplaced = errors.New("a later copy covers this one")

// copyHistory works off the checkpoint's copies while the log is followed. A
// copied row takes the version at which the copy was called for: the log holds
// every change since, so the row beats older events and loses to newer ones.
func (in *Ingest) copyHistory(ctx context.Context, log *changeLog) error {
	for ctx.Err() == nil {
		var job *schema.Copy
		log.queue.Update(func(p *pending) {
			if len(p.checkpoint.Copies) > 0 {
				job = p.checkpoint.Copies[0].CloneVT()
			}
		})
		if job == nil {
			stage.Sleep(ctx, copyPoll)
		} else if err := in.copy(ctx, log, job); err != nil && !errors.Is(err, errCopyReplaced) {
			return err
		}
	}
	return nil
}

func (in *Ingest) copy(ctx context.Context, log *changeLog, job *schema.Copy) error {
	if err := in.Backfill.wait(ctx, time.Time{}); err != nil {
		return err
	}
	// A throttled chunk holds about a second's worth.
	scan := Scan{Source: in.Source, Table: job.Table, Workers: in.Backfill.Workers, ChunkBytes: in.Backfill.RowsPerSecond * roughRowBytes}
	estimate, err := in.Source.EstimateRows(ctx, scan.tables())
	if err != nil {
		return err
	}
	scan.Rows = estimate - job.RowsDone
	mids := schema.MidRange{From: job.NextMid, To: schema.AllMids.To}
	if !in.Backfill.Since.IsZero() {
		mids.From = max(mids.From, schema.FirstMid(in.Backfill.Since))
	}
	logger := zerolog.Ctx(ctx).With().Str("stage", in.Stage.Name).Str("table", job.Table).Logger()
	began, rowsBefore := time.Now(), job.RowsDone
	reported, paced := began, began
	return scan.Run(ctx, mids, func(chunk Chunk) error {
		job.NextMid, job.RowsDone = chunk.Mids.To, job.RowsDone+int64(chunk.Rows())
		// The estimate is rough. Past it, what is left keeps shrinking but stays above 0.
		done := float64(job.RowsDone) / float64(max(estimate, 1))
		left := max(1-done, lastShare/max(done, 1))
		if err := log.putCopied(job, chunk, left); err != nil {
			return err
		}
		if job.NextMid == mids.To {
			logger.Info().Int64("rows", job.RowsDone).Msg("backfill done")
			return nil
		}
		if time.Since(reported) >= copyReportInterval {
			reported = time.Now()
			perRow := float64(time.Since(began)) / float64(max(job.RowsDone-rowsBefore, 1))
			logger.Info().Int64("rows", job.RowsDone).Int("percent", int(100*(1-left))).Time("reached", schema.MidTime(job.NextMid)).
				Stringer("time_left", time.Duration(perRow*left*float64(estimate)).Round(time.Second)).Msg("backfill")
		}
		if in.Backfill.RowsPerSecond > 0 {
			// Time spent outside the window earns no burst.
			if earliest := time.Now().Add(-time.Second); paced.Before(earliest) {
				paced = earliest
			}
			paced = paced.Add(in.Backfill.timeFor(chunk.Rows()))
		}
		return in.Backfill.wait(ctx, paced)
	})
}

// timeFor is how long some rows take at the allowed rate.
func (b Backfill) timeFor(rows int) time.Duration {
	if b.RowsPerSecond == 0 {
		return 0
	}
	return time.Duration(rows) * time.Second / time.Duration(b.RowsPerSecond)
}

// wait returns at the first allowed moment after a time.
func (b Backfill) wait(ctx context.Context, until time.Time) error {
	stage.Sleep(ctx, time.Until(until))
	if b.Allowed != nil && !b.Allowed(time.Now()) {
		zerolog.Ctx(ctx).Info().Msg("backfill waits for its window")
		for !b.Allowed(time.Now()) && stage.Sleep(ctx, copyPoll) {
			continue
		}
	}
	return ctx.Err()
}

// putCopied adds a chunk and the progress that it makes in one step, so that a
// checkpoint never claims rows that its batch does not hold.
func (l *changeLog) putCopied(job *schema.Copy, chunk Chunk, left float64) error {
	for _, body := range chunk.Bodies {
		body.Version += job.Version
	}
	for _, row := range chunk.Deliveries {
		row.Version = job.Version
	}
	outcome := errCopyReplaced
	err := l.queue.Add(chunk.Footprint(), func(p *pending) {
		copies := p.checkpoint.Copies
		if len(copies) == 0 || copies[0].Table != job.Table || copies[0].Version != job.Version {
			return
		}
		outcome = nil
		p.batch.Append(chunk.Batch)
		copies[0], p.checkpoint.Mark.CopyLeft = job.CloneVT(), left
		if job.NextMid == schema.AllMids.To {
			p.checkpoint.Copies = copies[1:]
			p.checkpoint.Mark.CopyLeft = float64(min(len(p.checkpoint.Copies), 1))
		}
	})
	return cmp.Or(err, outcome)
}
