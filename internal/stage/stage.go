package stage

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/rs/zerolog"

	"wfarchive/internal/fault"
)

// State is what a stage is doing.
type State string

// The states of a stage.
const (
	Standby  State = "standby"  // waits for its turn
	Active   State = "active"   // does the work
	Retrying State = "retrying" // waits for a server
	Halted   State = "halted"   // waits for an operator
	Stopped  State = "stopped"
)

const (
	firstRetry = 100 * time.Millisecond
	maxRetry   = 3 * time.Second
	// An unchanged error is logged again this often.
	reminder = time.Minute
)

// Stage is the live state of ingest or the sink, for health and metrics.
type Stage struct {
	Name string
	// Rows counts the rows passed on since the process started.
	Rows atomic.Int64
	// Batches counts the writes that carried them.
	Batches atomic.Int64
	// Failures counts the errors that were retried or halted the stage.
	Failures atomic.Int64
	// ReadThrough is the source time, in Unix milliseconds, up to which the
	// stage has passed everything on.
	ReadThrough atomic.Int64

	// Board, if set, hears of each halt and outage, and of its end.
	Board *Board

	mu     sync.Mutex
	status Status
}

// New returns a stage on standby.
func New(name string) *Stage { return &Stage{Name: name, status: Status{State: Standby}} }

// Status is a stage's state at one moment.
type Status struct {
	State State
	// Reason is empty while all is well.
	Reason string
	// Halt is set if the state is Halted.
	Halt *fault.Trouble
}

// Status returns the state with all that is known of its cause.
func (s *Stage) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status
}

// Set reports a state that needs no reason. Active ends a halt, so report it
// only on real progress.
func (s *Stage) Set(ctx context.Context, state State) {
	if s.set(state, "", nil) {
		zerolog.Ctx(ctx).Info().Str("stage", s.Name).Msg(string(state))
	}
}

// StandBy returns the callback for a stage that is in touch with its stream
// and waits for its turn.
func (s *Stage) StandBy(ctx context.Context) func() {
	return func() { s.Set(ctx, Standby) }
}

// Passed counts one write.
func (s *Stage) Passed(rows int) {
	s.Rows.Add(int64(rows))
	s.Batches.Add(1)
}

func (s *Stage) set(state State, reason string, halt *fault.Trouble) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// An outage does not show that the cause of a halt is gone.
	if s.status.State == state && s.status.Reason == reason || s.status.State == Halted && state == Retrying {
		return false
	}
	s.status = Status{state, reason, halt}
	switch state {
	case Active, Halted:
		s.Board.Set(s.Name, halt)
		s.Board.Set(OutageOf(s.Name), nil)
	case Retrying:
		s.Board.Forget(s.Name)
		s.Board.Set(OutageOf(s.Name), &fault.Trouble{Code: fault.StageRetrying, Message: fault.Public(reason)})
	default:
		s.Board.Forget(s.Name)
		s.Board.Forget(OutageOf(s.Name))
	}
	return true
}

// OutageOf is the name under which a stage posts what it waits for. It is apart
// from the stage's own, so that a standby's outage never replaces a halt.
func OutageOf(stage string) string { return stage + "_outage" }

// Supervise runs work again after each failure until ctx ends. A halted stage
// is tried again too, so that it goes on by itself once the remedy is applied.
func (s *Stage) Supervise(ctx context.Context, work func(context.Context) error) {
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.MaxInterval = firstRetry, maxRetry
	var logged time.Time
	for ctx.Err() == nil {
		began := time.Now()
		err := work(ctx)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > 2*maxRetry {
			delays.Reset()
		}
		if err != nil {
			s.Failures.Add(1)
			state, level := Retrying, zerolog.WarnLevel
			halt := fault.HaltTrouble(fault.Part(s.Name), err)
			if halt != nil {
				state, level = Halted, zerolog.ErrorLevel
			}
			if s.set(state, err.Error(), halt) || time.Since(logged) > reminder {
				logged = time.Now()
				zerolog.Ctx(ctx).WithLevel(level).Str("stage", s.Name).Err(err).Msg(string(state))
			}
		}
		Sleep(ctx, delays.NextBackOff())
	}
}

// Sleep waits, and reports whether ctx is still live.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}

// StopGrace is how long a batch in flight may take after SIGTERM.
const StopGrace = 25 * time.Second

// Lingering returns a context that outlives ctx by StopGrace, for finishing a batch.
func Lingering(ctx context.Context) (context.Context, context.CancelFunc) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(StopGrace, cancel) })
	return lingering, func() {
		stop()
		cancel()
	}
}
