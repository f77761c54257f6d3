// Package stage runs a process's stages and named jobs, retries them, and tells
// other processes what is wrong with them.
package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"wfarchive/internal/fault"
)

const (
	// The wait after a failure doubles up to the job's interval, kept within these bounds.
	minRetryCap = 3 * time.Second
	maxRetryCap = 5 * time.Minute
)

// Job is background work that is done in passes. It must be safe to cut a pass
// short, and to repeat it.
type Job struct {
	// Name shows in health and in metrics, so it is unique and never changes.
	Name string
	// Every is the pause between passes. The first begins at once.
	Every time.Duration
	// Rest makes slow work pause at least this many times as long as it ran.
	Rest int
	// Stage is the one that it runs beside. The default is the sink.
	Stage fault.Part
	// Harm says what goes wrong while the job fails, as in "backups are not made".
	Harm string
	// Run makes one pass. A *fault.Halt gives the trouble its code and remedy, and makes it a failure.
	Run func(context.Context) error
}

// Run runs each job by itself until ctx ends. A job that fails or panics is
// tried again, disturbs no other work, and is on the board until a pass succeeds.
func Run(ctx context.Context, board *Board, jobs ...Job) {
	var running sync.WaitGroup
	for _, job := range jobs {
		running.Go(func() { job.repeat(ctx, board) })
	}
	running.Wait()
}

func (j Job) repeat(ctx context.Context, board *Board) {
	defer board.Forget(j.Name)
	log := zerolog.Ctx(ctx).With().Str("job", j.Name).Logger()
	retryCap := min(max(j.Every, minRetryCap), maxRetryCap)
	retry := firstRetry
	var logged time.Time
	for {
		began := time.Now()
		err := j.pass(ctx)
		if ctx.Err() != nil {
			return
		}
		ran := time.Since(began)
		board.Set(j.Name, j.trouble(err))

		pause := max(j.Every, time.Duration(j.Rest)*ran)
		if err == nil {
			if !logged.IsZero() {
				log.Info().Msg("the job works again")
			}
			retry, logged = firstRetry, time.Time{}
		} else {
			if time.Since(logged) > reminder {
				log.Warn().Err(err).Msg("the job failed and will be retried; meanwhile " + j.Harm)
				logged = time.Now()
			}
			// A pass that timed out must not earn a long rest.
			pause = max(retry, time.Duration(min(j.Rest, 1))*ran)
			retry = min(2*retry, retryCap)
		}
		if !Sleep(ctx, pause) {
			return
		}
	}
}

func (j Job) pass(ctx context.Context) (err error) {
	defer func() {
		if value := recover(); value != nil {
			// The value is left out, since it may hold a message's text.
			zerolog.Ctx(ctx).Error().Str("job", j.Name).Bytes("stack", debug.Stack()).Msg("the job panicked")
			err = fmt.Errorf("a panic of type %T", value)
		}
	}()
	return j.Run(ctx)
}

func (j Job) trouble(err error) *fault.Trouble {
	if err == nil {
		return nil
	}
	trouble := &fault.Trouble{
		Code: fault.JobFailing, Stage: cmp.Or(j.Stage, fault.Sink), Severity: fault.SeverityWarning,
		Remedy: "remove that cause; archiving goes on, and the job is retried by itself", Values: fault.Values{},
	}
	cause := err.Error()
	if halt, ok := errors.AsType[*fault.Halt](err); ok {
		trouble.Code = cmp.Or(halt.Code, trouble.Code)
		trouble.Severity = fault.SeverityFailure
		trouble.Remedy = fault.Public(halt.Remedy)
		maps.Copy(trouble.Values, halt.Values)
		cause = halt.Cause
	}
	trouble.Values["job"] = j.Name
	trouble.Values["error"] = fault.Public(cause)
	trouble.Message = fmt.Sprintf("the job %s is failing, so %s (%s)", j.Name, j.Harm, trouble.Values["error"])
	return trouble
}
