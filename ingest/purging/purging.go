// Package purging is what MySQL and MongoDB share in removing released rows:
// the plan for a table, and the watch that spares what is written meanwhile.
package purging

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"wfarchive/ingest"
	"wfarchive/internal/stage"
)

// Source is a Wildfire database that can be purged.
type Source interface {
	ingest.Source
	// Survey plans the removal of the rows below a mid. It only reads.
	Survey(ctx context.Context, below int64) (*Survey, error)
	// CheckPurge halts unless the account may purge. It only reads.
	CheckPurge(ctx context.Context, replicas []string) error
	// BeginPurge clears away what an interrupted purge left, and starts job's watch.
	BeginPurge(ctx context.Context, job Job) (Session, error)
}

// Session is one purge. Whenever it is cut short, every row that is to stay is in its table.
type Session interface {
	// Purge removes a table's rows. They must have been verified since the session began.
	Purge(ctx context.Context, table Table) error
	// Finish gives back the disk that could not be had table by table.
	Finish(ctx context.Context) error
	// Lagging says which replica is more than MaxReplicaLag behind, or nothing.
	Lagging(ctx context.Context) (string, error)
	Close()
}

// MaxReplicaLag is the lag at which a purge pauses.
const MaxReplicaLag = 5 * time.Second

// Job is what a session works with.
type Job struct {
	Watch *Watch
	// Replicas are the addresses of those that the server cannot report on by itself.
	Replicas []string
	// Pace comes before each step. It blocks while the purge must wait, and an error ends it.
	Pace func(context.Context) error
	// Advanced is told how many of the table's rows are done.
	Advanced func(rows int64)
	// Waiting is told why nothing moves.
	Waiting func(reason string)
	// Shrunk is told of a table whose file has been made small.
	Shrunk func(table string)
}

// Method is how a table loses its rows.
type Method string

// The methods, from the cheapest.
const (
	// Empty truncates a table that holds nothing else.
	Empty Method = "empty"
	// Copy puts the other rows into a new table, which takes the place of the old.
	Copy Method = "copy"
	// Delete deletes the rows in short transactions.
	Delete Method = "delete"
)

// Table is the plan for one table or collection. Its bytes are the server's estimates.
type Table struct {
	Name string `json:"name"`
	// Rows go, and Kept stay. Kept is a guess if it is over CountedKept.
	Rows  int64 `json:"rows"`
	Kept  int64 `json:"kept"`
	Bytes int64 `json:"bytes"`
	// Unused is the part of Bytes that earlier deletes left empty.
	Unused int64  `json:"unusedBytes"`
	Method Method `json:"method"`
	// Shrink means that the file is made small. Otherwise new rows take the place of the old.
	Shrink bool `json:"shrink"`
	// Goal, if set, is the size that an earlier purge meant the file to have, and did not see reached.
	Goal int64 `json:"-"`
	// Logged is what the purge adds to the source's log, and Spare the disk that it borrows.
	Logged int64 `json:"loggedBytes"`
	Spare  int64 `json:"spareBytes"`
}

const (
	// A file is rewritten to gain at least this share of it. A nightly purge stays far below.
	shrinkDivisor = 4
	// Every large file has some megabytes in reserve, which a rewrite would not gain.
	usualUnused = 64 << 20
)

// CountedKept is how many of the rows that stay are worth counting: more cannot change the plan.
func (t Table) CountedKept() int64 { return t.Rows * shrinkDivisor }

// Freed is the bytes that the rows leave behind, with those already unused.
func (t Table) Freed() int64 {
	var unused int64
	if t.Unused > usualUnused {
		unused = t.Unused
	}
	freed := unused + int64(float64(t.Bytes-unused)*float64(t.Rows)/float64(max(t.Rows+t.Kept, 1)))
	if t.Goal > 0 {
		return max(freed, t.Bytes-t.Goal)
	}
	return freed
}

// WorthShrinking reports whether a quarter of the file is to be gained.
func (t Table) WorthShrinking() bool {
	return t.Rows > 0 && t.Rows*shrinkDivisor >= t.Rows+t.Kept || t.Unused > usualUnused && t.Freed()*shrinkDivisor >= t.Bytes
}

// Survey is every message table, with or without rows to remove.
type Survey struct {
	Tables []Table
	// Warnings name what makes the purge slower or less useful than it could be.
	Warnings []Warning
}

// Warning has a code for programs, and the rest in English.
type Warning struct {
	Code   string `json:"code"`
	Detail string `json:"detail"`
	Fix    string `json:"fix"`
}

// ReplicasWarning is the code of the warning that Job.Replicas ends.
const ReplicasWarning = "unknown_replicas"

// InOrder returns the tables that have something to gain. Those that need the least spare disk come first, and make room for the others.
func InOrder(tables []Table) []Table {
	tables = slices.DeleteFunc(slices.Clone(tables), func(t Table) bool { return t.Rows == 0 && !t.Shrink })
	slices.SortFunc(tables, func(a, b Table) int {
		return cmp.Or(cmp.Compare(a.Spare+a.Logged, b.Spare+b.Logged), cmp.Compare(a.Name, b.Name))
	})
	return tables
}

const (
	// A step is sized to take about this long, so that replicas and the log's readers never fall far behind.
	stepTime = 250 * time.Millisecond
	// Below minBatch, a slow server would spend its time on what each step costs anyway.
	minBatch, maxBatch = 1000, 20_000
	firstBatch         = 2000
)

// Batch is the number of rows for the next step. The zero value is ready.
type Batch struct{ rows int64 }

// Rows returns it.
func (b *Batch) Rows() int64 {
	if b.rows == 0 {
		b.rows = firstBatch
	}
	return b.rows
}

// Took learns from a step of some rows.
func (b *Batch) Took(rows int64, took time.Duration) {
	if rows < b.Rows()/2 && took < stepTime {
		return
	}
	fitting := float64(b.Rows()) * min(float64(stepTime)/float64(max(took, 1)), 2)
	b.rows = min(max(int64(fitting), minBatch), maxBatch)
}

// Halve follows a step that the server turned down.
func (b *Batch) Halve() { b.rows = max(b.Rows()/2, 1) }

// Busy is a step that gave way to other work, and changed nothing.
type Busy string

func (b Busy) Error() string { return string(b) }

const (
	firstPause, maxPause = 50 * time.Millisecond, 30 * time.Second
	// MaxWait is how long a purge waits for a replica, the archive or a lock before it stops.
	MaxWait = 2 * time.Hour
)

// Step runs a step at the job's pace, and again for as long as it is Busy.
func (j Job) Step(ctx context.Context, step func() error) error {
	var waited time.Duration
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		if err := j.Pace(ctx); err != nil {
			return err
		}
		err := step()
		busy, isBusy := errors.AsType[Busy](err)
		if waited += pause; !isBusy || waited > MaxWait {
			return err
		}
		j.Waiting(string(busy))
		if !stage.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}
