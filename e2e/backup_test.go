package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/engine"
)

// backUpUnderLoad starts the archive, and copies it while every write path is taken.
func backUpUnderLoad(s *site, start func()) (folder string, stopLoad func()) {
	s.t.Helper()
	mix, err := s.sim.NewMix(s.t.Context(), 11)
	require.NoError(s.t, err)
	start()
	s.inspected().awaitCaughtUp()
	stopLoad = s.traffic(mix.Run, sim.Workload{RowsPerSecond: 200, Connections: 1})
	s.inspected().awaitCaughtUp()
	folder = filepath.Join(s.t.TempDir(), "backup")
	s.run(0, "backup", folder)
	return folder, stopLoad
}

func TestARestoredArchiveCatchesUpBesideTheFirst(t *testing.T) {
	t.Parallel()
	server := testenv.PrivateClickHouse(t, engine.Options{})
	s := newSite(t, testenv.MySQL(t), sim.Options{}, "CLICKHOUSE_URL", server.URL())
	folder, stopLoad := backUpUnderLoad(s, func() { s.start("run") })
	restored := s.with("CLICKHOUSE_URL", server.URL()+"_restored", "LISTEN", "127.0.0.1:0")

	require.Contains(t, s.run(2, "backup", folder).Stderr, "holds a backup already")
	require.Contains(t, s.run(2, "restore", folder).Stderr, "a restore writes over nothing")
	require.Contains(t, restored.run(2, "backup", folder+"2").Stderr, "there is no archive")
	require.Contains(t, restored.run(2, "restore", folder+"2").Stderr, "is no whole backup")

	piece := filepath.Join(folder, "shard-1", "bodies")
	require.NoError(t, os.Rename(piece, piece+".away"))
	require.Contains(t, restored.run(2, "restore", folder).Stderr, "lacks shard-1/bodies")
	for _, command := range []string{"sink", "query", "verify"} {
		require.Contains(t, restored.run(2, command).Stderr, "has not finished")
	}
	require.NoError(t, os.Rename(piece+".away", piece))
	restored.run(0, "restore", folder)
	restored.awaitCount(1, "SELECT toUInt64(count() > 0) FROM bodies")

	restored.start("sink")
	stopLoad()
	for _, each := range []*site{s, restored} {
		each.acceptMixPurges()
		each.awaitViews(each.start("query"))
	}
	restored.run(0, "verify")
}

// embeddedSite has no server but its source.
func embeddedSite(t *testing.T, settings ...string) *site {
	t.Helper()
	return newSite(t, testenv.MySQL(t), sim.Options{},
		append([]string{"CLICKHOUSE_URL", "", "STREAM_URL", "", "REDIS_URL", "", "DATA_DIR", t.TempDir(), "LISTEN", "127.0.0.1:0"}, settings...)...)
}

// inspected returns the site with the URL of its ClickHouse, which may be a running embedded engine.
func (s *site) inspected() *site {
	s.t.Helper()
	if s.Settings["CLICKHOUSE_URL"] != "" {
		return s
	}
	url, err := engine.URL(s.Settings["DATA_DIR"])
	require.NoError(s.t, err)
	return s.with("CLICKHOUSE_URL", url)
}

func TestAnEmbeddedArchiveIsRestoredWithNoStream(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	var first rig.Node
	folder, stopLoad := backUpUnderLoad(s, func() { first = s.start("run") })
	restored := s.with("DATA_DIR", t.TempDir())
	restored.run(0, "restore", folder)
	second := restored.start("run")
	stopLoad()
	s.inspected().acceptMixPurges()
	s.awaitViews(first)
	restored.inspected().acceptMixPurges()
	restored.awaitViews(second)
	restored.run(0, "verify")
}

func TestALaterHoldOutlivesARestoreWithNoStream(t *testing.T) {
	t.Parallel()
	server := testenv.PrivateClickHouse(t, engine.Options{})
	s := embeddedSite(t, "CLICKHOUSE_URL", server.URL())
	s.say("ann", "ben", "hello")
	s.start("run")
	s.awaitCaughtUp()
	folder, file := filepath.Join(t.TempDir(), "backup"), filepath.Join(t.TempDir(), "ledger.json")
	s.run(0, "retention", "set", "7y", "--yes")
	s.run(0, "backup", folder)
	require.Contains(t, s.with("STREAM_URL", "broken://").run(0, "hold", "add", "--user", "ann").Stdout, "in force in this archive")
	ledger := s.run(0, "ledger", "--json").Stdout
	require.NoError(t, os.WriteFile(file, []byte(ledger), 0o600))

	restored := s.with("CLICKHOUSE_URL", testenv.PrivateCluster(t)[0].URL()+pair)
	require.Contains(t, restored.run(2, "restore", folder).Stderr, "--no-later-decisions")
	for _, lost := range []string{testenv.Kafka(t), "file://" + t.TempDir()} {
		require.Contains(t, restored.with("STREAM_URL", lost).run(2, "restore", folder).Stderr, "--no-later-decisions")
	}
	require.Contains(t, restored.run(2, "ledger").Stderr, "has not finished")
	restored.run(0, "restore", folder, "--ledger", file)
	require.Equal(t, ledger, restored.run(0, "ledger", "--json").Stdout)
	restored.awaitCount(1, "SELECT count() FROM audit_log WHERE action = 'wfarchive restore'")
}

// Only the archive holds the purged history, and only the source's log tells of
// the deletes made between two steps, so no step can be saved by a new backfill.
func TestMovingUpKeepsEverything(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.load(10, 1500)
	var mids []int64
	for i := range 10 {
		mids = append(mids, s.say("ann", "ben", fmt.Sprint("message ", i)))
	}
	node := s.start("run")
	s.inspected().awaitCaughtUp()
	s.run(0, "release", "--before", time.Now().AddDate(0, -6, 0).Format(time.DateOnly))
	require.NoError(t, s.sim.Purge(t.Context(), sim.Purge{Before: time.Now().AddDate(-1, 0, 0)}))

	step := func(settings ...string) {
		t.Helper()
		require.NoError(t, node.Stop())
		mids = mids[1:]
		require.NoError(t, s.sim.DeleteForUser(t.Context(), "ben", mids[0]))
		s.say("ben", "ann", "sent while wfarchive was stopped")
		next := s.with(settings...)
		if settings[0] == "CLICKHOUSE_URL" {
			folder := filepath.Join(t.TempDir(), "backup")
			s.run(0, "backup", folder)
			next.run(0, "restore", folder)
			next.run(0, "promote")
		}
		s, node = next, next.start("run")
		s.awaitViews(node)
	}
	server, shards := testenv.PrivateClickHouse(t, engine.Options{}), testenv.PrivateCluster(t)
	step("CLICKHOUSE_URL", server.URL())
	step("STREAM_URL", testenv.Kafka(t))
	step("CLICKHOUSE_URL", shards[0].URL()+pair)
	requireSpread(s, shards)
	step("CLICKHOUSE_URL", shards[0].URL()+"_again"+pair)
	s.run(0, "verify")
}
