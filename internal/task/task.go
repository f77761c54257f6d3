// Package task runs the long work that an operator starts from afar. A task's record
// is in the archive, so that any node can follow or stop it.
package task

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
	"wfarchive/internal/progress"
)

const (
	// A running task saves its record this often, and one that has been silent for long was killed.
	saveInterval = time.Second
	maxSilence   = time.Minute
	maxNotes     = 20
)

// State is how a task stands.
type State string

// The states. A task is done when its work has ended, whatever that found.
const (
	Running     State = "running"
	Done        State = "done"
	Failed      State = "failed"
	Stopped     State = "stopped"
	Interrupted State = "interrupted"
)

// Task is one run. It has no State if its kind has never run.
type Task struct {
	ID      string          `json:"id"`
	Kind    string          `json:"kind"`
	State   State           `json:"state"`
	Actor   string          `json:"actor"`
	Request json.RawMessage `json:"request"`
	Began   time.Time       `json:"began"`
	Updated time.Time       `json:"updated"`
	// Step is the latest news while it runs, and Notes are the last lines to keep.
	Step  progress.Event   `json:"step,omitzero"`
	Notes []progress.Event `json:"notes,omitempty"`
	// Result is set if it is done, and Failure if it failed.
	Result  json.RawMessage `json:"result,omitempty"`
	Failure *Failure        `json:"failure,omitempty"`
}

// Failure has the code of a refusal or of a trouble, if its cause has one.
type Failure struct {
	Message string `json:"message"`
	Reason  string `json:"reason,omitempty"`
	Data    any    `json:"data,omitempty"`
}

func failureOf(err error) *Failure {
	failure := &Failure{Message: fault.Public(err.Error())}
	if refusal, ok := errors.AsType[*fault.Refusal](err); ok {
		failure.Reason, failure.Data = refusal.Code, refusal.Data
	} else if halt, ok := errors.AsType[*fault.Halt](err); ok {
		failure.Reason = string(halt.Code)
	}
	return failure
}

func (t *Task) hear(event progress.Event) {
	event.Text = fault.Public(event.Text)
	if event.Note {
		t.Notes = append(t.Notes[max(len(t.Notes)-maxNotes+1, 0):], event)
	} else {
		t.Step = event
	}
}

func recordKey(kind string) string { return "task_" + kind }
func stopKey(kind string) string   { return "stop_task_" + kind }

// Last reads the latest task of a kind.
func Last(ctx context.Context, a *archive.Archive, kind string) (Task, error) {
	last, err := archive.LoadState[Task](clickhouse.Polling(ctx), a, recordKey(kind))
	if last.State == Running && time.Since(last.Updated) > maxSilence {
		last.State, last.Step = Interrupted, progress.Event{}
	}
	return last, err
}

// Stop asks the running task of a kind to end, which it does within seconds.
func Stop(ctx context.Context, a *archive.Archive, kind string) (Task, error) {
	last, err := Last(ctx, a, kind)
	if err != nil {
		return last, err
	}
	if last.State != Running {
		return last, fault.Coded("task_not_running", nil, "no %s is running", kind)
	}
	return last, a.SaveState(ctx, stopKey(kind), last.ID)
}
