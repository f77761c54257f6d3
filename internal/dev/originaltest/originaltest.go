// Package originaltest makes a database like the original archiver's, for tests.
package originaltest

import (
	"encoding/base64"
	"path"
	"strings"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/testenv"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// Database holds the original's tables. They are never merged, so duplicates stay.
type Database struct {
	URL  string
	Conn clickhouse.Conn
	t    *testing.T
}

// New makes the latest schema, or the first release's.
func New(t *testing.T, firstSchema bool) *Database {
	t.Helper()
	url := testenv.ClickHouse(t)
	name := path.Base(url)
	require.NoError(t, testenv.OpenClickHouse(t, strings.TrimSuffix(url, name)+"system").Exec(t.Context(), "CREATE DATABASE "+name))
	d := &Database{URL: url, Conn: testenv.OpenClickHouse(t, url), t: t}
	create := func(table, columns, keyType, hash, order string) {
		require.NoError(t, d.Conn.Exec(t.Context(), "CREATE TABLE "+table+" ("+columns+", mid UInt64, sender_id String, conv_line UInt32,"+
			" content_type UInt32, content_data String, searchable_key "+keyType+", message_dt DateTime64(3), "+hash+" UInt8, _version UInt64)"+
			" ENGINE = ReplacingMergeTree(_version) PARTITION BY "+hash+" ORDER BY ("+order+")"))
		require.NoError(t, d.Conn.Exec(t.Context(), "SYSTEM STOP MERGES "+table))
	}
	keyType := "Nullable(String)"
	if !firstSchema {
		keyType = "String"
		create("group_message_archive", "gid String", keyType, "group_hash", "gid, conv_line, mid")
	}
	create("message_archive", "user_id String, conv_type UInt8, conv_target String", keyType, "user_hash", "user_id, message_dt, mid")
	return d
}

// Row belongs to the super group Target if Super is set, and otherwise to User.
type Row struct {
	Super                bool
	Mid                  int64
	User, Sender, Target string
	Type                 uint8
	Line, ContentType    uint32
	// Data is stored in Base64, and Raw after it as it is.
	Data []byte
	Raw  string
	Key  *string
}

// Insert adds rows in one part for each partition.
func (d *Database) Insert(rows ...Row) {
	d.t.Helper()
	const shared = "mid, sender_id, conv_line, content_type, content_data, searchable_key, message_dt"
	var users, groups [][]any
	for _, r := range rows {
		values := []any{uint64(r.Mid), r.Sender, r.Line, r.ContentType, base64.StdEncoding.EncodeToString(r.Data) + r.Raw, r.Key, schema.MidTime(max(r.Mid, 0))}
		if r.Super {
			groups = append(groups, append(values, r.Target, uint8(wildfire.TimelineShard(r.Target))))
		} else {
			users = append(users, append(values, r.User, uint8(wildfire.TimelineShard(r.User)), r.Type, r.Target))
		}
	}
	d.insert("message_archive ("+shared+", user_id, user_hash, conv_type, conv_target)", users)
	d.insert("group_message_archive ("+shared+", gid, group_hash)", groups)
}

func (d *Database) insert(into string, rows [][]any) {
	d.t.Helper()
	if len(rows) == 0 {
		return
	}
	settings := clickhouse.Settings{"max_partitions_per_insert_block": 0, "optimize_on_insert": 0}
	batch, err := d.Conn.PrepareBatch(clickhouse.Context(d.t.Context(), clickhouse.WithSettings(settings)), "INSERT INTO "+into)
	require.NoError(d.t, err)
	for _, row := range rows {
		require.NoError(d.t, batch.Append(row...))
	}
	require.NoError(d.t, batch.Send())
}
