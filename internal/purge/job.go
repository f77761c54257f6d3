package purge

import (
	"context"
	"time"

	"github.com/rs/zerolog"

	"wfarchive/internal/archive"
	"wfarchive/internal/ledger"
	"wfarchive/internal/localtime"
	"wfarchive/internal/progress"
	"wfarchive/internal/stage"
)

// retryPause is long, because each attempt verifies all that is left to purge.
const retryPause = time.Hour

// Schedule purges once a day, at the first moment that is allowed.
type Schedule struct {
	Archive *archive.Archive
	// Open connects to the source, which the sink otherwise has no use for.
	Open func(context.Context, progress.Func) (*Purger, error)
	// KeptFrom returns the date before which messages go.
	KeptFrom func(now time.Time) time.Time
	Allowed  func(time.Time) bool

	// rest is when the next look is due, and failure what the last attempt ended with.
	rest    time.Time
	failure error
}

// Job is for the active sink.
func (s *Schedule) Job() stage.Job {
	return stage.Job{Name: "purge_source", Every: time.Minute, Harm: "the source keeps growing", Run: s.pass}
}

func (s *Schedule) pass(ctx context.Context) error {
	now := time.Now()
	if now.Before(s.rest) || !s.Allowed(now) {
		return s.failure
	}
	last, err := Last(ctx, s.Archive)
	if err != nil {
		return err
	}
	if next := last.next(s.KeptFrom); now.Before(next) {
		s.rest, s.failure = next, nil
		return nil
	}
	if isCopy, err := ledger.IsCopy(ctx, s.Archive); err != nil || isCopy {
		s.failure = nil
		return err
	}
	// A backfill can take days, and is no failure.
	partitions, err := s.Archive.Progress(ctx)
	if slowest := archive.Slowest(partitions); err != nil || slowest.CopyLeft > 0 || slowest.ReadThrough == 0 {
		return err
	}
	if err = s.purge(ctx, s.KeptFrom(now)); ctx.Err() != nil {
		return err
	}
	if s.failure = err; err != nil {
		s.rest = time.Now().Add(retryPause)
	}
	return err
}

// next returns when the schedule should look again after this purge, whoever ran it.
func (r Record) next(keptFrom func(time.Time) time.Time) time.Time {
	switch {
	case r.State == Running:
		return r.Updated.Add(maxSilence)
	case r.State == Done && !r.Before.Before(keptFrom(r.Began).Add(-24*time.Hour)):
		year, month, day := r.Began.Local().Date()
		return localtime.First(time.Date(year, month, day+1, 0, 0, 0, 0, time.UTC), time.Local)
	}
	return time.Time{}
}

func (s *Schedule) purge(ctx context.Context, before time.Time) error {
	log := zerolog.Ctx(ctx).With().Str("job", "purge_source").Logger()
	var logged time.Time
	purger, err := s.Open(ctx, func(event progress.Event) {
		if event.Note || time.Since(logged) > time.Minute {
			log.Info().Msg(event.Text)
			logged = time.Now()
		}
	})
	if err != nil {
		return err
	}
	plan, err := purger.Plan(ctx, before)
	if err != nil {
		return err
	}
	for _, warning := range plan.Warnings {
		log.Warn().Str("fix", warning.Fix).Msg(warning.Detail)
	}
	// source_keeps is the operator's word for any age.
	record, err := purger.Run(ctx, plan, true)
	if err == nil {
		log.Info().Time("before", before).Int64("rows", record.Rows).Int64("source_bytes", record.BytesAfter).Msg("purged the source")
	}
	return err
}
