// Package original is a reconstruction of Wildfire's archive-server, made from
// its documented tables, queries and polling loop, as a baseline for benchmarks.
// It is written in Go and uses the native protocol, where the original uses Java and JDBC.
package original

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/schema/wildfire"
)

// Layout is one way to set the original up.
type Layout struct {
	// Name is for its database.
	Name    string
	sortKey string
	// prunes says whether queries name the user's partition.
	prunes bool
}

// Shipped is the original as it installs itself. Tuned has the sort key that
// its manual describes, and queries that open one partition.
var (
	Shipped = Layout{"original_shipped", "user_id, message_dt, mid", false}
	Tuned   = Layout{"original_tuned", "user_id, conv_type, conv_target, conv_line, mid", true}
)

const (
	messageTable = `CREATE TABLE message_archive (
		mid UInt64, sender_id String, conv_type UInt8, conv_target String, conv_line UInt32, content_type UInt32,
		content_data String, searchable_key String, user_id String, user_hash UInt8, message_dt DateTime64(3), _version UInt64,
		INDEX by_token searchable_key TYPE tokenbf_v1(32768, 3, 0) GRANULARITY 4
	) ENGINE = ReplacingMergeTree(_version) PARTITION BY user_hash ORDER BY (%s)`
	progressTable = `CREATE TABLE polling_progress (table_name String, last_mid UInt64, updated_at DateTime64(3) DEFAULT now64(3))
		ENGINE = ReplacingMergeTree(updated_at) ORDER BY table_name`
)

// Tables is the original's database.
type Tables struct {
	*archive.Archive
	layout Layout
}

// Connect opens tables that Create made.
func Connect(url string, layout Layout) (Tables, error) {
	conn, err := archive.Connect(url)
	return Tables{conn, layout}, err
}

// Create makes the database that the URL names, and adds the original's tables.
func Create(ctx context.Context, url string, layout Layout) (Tables, error) {
	conn, err := migrate.Open(ctx, url)
	if err != nil {
		return Tables{}, err
	}
	// Our migrations made the database, and a view with the original's name.
	for _, statement := range []string{"DROP VIEW message_archive SYNC", fmt.Sprintf(messageTable, layout.sortKey), progressTable} {
		if err := conn.Exec(ctx, statement); err != nil {
			return Tables{}, errors.Join(err, conn.Close())
		}
	}
	return Tables{conn, layout}, nil
}

// Row is one recipient's whole copy of a message.
type Row struct {
	Delivery *store.UserRow
	Body     *store.Body
}

// Insert writes rows in one statement.
func (t Tables) Insert(ctx context.Context, rows []Row) error {
	version := uint64(time.Now().UnixMilli())
	return clickhouse.Insert(ctx, t.Archive, "message_archive", rows,
		clickhouse.Col("mid", func(r Row) uint64 { return uint64(r.Delivery.Mid) }),
		clickhouse.Col("sender_id", func(r Row) string { return r.Body.From }),
		clickhouse.Col("conv_type", func(r Row) uint8 { return uint8(r.Delivery.Type) }),
		clickhouse.Col("conv_target", func(r Row) string { return r.Delivery.Target }),
		clickhouse.Col("conv_line", func(r Row) uint32 { return uint32(r.Delivery.Line) }),
		clickhouse.Col("content_type", func(r Row) uint32 { return uint32(r.Delivery.ContentType) }),
		clickhouse.Col("content_data", func(r Row) string { return base64.StdEncoding.EncodeToString(r.Body.Data) }),
		clickhouse.Col("searchable_key", func(r Row) string { return *r.Body.SearchableKey }),
		clickhouse.Col("user_id", func(r Row) string { return r.Delivery.User }),
		clickhouse.Col("user_hash", func(r Row) uint8 { return uint8(wildfire.TimelineShard(r.Delivery.User)) }),
		clickhouse.Col("message_dt", func(r Row) time.Time { return r.Delivery.Time.Truncate(time.Second) }),
		clickhouse.Col("_version", func(Row) uint64 { return version }))
}

// Expect checks how many distinct copies the table holds.
func (t Tables) Expect(ctx context.Context, want int64) error {
	var stored int64
	err := t.QueryRow(ctx, "SELECT toInt64(uniqExact(user_id, mid)) FROM message_archive").Scan(&stored)
	if err == nil && stored != want {
		err = fmt.Errorf("the original holds %d rows, not %d", stored, want)
	}
	return err
}
