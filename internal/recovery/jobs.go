package recovery

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"wfarchive/internal/archive"
	"wfarchive/internal/progress"
	"wfarchive/internal/stage"
)

const (
	// wakeInterval asks no server anything until the place is to be looked at, which is every lookInterval.
	wakeInterval = 5 * time.Second
	lookInterval = time.Hour
	copyInterval = 5 * time.Second
	mendInterval = 5 * time.Second
	// Long work that failed rests this many times as long as it ran.
	restFactor = 10
)

// Jobs returns the active sink's jobs for one term.
func (k *Keeper) Jobs() []stage.Job {
	s := &scheduler{Keeper: k}
	jobs := []stage.Job{{Name: "back_up", Every: wakeInterval, Harm: "backups are not made or not rotated", Run: restingAfterFailure(s.step)}}
	if k.Place == nil {
		return jobs
	}
	return append(jobs,
		stage.Job{Name: "copy_to_backups", Every: copyInterval, Harm: "a restore would lack the latest decisions and audit entries", Run: (&copier{Keeper: k}).step},
		stage.Job{Name: "mend_damage", Every: mendInterval, Harm: "the rows of broken parts stay missing", Run: restingAfterFailure((&healer{Keeper: k, backups: s}).step)})
}

// restingAfterFailure repeats a failure's error for a while, in place of work that is dear to repeat.
func restingAfterFailure(work func(context.Context) error) func(context.Context) error {
	var failure error
	var until time.Time
	return func(ctx context.Context) error {
		if began := time.Now(); failure == nil || began.After(until) {
			failure = work(ctx)
			until = time.Now().Add(min(restFactor*time.Since(began), lookInterval))
		}
		return failure
	}
}

// logged puts the notes of a job's work in the log.
func logged(ctx context.Context) progress.Func {
	return func(event progress.Event) {
		if event.Note {
			zerolog.Ctx(ctx).Info().Str("step", event.Step).Msg(event.Text)
		}
	}
}

// scheduler takes the daily backups.
type scheduler struct {
	*Keeper
	noted bool
	// next is when to look at the place again, in Unix seconds.
	next atomic.Int64
}

func (s *scheduler) step(ctx context.Context) error {
	if !s.noted {
		if err := s.notePlace(ctx); err != nil {
			return err
		}
		s.noted = true
	}
	if s.Place == nil || time.Now().Unix() < s.next.Load() {
		return nil
	}
	positions, err := s.Archive.Progress(ctx)
	if err != nil || len(positions) == 0 {
		// Nothing is archived yet.
		return err
	}
	s.next.Store(time.Now().Add(lookInterval).Unix())
	_, err = s.upkeep(ctx, logged(ctx), func(ctx context.Context, t *turn) (bool, error) {
		now, err := s.Archive.Now(ctx)
		if err != nil {
			return false, err
		}
		damaged, err := s.damaged(ctx)
		return t.due(now, damaged, copying(positions)), err
	})
	if err != nil {
		s.next.Store(0)
	}
	return err
}

// due reports whether to take a backup. It is asked once in lookInterval.
func (t *turn) due(now time.Time, damaged, stillCopying bool) bool {
	last := t.newest(t.usable)
	return t.base(now) == nil || now.Sub(last.Began).Abs() > day-lookInterval/2 ||
		last.OfDamage && !damaged || copying(last.Progress) && !stillCopying
}

func copying(positions []archive.Progress) bool {
	return slices.ContainsFunc(positions, func(p archive.Progress) bool { return p.CopyLeft > 0 })
}
