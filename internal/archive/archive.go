// Package archive has the ClickHouse tables, and the gate that every write passes.
// Its subpackages have the work on whole tables: migrate, pending, removal and backup.
package archive

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"wfarchive/internal/archive/receipt"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// Archive is one ClickHouse database, on a server or a cluster. It is safe for concurrent use.
type Archive struct {
	*clickhouse.Client

	// Receipts has a receipt written for every insert into a sealed table.
	Receipts *receipt.Book
	// Recorded, if set before the first use, is given the decisions that Record has stored.
	Recorded func(...*schema.Decision) error
	// Activity lets a job tell, with no query, whether this process has given it work.
	Activity struct{ BodyWrites, RemovalPasses atomic.Uint64 }

	pendingWatcher atomic.Pointer[func([]*schema.Delivery)]
	room           room
	namings        namings

	// What the ledger and the verdicts last held. Each is checked against its tables before use.
	rules    atomic.Pointer[gateRules]
	decided  atomic.Pointer[decided]
	judged   atomic.Pointer[judged]
	combined atomic.Pointer[combined]
}

// Connect prepares a connection pool, and neither dials nor changes anything.
func Connect(rawURL string) (*Archive, error) {
	client, err := clickhouse.Connect(rawURL)
	if err != nil {
		return nil, err
	}
	return &Archive{Client: client, Receipts: receipt.NewBook(client)}, nil
}

// Witness makes an Archive clickhouse.Witnessed.
func (a *Archive) Witness() clickhouse.Witness { return a.Receipts.NewWitness() }

// ID identifies this archive among those that share Kafka or Redis. It is made
// with the tables, so a database restored from a backup or made anew is another archive.
func (a *Archive) ID(ctx context.Context) (string, error) {
	query := "SELECT toString(uuid) FROM system.tables WHERE database = currentDatabase() AND name = 'archive_progress'"
	if a.Cluster != "" {
		query = "SELECT id FROM cluster_layout"
	}
	id, err := clickhouse.One[string](clickhouse.Polling(ctx), a, query)
	if err != nil {
		return "", fmt.Errorf("read the id of archive %s: %w", a, err)
	}
	return id, nil
}

// Now returns ClickHouse's time.
func (a *Archive) Now(ctx context.Context) (now time.Time, err error) {
	if err := a.QueryRow(ctx, "SELECT now64(3)").Scan(&now); err != nil {
		return now, fmt.Errorf("read ClickHouse's clock: %w", err)
	}
	return now, nil
}

// EarlierNow returns the earlier of this node's time and ClickHouse's, so that
// one clock that runs ahead removes nothing before it is due.
func (a *Archive) EarlierNow(ctx context.Context) (time.Time, error) {
	now, err := a.Now(ctx)
	return time.UnixMilli(min(now.UnixMilli(), time.Now().UnixMilli())), err
}

// HasMessage reports whether the archive has a body with this mid.
func (a *Archive) HasMessage(ctx context.Context, mid int64) (found bool, err error) {
	return clickhouse.Any(ctx, a, "bodies WHERE mid = ?", mid)
}

// LoggedThrough returns the source's time, in Unix milliseconds, before which
// lie all the deletes that are archived, and none that are yet to come.
func (a *Archive) LoggedThrough(ctx context.Context) (int64, error) {
	progress, err := a.Progress(ctx)
	if err != nil {
		return 0, err
	}
	ctx, cancel := clickhouse.Patiently(ctx)
	defer cancel()
	last, err := clickhouse.One[int64](ctx, a, "SELECT max(at) FROM (SELECT max(deleted_at) AS at FROM timelines UNION ALL SELECT max(deleted_at) FROM bodies)")
	if err != nil {
		return 0, fmt.Errorf("find the last delete: %w", err)
	}
	return max(Slowest(progress).ReadThrough, last+1), nil
}

// CountHidden counts the rows that are hidden by deletes logged in a span of
// Unix milliseconds. A recall's delete hides nothing, and is not counted.
func (a *Archive) CountHidden(ctx context.Context, from, until int64) (int64, error) {
	inForce, err := a.Rules(ctx)
	if err != nil {
		return 0, err
	}
	ctx, cancel := clickhouse.Patiently(ctx)
	defer cancel()
	// No row below the first delete's version can outrank a delete, so only the others are merged.
	var first, deletes uint64
	err = a.QueryRow(ctx, `SELECT min(version), count() FROM (
		SELECT version FROM timelines WHERE deleted_at >= $1 AND deleted_at < $2
		UNION ALL SELECT version FROM bodies WHERE deleted_at >= $1 AND deleted_at < $2)`, max(from, 1), until).Scan(&first, &deletes)
	if err != nil {
		return 0, fmt.Errorf("find the deletes: %w", err)
	}
	if deletes == 0 {
		return 0, nil
	}
	var count, mid, deletedAt int64
	var version uint64
	columns := []any{&mid, &version, &deletedAt}
	err = a.Each(ctx, func(row clickhouse.Rows) error {
		err := row.Scan(columns...)
		if inForce.Hides(mid, version, deletedAt) {
			count++
		}
		return err
	}, `SELECT mid, version, deleted_at FROM timelines FINAL PREWHERE version >= $3 WHERE deleted_at >= $1 AND deleted_at < $2
		UNION ALL SELECT mid, max(version), argMax(deleted_at, version) AS at FROM bodies
		WHERE version >= $3 AND mid IN (SELECT mid FROM bodies WHERE deleted_at >= $1 AND deleted_at < $2)
		GROUP BY mid HAVING at >= $1 AND at < $2`, max(from, 1), until, first)
	if err != nil {
		return 0, fmt.Errorf("count hidden rows: %w", err)
	}
	return count, nil
}

// ContentHints say which reads the archive's contents call for.
type ContentHints struct {
	// SuperGroups is false only if the archive holds no super-group row.
	SuperGroups bool
	// Unfiled is false only if every body is filed under its conversation.
	Unfiled bool
	// OldestMid is about where the archive begins, or the highest mid if it is empty.
	OldestMid int64
}

// ContentHints reads only the tables' indexes and a few granules.
func (a *Archive) ContentHints(ctx context.Context) (h ContentHints, err error) {
	err = a.QueryRow(ctx, `SELECT
		(SELECT toBool(count()) FROM (SELECT 1 FROM timelines WHERE user_id = '' LIMIT 1)),
		(SELECT toBool(count()) FROM (SELECT 1 FROM bodies WHERE conv = 0 LIMIT 1)),
		(SELECT min(mid) FROM bodies)`).Scan(&h.SuperGroups, &h.Unfiled, &h.OldestMid)
	if err != nil {
		return h, fmt.Errorf("look at what the archive holds: %w", err)
	}
	h.OldestMid = cmp.Or(h.OldestMid, math.MaxInt64)
	return h, nil
}

// Extend takes in what a write has touched.
func (h *ContentHints) Extend(span Span) {
	if span.Conv == SuperGroups {
		h.SuperGroups = true
		return
	}
	h.Unfiled = h.Unfiled || span.Conv == Unfiled
	h.OldestMid = min(h.OldestMid, span.Mids.From)
}
