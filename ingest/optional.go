package ingest

import (
	"cmp"
	"context"
	"slices"
	"time"

	"wfarchive/internal/fault"
	"wfarchive/schema"
)

// An optional table is one that the archive can do without, such as the directory's.
// It is followed while the account may read it, and no trouble with it stops the
// messages: whatever the log cannot tell of it is made up for by a copy.

// OptionalSource is a database that may have optional tables.
type OptionalSource interface {
	Follower
	// OptionalTables describes every one that the archive knows.
	OptionalTables(ctx context.Context) ([]OptionalTable, error)
	// ReadOptional returns the next chunk of a copy, with the copy's version, and moves
	// the copy on. After the last chunk its NextMid is schema.AllMids.To.
	ReadOptional(ctx context.Context, job *schema.Copy, maxRows int) (*schema.Batch, error)
}

// OptionalTable says whether one can be read.
type OptionalTable struct {
	Name string
	// Holds says what the archive lacks without it, as in "the names of users".
	Holds string
	// Obstacle is nil if it can be read.
	Obstacle *fault.Halt
}

// OptionalLog is a Log that takes the changes of optional tables too.
//
// Their versions lie at least OptionalVersionGap above that of the boundary before
// them. The versions in between are for a copy that begins there, and for repairs.
type OptionalLog interface {
	Follows(table string) bool
	PutOptional(events *schema.Batch) error
	// Missed records that a table, or with "" any, has changed in a way that the log does not give.
	Missed(table string)
}

const (
	// OptionalVersionGap is explained at OptionalLog.
	OptionalVersionGap = 16
	// A copy's rows lie this far above its boundary, and the deletes that it finds one below them.
	copyVersionGap = 2
)

// optionalLog keeps the checkpoint's list of followed tables.
type optionalLog struct {
	*changeLog
	// missed wakes the copier.
	missed chan struct{}
}

func followed(checkpoint *schema.Checkpoint, table string) *schema.FollowedTable {
	if i := slices.IndexFunc(checkpoint.Followed, func(t *schema.FollowedTable) bool { return t.Name == table }); i >= 0 {
		return checkpoint.Followed[i]
	}
	return nil
}

func needsCopy(t *schema.FollowedTable) bool { return t.Missed || t.Copy != nil }

func markMissed(checkpoint *schema.Checkpoint, table string) {
	for _, t := range checkpoint.Followed {
		t.Missed = t.Missed || table == "" || table == t.Name
	}
}

func (l *optionalLog) Follows(table string) (follows bool) {
	l.queue.Update(func(p *pending) { follows = followed(p.checkpoint, table) != nil })
	return follows
}

func (l *optionalLog) PutOptional(events *schema.Batch) error {
	return l.queue.Add(events.Footprint(), func(p *pending) { p.batch.Append(events) })
}

func (l *optionalLog) Missed(table string) {
	l.queue.Update(func(p *pending) { markMissed(p.checkpoint, table) })
	select {
	case l.missed <- struct{}{}:
	default:
	}
}

// Unreadable misses every table if it is not known which was written.
func (l *optionalLog) Unreadable(table string, version uint64, at time.Time, problem *fault.Halt) error {
	err := l.changeLog.Unreadable(table, version, at, problem)
	if err == nil && table == "" {
		l.Missed("")
	}
	return err
}

// survey follows the tables that can be read now, and no others.
func (l *optionalLog) survey(ctx context.Context, source OptionalSource) error {
	tables, err := source.OptionalTables(ctx)
	if err != nil {
		return err
	}
	l.queue.Update(func(p *pending) {
		var readable []*schema.FollowedTable
		for _, table := range tables {
			if table.Obstacle == nil {
				readable = append(readable, cmp.Or(followed(p.checkpoint, table.Name), &schema.FollowedTable{Name: table.Name, Missed: true}))
			}
		}
		p.checkpoint.Followed, p.copyingOptional = readable, slices.ContainsFunc(readable, needsCopy)
	})
	return nil
}
