package clickhouse_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/engine"
	"wfarchive/internal/fault"
)

// underProfile connects to a server whose default profile has these settings.
func underProfile(t *testing.T, settings ...string) (a *clickhouse.Client, url string) {
	dir := t.TempDir()
	var profile strings.Builder
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		fmt.Fprintf(&profile, "<%s>%s</%[1]s>", name, value)
	}
	users := filepath.Join(dir, "clickhouse", "users.d")
	require.NoError(t, os.MkdirAll(users, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(users, "profile.xml"), []byte("<clickhouse><profiles><default>"+profile.String()+"</default></profiles></clickhouse>"), 0o600))
	server, err := engine.Start(t.Context(), engine.Options{DataDir: dir})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Stop()) })
	url, err = engine.URL(dir)
	require.NoError(t, err)
	a, err = open(t, url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = a.Close() })
	run(t, a, "CREATE TABLE t (n UInt64) ENGINE = ReplacingMergeTree ORDER BY n SETTINGS index_granularity = 8, non_replicated_deduplication_window = 9",
		"INSERT INTO t SELECT number FROM numbers(3000)")
	return a, url
}

func run(t *testing.T, a *clickhouse.Client, statements ...string) {
	for _, statement := range statements {
		require.NoError(t, a.Exec(t.Context(), statement))
	}
}

func rowsOf(t *testing.T, a *clickhouse.Client, query string) (rows int, err error) {
	err = a.Each(t.Context(), func(clickhouse.Rows) error { rows++; return nil }, query)
	return rows, err
}

func requireRows(t *testing.T, a *clickhouse.Client, want int, query string) {
	t.Helper()
	rows, err := rowsOf(t, a, query)
	require.NoError(t, err)
	require.Equal(t, want, rows, query)
}

func TestAProfileCannotChangeAResult(t *testing.T) {
	t.Parallel()
	a, _ := underProfile(t, "max_block_size=100", "max_result_rows=1000", "result_overflow_mode=break", "extremes=1",
		"additional_result_filter=0", "count_distinct_implementation=uniqHLL12", "data_type_default_nullable=1", "compatibility=23.3")
	_, err := rowsOf(t, a, "SELECT n FROM t")
	require.ErrorContains(t, err, "Limit for result exceeded")
	requireRows(t, a, 900, "SELECT n FROM t WHERE n < 900")
	requireRows(t, a, 1, "SELECT count(DISTINCT n) AS c FROM t HAVING c = 3000")

	require.NoError(t, a.Mutate(t.Context(), "t", "DELETE WHERE n NOT IN (SELECT number FROM numbers(2000))"))
	requireRows(t, a, 1, "SELECT count() AS c FROM t HAVING c = 2000")
	for range 2 {
		run(t, a, "INSERT INTO t VALUES (5000)")
		requireRows(t, a, 1, "SELECT n FROM t WHERE n = 5000")
		require.NoError(t, a.Mutate(t.Context(), "t", "DELETE WHERE n = 5000"))
	}
}

func TestAProfileCannotWidenADelete(t *testing.T) {
	t.Parallel()
	a, url := underProfile(t, "max_block_size=100", "max_rows_in_set=500", "set_overflow_mode=break")
	imported, err := clickhouse.ConnectToAnyVersion(t.Context(), url)
	require.NoError(t, err)
	defer imported.Close()
	for _, reader := range []*clickhouse.Client{a, imported} {
		_, err := rowsOf(t, reader, "SELECT n FROM t WHERE n IN (SELECT n FROM t)")
		require.ErrorContains(t, err, "exceeded")
	}

	err = a.Mutate(t.Context(), "t", "DELETE WHERE n NOT IN (SELECT number FROM numbers(2000))")
	requireRows(t, a, 3000, "SELECT n FROM t")
	require.True(t, fault.IsHalt(err), err)
	require.ErrorContains(t, err, "set_overflow_mode")
	requireRows(t, a, 0, "SELECT 1 FROM system.mutations WHERE NOT is_done")
}

// A URL's settings reach the server as a profile's would, so each can be tried without a server of its own.
func TestALimitGivesAllRowsOrAnError(t *testing.T) {
	t.Parallel()
	url := testenv.ClickHouse(t)
	plain, err := open(t, url)
	require.NoError(t, err)
	defer plain.Close()
	run(t, plain, "CREATE TABLE t ENGINE = MergeTree ORDER BY n SETTINGS index_granularity = 8 AS SELECT number AS n FROM numbers(3000)")
	for settings, query := range map[string]string{
		"limit=10": "SELECT n FROM t", "offset=10": "SELECT n FROM t", "additional_table_filters={'t':'n<9'}": "SELECT n FROM t",
		"max_rows_to_read=500&read_overflow_mode=break":         "SELECT n FROM t",
		"max_rows_to_group_by=500&group_by_overflow_mode=any":   "SELECT count() FROM t GROUP BY n",
		"max_rows_to_sort=500&sort_overflow_mode=break":         "SELECT n FROM t ORDER BY toString(n)",
		"max_rows_in_distinct=500&distinct_overflow_mode=break": "SELECT DISTINCT toString(n) FROM t",
		"max_rows_in_join=500&join_overflow_mode=break":         "SELECT n FROM t JOIN t AS u USING n",
		"join_use_nulls=1": "SELECT t.n FROM t LEFT JOIN (SELECT toUInt64(9999) AS m) AS u ON n = m WHERE m = 0",
		"empty_result_for_aggregation_by_empty_set=1": "SELECT arrayJoin(range(3000 + count())) FROM t WHERE n > 9999",
	} {
		limited, err := clickhouse.Connect(url + "?max_block_size=100&" + settings)
		require.NoError(t, err)
		if rows, err := rowsOf(t, limited, query); err != nil {
			require.ErrorContains(t, err, "exceeded", settings)
		} else {
			require.Equal(t, 3000, rows, settings)
		}
		require.NoError(t, limited.Close())
	}
}

// open creates the database of a URL.
func open(t *testing.T, url string) (*clickhouse.Client, error) {
	c, err := clickhouse.Connect(url)
	require.NoError(t, err)
	shards, err := c.Shards(t.Context())
	require.NoError(t, err)
	return c, c.OnSystem(shards[0].Addresses(), func(system *clickhouse.Client) error {
		return system.Exec(t.Context(), "CREATE DATABASE IF NOT EXISTS "+clickhouse.Name(c.Database()))
	})
}
