// Package store writes Wildfire's message tables, on MySQL or MongoDB.
package store

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Store is a Wildfire database. Each call is one autocommit statement. It is retried through
// restarts, elections and cut connections, and has taken effect once when it returns nil.
type Store interface {
	// Create makes the table unless it exists.
	Create(ctx context.Context, t Table) error
	// Insert adds rows, all of one table.
	Insert(ctx context.Context, rows ...Row) error
	// Upsert writes a body's content over any with the same mid. An old install adds a duplicate.
	Upsert(ctx context.Context, b *Body) error
	// Delete reports whether it removed anything. A missing table counts as empty.
	Delete(ctx context.Context, t Table, f Filter) (bool, error)
	// Truncate empties a table with TRUNCATE, or by dropping and recreating the collection.
	Truncate(ctx context.Context, t Table) error
	Close() error
}

// Options are the ways in which Wildfire databases differ.
type Options struct {
	// Zone is the IM server's time zone, which picks body tables and fills DATETIME columns.
	Zone *time.Location
	// OldInstall leaves the bodies' _mid index non-unique, as in MySQL databases from before 2023-12.
	OldInstall bool
	Mongo      MongoOptions
}

// MongoOptions cover what is not publicly known of the commercial edition's documents.
type MongoOptions struct {
	// BareBodies leaves the conversation, content type and _to out of bodies.
	BareBodies bool
	// Int64 stores small numbers as int64 rather than int32.
	Int64 bool
	// MidIndexes indexes the timeline collections by _mid.
	MidIndexes bool
	// DatedIDs dates a timeline row's _id by its _dt, as if it had been written then and not imported.
	DatedIDs bool
	// Replace rewrites a body with a replace rather than an update.
	Replace bool
	// TTL, if set, expires documents through an index on _dt.
	TTL time.Duration
}

// Open connects to a mysql:// or mongodb:// URL that names a database.
func Open(ctx context.Context, url string, opts Options) (Store, error) {
	switch {
	case strings.HasPrefix(url, "mysql://"):
		return openMySQL(ctx, url, opts)
	case IsMongo(url):
		return openMongo(ctx, url, opts.Mongo)
	}
	return nil, errors.New("the source URL must start with mysql:// or mongodb://")
}

// IsMongo reports whether a source URL names MongoDB.
func IsMongo(url string) bool { return strings.HasPrefix(url, "mongodb://") }

const (
	retryPause = 200 * time.Millisecond
	// longestOutage turns a server that never comes back into an error rather than a hang.
	longestOutage = 3 * time.Minute
)

// retry repeats write until it succeeds or is refused for good. With again set, an earlier
// attempt may have committed even though it reported an error.
func retry(ctx context.Context, transient func(error) bool, write func(again bool) error) error {
	err := write(false)
	if err == nil || !transient(err) {
		return err
	}
	// The pause lets a statement whose connection was cut finish on the server.
	time.Sleep(retryPause)
	_, err = backoff.Retry(ctx, func() (struct{}, error) {
		err := write(true)
		if err != nil && !transient(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(retryPause)), backoff.WithMaxElapsedTime(longestOutage))
	return err
}
