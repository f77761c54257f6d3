package engine_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/engine"
	"wfarchive/internal/serverurl"
)

const (
	allRows  = "SELECT arraySort(groupArray(n)) FROM d.t"
	detached = "SELECT arraySort(groupArray(name)) FROM system.detached_parts"
)

// fillInParts makes all_1_1_0 to all_3_3_0, with a row each. Only OPTIMIZE FINAL merges them.
func fillInParts(t *testing.T, conn clickhouse.Conn, settings string) {
	t.Helper()
	run(t, conn, "CREATE DATABASE d",
		"CREATE TABLE d.t (n UInt64) ENGINE MergeTree ORDER BY n SETTINGS max_bytes_to_merge_at_max_space_in_pool = 0"+settings,
		"INSERT INTO d.t VALUES (1)", "INSERT INTO d.t VALUES (2)", "INSERT INTO d.t VALUES (3)")
}

func tableFolder(t *testing.T, conn clickhouse.Conn) string {
	t.Helper()
	return value(t, conn, "SELECT data_paths[1] FROM system.tables WHERE database = 'd'")
}

func TestAStartAfterDamage(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		emptied, deleted []string
		rows, detached   string
	}{
		"the sources replace a merged part": {emptied: []string{"all_1_3_1"}, rows: "[1,2,3]", detached: "[]"},
		"a source is not needed":            {emptied: []string{"all_2_2_0"}, rows: "[1,2,3]", detached: "[]"},
		"a source is gone": {
			emptied: []string{"all_1_3_1"}, deleted: []string{"all_2_2_0"}, rows: "[1,3]", detached: "['broken-on-start_all_1_3_1']",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			opts := engine.Options{DataDir: t.TempDir()}
			e := start(t, opts)
			conn := connect(t, e.URL())
			fillInParts(t, conn, ", max_suspicious_broken_parts = 0")
			run(t, conn, "OPTIMIZE TABLE d.t FINAL")
			require.Equal(t, "60", value(t, conn, "SELECT value FROM system.merge_tree_settings WHERE name = 'old_parts_lifetime'"))
			folder := tableFolder(t, conn)
			e.Kill()
			for _, part := range c.emptied {
				require.NoError(t, os.Truncate(filepath.Join(folder, part, "data.bin"), 0))
			}
			for _, part := range c.deleted {
				require.NoError(t, os.RemoveAll(filepath.Join(folder, part)))
			}

			// After the second start, a merged part spans the blocks of the missing rows.
			for range 2 {
				e = start(t, opts)
				conn = connect(t, e.URL())
				require.Equal(t, c.rows, value(t, conn, allRows))
				require.Equal(t, c.detached, value(t, conn, detached))
				run(t, conn, "OPTIMIZE TABLE d.t FINAL")
				e.Kill()
			}
		})
	}
}

func TestANewPartIsReadBackBeforeItsSourcesGo(t *testing.T) {
	t.Parallel()
	opts := engine.Options{DataDir: t.TempDir()}
	e := start(t, opts)
	conn := connect(t, e.URL())
	fillInParts(t, conn, "")
	run(t, conn, "OPTIMIZE TABLE d.t FINAL")
	merged := filepath.Join(tableFolder(t, conn), "all_1_3_1")
	e.Kill()
	// A start compares only sizes, so it does not see this.
	data, err := os.ReadFile(filepath.Join(merged, "data.bin"))
	require.NoError(t, err)
	data[len(data)-1]++
	require.NoError(t, os.WriteFile(filepath.Join(merged, "data.bin"), data, 0o600))

	e = start(t, opts.CheckingEvery(200*time.Millisecond))
	conn = connect(t, e.URL())
	eventually(t, "the sources are back, and the broken part is deleted", func() bool {
		var state string
		err := conn.QueryRow(t.Context(), "SELECT concat(("+allRows+")::String, ("+detached+")::String)").Scan(&state)
		return err == nil && state == "[1,2,3][]"
	})
}

func TestCheckedPartsLetTheirSourcesGo(t *testing.T) {
	t.Parallel()
	conn := connect(t, start(t, engine.Options{DataDir: t.TempDir()}.CheckingEvery(50*time.Millisecond)).URL())
	fillInParts(t, conn, ", old_parts_lifetime = 2, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0")
	run(t, conn, "OPTIMIZE TABLE d.t FINAL")
	eventually(t, "one part is left", func() bool { return value(t, conn, "SELECT count() FROM system.parts WHERE database = 'd'") == "1" })
}

func TestOnlyASoundBucketLetsBrokenPartsBeSetAside(t *testing.T) {
	t.Parallel()
	bucket, err := serverurl.ParseBucket(testenv.PrivateS3(t).URL())
	require.NoError(t, err)
	opts := engine.Options{DataDir: t.TempDir(), Cold: bucket}
	e := start(t, opts)
	conn := connect(t, e.URL())
	fillInParts(t, conn, ", max_suspicious_broken_parts = 0, storage_policy = '"+engine.ColdPolicy+"'")
	run(t, conn, "ALTER TABLE d.t MOVE PART 'all_1_1_0' TO VOLUME 'cold'")
	folder := tableFolder(t, conn)
	e.Kill()
	require.NoError(t, os.Truncate(filepath.Join(folder, "all_2_2_0", "data.bin"), 0))

	wrongKey := *bucket
	wrongKey.Secret = "wrong"
	_, err = engine.Start(t.Context(), engine.Options{DataDir: opts.DataDir, Cold: &wrongKey})
	require.ErrorContains(t, err, "WFARCHIVE_COLD_URL")

	conn = connect(t, start(t, opts).URL())
	require.Equal(t, "[1,3]", value(t, conn, allRows))
	require.Equal(t, "['broken-on-start_all_2_2_0']", value(t, conn, detached))
}
