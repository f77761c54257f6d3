// Package ingest turns a source's changes and history into events, and saves
// its position only after the stream has acknowledged them.
package ingest

import (
	"context"
	"errors"
	"time"

	"wfarchive/internal/fault"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// Source is a Wildfire database, which is only ever read. Its methods are safe
// for concurrent use. They return a *fault.Halt for what needs an operator and
// any other error for an outage; the caller does all retrying. Events are
// normalized, and the same row gives the same event from Follow and from Read, but for its EditedAt.
// Only wiring takes a whole Source. Duplicating is an optional part.
type Source interface {
	Reader
	// LogRetention returns how long the source keeps its log; 0 means for ever.
	LogRetention(ctx context.Context) (time.Duration, error)
	// Diagnose checks grants and settings.
	Diagnose(ctx context.Context) []fault.Finding
	// PurgeScript returns what an operator runs to remove all rows below a mid.
	PurgeScript(ctx context.Context, below int64) (string, error)
	Close() error
}

// Reader is what ingest needs of a source.
type Reader interface {
	Follower
	Copier
}

// Follower reads a source's log.
type Follower interface {
	// Now reads the source's clock.
	Now(ctx context.Context) (time.Time, error)
	// Locate returns a Site with only its Database and Server.
	Locate(ctx context.Context) (*schema.Site, error)
	// Head returns the end of the log. Every change before it is visible to Read.
	Head(ctx context.Context) (position string, err error)
	// Resume checks the source's settings and that its log goes on from position.
	Resume(ctx context.Context, position string) (Resumption, error)
	// Follow feeds every change after position to log, until ctx ends or it fails.
	// Versions rise from the one given, at least 16 apart, and a change gets the
	// same version whichever saved position the reading started from.
	Follow(ctx context.Context, position string, version uint64, log Log) error
}

// Copier reads a source's tables.
type Copier interface {
	// NextMid returns the lowest mid in mids that any of the tables holds.
	// No tables means all of them, here and in Read.
	NextMid(ctx context.Context, tables []string, mids schema.MidRange) (mid int64, found bool, err error)
	// Read returns the rows in a range, or ErrTooLarge as soon as their Footprint
	// passes maxBytes. Each body's Version is its schema.SavedVersion. A row that
	// is written during the call may be left out.
	Read(ctx context.Context, tables []string, mids schema.MidRange, maxBytes int) (*schema.Batch, error)
	// EstimateRows guesses cheaply how many rows the tables hold, for progress.
	EstimateRows(ctx context.Context, tables []string) (int64, error)
}

// Tables names every table of some kinds that Wildfire may create.
func Tables(kinds ...wildfire.TableKind) (tables []string) {
	for _, kind := range kinds {
		for shard := range kind.Shards() {
			tables = append(tables, kind.Table(shard))
		}
	}
	return tables
}

// ErrTooLarge asks the caller of Read for a narrower range.
var ErrTooLarge = errors.New("the range holds too many rows")

// Resumption says how reading can go on from a saved position.
type Resumption struct {
	Position string
	// Moved means that another server now holds the log, unbroken.
	Moved bool
	// Unproven means that nothing shows this log to be the one that was read.
	Unproven bool
	// Gap, if set, says which changes are gone. Position is then the earliest
	// point from which the log can be read.
	Gap string
}

// Log takes a source's changes in log order, from one goroutine. It owns the
// events it is given. Its methods block while the stream is behind.
type Log interface {
	Changes
	// Reached names a transaction boundary from which Follow can resume with
	// version. All commits before readThrough, by the source's clock, have been
	// given. Call it about every 100 ms, when idle too.
	Reached(position string, version uint64, readThrough time.Time)
}

// Changes is the part of a Log that knows nothing of positions.
type Changes interface {
	// PutBody records an inserted or updated body.
	PutBody(body *schema.Body) error
	// PutDelivery records an inserted or updated timeline row.
	PutDelivery(row *schema.Delivery) error
	// DeleteBody records a delete. body is the row's image, or holds only Mid and Version.
	DeleteBody(body *schema.Body, deletion Deletion) error
	// DeleteDelivery records a delete. row is the row's image, or holds only RowRef and Version.
	DeleteDelivery(row *schema.Delivery, deletion Deletion) error
	// EndTransaction follows the last change of every transaction that deleted rows.
	EndTransaction()

	// Emptied records that a table lost its rows at once: truncated, dropped or renamed away.
	Emptied(table string, version uint64, at time.Time)
	// Trimmed records that a table lost its rows below a mid at once, and kept the others as they were.
	Trimmed(table string, version uint64, at time.Time, below int64)
	// Filled records that a table may have gained rows that the log does not
	// show, as by a rename. The table is copied, which takes the
	// schema.CopyVersions from version up.
	Filled(table string, version uint64)
	// Unreadable reports a write to a table (empty if unknown) that cannot be
	// interpreted. An error ends Follow. Without one, a repair has allowed the
	// write, and it counts as Filled.
	Unreadable(table string, version uint64, at time.Time, problem *fault.Halt) error
}

// Deletion is the log's account of one deleted row.
type Deletion struct {
	Table string
	// At is when the delete was committed.
	At time.Time
	// Age has no Mid if that is unknown.
	Age *schema.Age
	// KeptFrom is where the source's own retention began at the time, or zero if it has none.
	KeptFrom time.Time
}
