package task

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
	"wfarchive/internal/progress"
	"wfarchive/internal/stage"
)

const saveTimeout = 10 * time.Second

var errStopped = errors.New("stopped by an operator")

// Work returns a result that encodes as JSON. That outlasts any erasure, so it names nobody.
type Work func(context.Context, progress.Func) (result any, err error)

// Runner runs one node's tasks.
type Runner struct {
	Archive *archive.Archive
	running sync.WaitGroup
}

// Wait returns when every task has ended, and has said so in its record.
func (r *Runner) Wait() { r.running.Wait() }

// Start returns once the task is running, which it does until it ends or ctx does.
// It refuses while any node runs one of the same kind.
func (r *Runner) Start(ctx context.Context, kind, actor string, request any, work Work) (Task, error) {
	encoded, err := json.Marshal(request)
	if err != nil {
		return Task{}, err
	}
	first := Task{ID: rand.Text(), Kind: kind, State: Running, Actor: actor, Request: encoded, Began: time.Now().UTC()}
	first.Updated = first.Began
	ctx, end := context.WithCancelCause(ctx)
	tooLate := time.AfterFunc(saveTimeout, func() { end(context.DeadlineExceeded) })
	// The lock outlasts its task by a moment, which is worth waiting for.
	refuseIfRunning := func() {
		if other, err := Last(ctx, r.Archive, kind); err == nil && other.State == Running {
			end(fault.Coded("task_running", map[string]string{"actor": other.Actor}, "%s has started a %s, which is still running", other.Actor, kind))
		}
	}
	started := make(chan error, 2)
	r.running.Go(func() {
		err := r.Archive.Exclusively(ctx, recordKey(kind), refuseIfRunning, func(ctx context.Context) error {
			tooLate.Stop()
			own := &run{archive: r.Archive, task: first}
			if err := own.save(ctx); err != nil {
				return err
			}
			started <- nil
			own.follow(ctx, work)
			return nil
		})
		end(err)
		started <- context.Cause(ctx)
	})
	return first, <-started
}

// run keeps the record of a running task.
type run struct {
	archive *archive.Archive
	mu      sync.Mutex
	task    Task
}

func (r *run) report(event progress.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.task.hear(event)
}

func (r *run) save(ctx context.Context) error {
	r.mu.Lock()
	r.task.Updated = time.Now().UTC()
	saved := r.task
	r.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	return r.archive.SaveState(ctx, recordKey(saved.Kind), saved)
}

func (r *run) follow(ctx context.Context, work Work) {
	ctx, end := context.WithCancelCause(ctx)
	var saving sync.WaitGroup
	saving.Go(func() {
		// Errors are left to the work, which finds an archive that does not answer.
		for stage.Sleep(ctx, saveInterval) {
			_ = r.save(ctx)
			if id, _ := archive.LoadState[string](clickhouse.Polling(ctx), r.archive, stopKey(r.task.Kind)); id == r.task.ID {
				end(errStopped)
			}
		}
	})
	result, err := r.attempt(ctx, work)
	cutShort := context.Cause(ctx)
	end(nil)
	saving.Wait()

	r.task.Step = progress.Event{}
	switch {
	case err == nil:
		r.task.State, r.task.Result = Done, result
	case errors.Is(cutShort, errStopped):
		r.task.State = Stopped
	case cutShort != nil:
		r.task.State = Interrupted
	default:
		r.task.State, r.task.Failure = Failed, failureOf(err)
	}
	zerolog.Ctx(ctx).Info().Str("task", r.task.Kind).Str("state", string(r.task.State)).AnErr("unsaved", r.save(ctx)).Msg("a task ended")
}

// attempt keeps a fault in the work from ending the process, which may be the one that archives.
func (r *run) attempt(ctx context.Context, work Work) (encoded json.RawMessage, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	result, err := work(ctx, r.report)
	if err != nil {
		return nil, err
	}
	return json.Marshal(result)
}
