package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"wfarchive/internal/stage"
	"wfarchive/schema"
)

const (
	// surveyInterval is how soon a new grant is noticed.
	surveyInterval = time.Minute
	surveyTimeout  = 10 * time.Second
	// A table whose changes can never be read is copied again and again. The pause after
	// each round keeps that to a small share of the source's time.
	copyRestFactor = 4
	longestRest    = 5 * time.Minute

	optionalChunkRows = 5000
	boundaryPoll      = 50 * time.Millisecond
)

// optionalCopier copies the followed tables whenever the log has missed something of them.
type optionalCopier struct {
	*Ingest
	source OptionalSource
	log    *optionalLog
}

func (c optionalCopier) run(ctx context.Context) error {
	for {
		began := time.Now()
		if err := c.log.survey(ctx, c.source); err != nil {
			return err
		}
		if err := c.copyAll(ctx); err != nil {
			return err
		}
		c.Stage.Board.Set(directoryJob(nil).Name, nil)
		stage.Sleep(ctx, min(copyRestFactor*time.Since(began), longestRest))
		select {
		case <-c.log.missed:
		case <-time.After(surveyInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// copyAll finishes a copy before it begins another of that table, however much is missed meanwhile.
func (c optionalCopier) copyAll(ctx context.Context) error {
	defer c.log.queue.Update(func(p *pending) { p.copyingOptional = false })
	for {
		jobs := c.log.dueCopies()
		if len(jobs) == 0 {
			return nil
		}
		resumed := slices.ContainsFunc(jobs, func(job *schema.Copy) bool { return job.Version != 0 })
		if err := c.Backfill.wait(ctx, time.Time{}); err != nil {
			return err
		}
		boundary, err := c.awaitPresent(ctx)
		if err != nil {
			return err
		}
		for _, job := range jobs {
			job.Version = cmp.Or(job.Version, boundary+copyVersionGap)
			if failure := c.copy(ctx, job); failure != nil {
				err = errors.Join(err, fmt.Errorf("copy %s: %w", job.Table, failure))
			}
		}
		// What was missed while ingest was away is not left to the next round.
		if err != nil || !resumed {
			return err
		}
	}
}

func (l *optionalLog) dueCopies() (jobs []*schema.Copy) {
	l.queue.Update(func(p *pending) {
		for _, t := range p.checkpoint.Followed {
			if t.Missed && t.Copy == nil {
				t.Missed, t.Copy = false, &schema.Copy{Table: t.Name, NextMid: schema.AllMids.From}
			}
			if t.Copy != nil {
				jobs = append(jobs, t.Copy.CloneVT())
			}
		}
	})
	return jobs
}

// awaitPresent returns the version of a boundary that comes after all that has been missed,
// and whose changes all show in the tables. A copy that began while the log was behind
// would put today's names before yesterday's.
func (c optionalCopier) awaitPresent(ctx context.Context) (version uint64, err error) {
	now, err := c.source.Now(ctx)
	if err != nil {
		return 0, err
	}
	for readThrough := int64(0); readThrough <= now.UnixMilli(); {
		if !stage.Sleep(ctx, boundaryPoll) {
			return 0, ctx.Err()
		}
		c.log.queue.Update(func(p *pending) {
			mark := cmp.Or(p.checkpoint.DirectoryMark, p.checkpoint.Mark)
			version, readThrough = mark.Version, mark.ReadThrough
		})
	}
	_, err = c.source.Head(ctx)
	return version, err
}

func (c optionalCopier) copy(ctx context.Context, job *schema.Copy) error {
	logger := zerolog.Ctx(ctx).With().Str("stage", c.Stage.Name).Str("table", job.Table).Logger()
	// A throttled chunk holds a second's worth at most.
	chunkRows := min(cmp.Or(c.Backfill.RowsPerSecond, optionalChunkRows), optionalChunkRows)
	for reported := time.Now(); ; {
		began, rowsBefore := time.Now(), job.RowsDone
		chunk, err := c.source.ReadOptional(ctx, job, chunkRows)
		if err != nil {
			return err
		}
		if since := c.Backfill.Since; !since.IsZero() {
			chunk.Bodies = slices.DeleteFunc(chunk.Bodies, func(b *schema.Body) bool { return b.Mid < schema.FirstMid(since) })
		}
		left := job.CloneVT()
		if job.NextMid == schema.AllMids.To {
			left = nil
			if err := c.endCopy(ctx, job, chunk); err != nil {
				return err
			}
		}
		// In one step, so that a checkpoint never claims rows that its batch does not hold.
		err = c.log.queue.Add(chunk.Footprint(), func(p *pending) {
			p.batch.Append(chunk)
			followed(p.checkpoint, job.Table).Copy = left
		})
		if err != nil {
			return err
		}
		if left == nil {
			logger.Info().Int64("rows", job.RowsDone).Msg("copied the table")
			return nil
		}
		if time.Since(reported) >= copyReportInterval {
			reported = time.Now()
			logger.Info().Int64("rows", job.RowsDone).Msg("copying the table")
		}
		if err := c.Backfill.wait(ctx, began.Add(c.Backfill.timeFor(int(job.RowsDone-rowsBefore)))); err != nil {
			return err
		}
	}
}

// endCopy lets the sink find the directory's rows that the copy has not met.
func (c optionalCopier) endCopy(ctx context.Context, job *schema.Copy, last *schema.Batch) error {
	kind, isDirectory := schema.DirectoryTables[job.Table]
	if !isDirectory {
		return nil
	}
	now, err := c.source.Now(ctx)
	last.CopyEnds = append(last.CopyEnds, &schema.CopyEnd{Kind: kind, Version: job.Version, At: now.UnixMilli(), Rows: uint64(job.RowsDone)})
	return err
}
