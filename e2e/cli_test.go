package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/freeport"
)

func TestABadStartIsOneLineWithNoPassword(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{}, "LISTEN", "127.0.0.1:0")
	port, err := freeport.Reserve()
	require.NoError(t, err)
	defer port.Close()
	closed := port.Addr()
	for _, bad := range []struct{ role, setting, value, want string }{
		{"ingest", "SOURCE_URL", "", "WFARCHIVE_SOURCE_URL"},
		{"ingest", "SOURCE_URL", "postgres://user:hunter2@" + closed + "/wfchat", "mysql://"},
		{"ingest", "SOURCE_URL", "mysql://user:hunter2@" + closed + "/wfchat", closed},
		{"ingest", "SOURCE_URL", "mysql://user:hunter2%zz@" + closed + "/wfchat", "mysql://"},
		{"ingest", "STREAM_URL", "", "WFARCHIVE_STREAM_URL"},
		{"sink", "STREAM_URL", "kafka://user:hunter2@" + closed + "/topic", closed},
		{"sink", "STREAM_URL", "kafka://user:hunter2@" + closed, "/topic"},
		{"sink", "CLICKHOUSE_URL", "clickhouse://user:hunter2@" + closed + "/archive", closed},
		{"query", "CLICKHOUSE_URL", "clickhouse://user:hunter2%zz@" + closed + "/archive", "clickhouse://"},
		{"query", "REDIS_URL", "redis://:hunter2%zz@" + closed, "redis://"},
		{"query", "LISTEN", "nowhere", "nowhere"},
		{"query", "SOURCE_URLL", "hunter2", "WFARCHIVE_SOURCE_URLL is not a setting"},
		{"query", "BACKFILL_WINDOW", "nightly", "22:00-06:00"},
	} {
		outcome := s.with(bad.setting, bad.value).run(2, bad.role)
		require.Contains(t, outcome.Stderr, bad.want, "%v", bad)
		require.Equal(t, 1, strings.Count(outcome.Stderr, "\n"), "%v: %s", bad, outcome)
		require.NotContains(t, outcome.String(), "hunter2")
	}
}

func TestTheOriginalsDatabaseIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{})
	server := s.with("CLICKHOUSE_URL", strings.TrimSuffix(s.Settings["CLICKHOUSE_URL"], s.database())+"system")
	server.exec("CREATE DATABASE " + s.database())
	s.exec("CREATE TABLE message_archive (mid UInt64) ENGINE = MergeTree ORDER BY mid")
	require.Contains(t, s.run(2, "sink").Stderr, "name a new database")
	require.Contains(t, s.run(1, "doctor").Stdout, "name a new database")
	s.awaitCount(1, "SELECT count() FROM system.tables WHERE database = currentDatabase()")
}

func TestAnOrderlyStopSavesItsPlaceAndLogsNoText(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{}, "LOG_LEVEL", "debug")
	require.Contains(t, s.run(0, "doctor").Stdout, "will be created at the first start")
	node := s.start("run")
	s.awaitCaughtUp()
	mid := s.say("alice", "bob", "confidential")
	s.awaitViews(node)
	s.awaitCaughtUp()
	require.NoError(t, node.Stop())
	require.True(t, containsAll(node.Log(), `"stage":"ingest"`, `"stage":"sink"`, "stopped"), node.Log())

	require.NoError(t, node.Restart(t.Context()))
	s.awaitCaughtUp()
	require.Equal(t, 3, countEvents(s, mid), "a restart read the log again")
	for line := range strings.Lines(node.Log()) {
		require.True(t, json.Valid([]byte(line)), line)
	}
	require.NotRegexp(t, "confidential|"+s.im.Secret+"|local-dev-password", node.Log())
	require.Contains(t, s.run(0, "version").Stdout, "event format 2")
	require.Contains(t, s.run(2, "relay", "stauts").Stderr, "unknown command")
}
