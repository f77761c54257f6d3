package e2e

import (
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/stack"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/schema/wildfire"
)

func execMySQL(t *testing.T, url, format string, args ...any) {
	t.Helper()
	_, err := testenv.OpenMySQL(t, url).ExecContext(t.Context(), fmt.Sprintf(format, args...))
	require.NoError(t, err)
}

func TestAPurgedBinlogStopsIngestUntilARepair(t *testing.T) {
	t.Parallel()
	server := testenv.PrivateMySQL(t)
	s := newSite(t, server.URL(), sim.Options{})
	s.say("alice", "bob", "kept")
	recalled, deleted := s.say("alice", "bob", "recalled in the gap"), s.say("alice", "bob", "deleted after the gap")
	node := s.start("run")
	s.awaitCaughtUp()
	require.Contains(t, s.run(0, "doctor").Stdout, "nothing is in its way")
	require.NoError(t, node.Stop())

	s.say("alice", "bob", "sent in the gap")
	require.NoError(t, s.sim.Recall(t.Context(), recalled, sim.Change{}))
	execMySQL(t, server.URL(), "FLUSH BINARY LOGS")
	s.eventually(func() error { return purgeBinlogs(t, server) })
	require.NoError(t, s.sim.DeleteForUser(t.Context(), "bob", deleted))

	require.Equal(t, []fault.Code{fault.SourceGap}, troubleCodes(s.snapshot()), "with no role running")
	query, ingest := s.start("query"), s.start("ingest")
	s.awaitTroubles(query, fault.SourceGap)
	require.NoError(t, ingest.Stop())

	require.NoError(t, node.Restart(t.Context()))
	require.Contains(t, s.awaitStage(node, "ingest", "halted"), "wfarchive verify --repair")
	require.Regexp(t, `FAIL +Ingest position`, s.run(1, "doctor").Stdout)
	s.run(0, "verify", "--repair")
	s.awaitStage(node, "ingest", "active")
	s.say("alice", "bob", "after the repair")
	s.awaitViews(node)
	s.awaitTroubles(query)
}

// purgeBinlogs fails while a closed reader's thread still holds an old file.
func purgeBinlogs(t *testing.T, server *stack.Server) error {
	source := testenv.OpenMySQL(t, server.URL())
	if _, err := source.ExecContext(t.Context(), "PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY"); err != nil {
		return err
	}
	logs, err := source.QueryContext(t.Context(), "SHOW BINARY LOGS")
	if err != nil {
		return err
	}
	defer logs.Close()
	if logs.Next(); logs.Next() {
		return errors.New("an old binlog is still in use")
	}
	return logs.Err()
}

func TestAStatementFormatWriteStopsIngestUntilARepair(t *testing.T) {
	t.Parallel()
	server := testenv.PrivateMySQL(t)
	s := newSite(t, server.URL(), sim.Options{}, "STREAM_URL", "")
	s.say("alice", "bob", "first")
	mid := s.send(sim.Message{From: "alice", Target: "bob", LoseRowOf: "bob", Content: sim.Content{Text: "by statement"}})
	node := s.start("run")
	s.awaitCaughtUp()
	byStatement := func() {
		execMySQL(t, server.URL(), "SET SESSION binlog_format = STATEMENT; INSERT INTO %s (_mid, _uid, _seq, _type, _target) VALUES (%d, 'bob', 1, %d, 'alice|bob')",
			userTable("bob"), mid, wildfire.Private)
	}
	byStatement()
	s.say("alice", "bob", "behind it")
	require.Contains(t, s.awaitStage(node, "ingest", "halted"), "wfarchive verify --repair")
	s.awaitTexts(node, "bob", "alice", "first")

	s.run(0, "verify", "--repair")
	s.awaitStage(node, "ingest", "active")
	s.awaitTexts(node, "bob", "alice", "behind it", "by statement", "first")

	// The repair pardons the past only.
	time.Sleep(10 * time.Millisecond)
	byStatement()
	s.awaitStage(node, "ingest", "halted")
}

func TestAPromotedReplicaTakesOverUnderGTID(t *testing.T) {
	t.Parallel()
	start := func(id string) *stack.Server {
		return testenv.PrivateMySQL(t, "--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--binlog-row-metadata=FULL", "--server-id="+id)
	}
	primary, replica, path := start("1"), start("2"), newLink(t)
	host, port, err := net.SplitHostPort(primary.Addr())
	require.NoError(t, err)
	execMySQL(t, replica.URL(), `CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %s, SOURCE_USER = 'root', SOURCE_PASSWORD = '%s',
		SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1; START REPLICA`, host, port, stack.Password)
	s := newSite(t, path.leadTo(primary), sim.Options{})
	node := s.start("run")
	edited, deleted := s.say("alice", "bob", "draft"), s.say("alice", "bob", "deleted")
	s.awaitViews(node)

	require.NoError(t, node.Stop())
	require.NoError(t, s.sim.DeleteForUser(t.Context(), "bob", deleted))
	var executed string
	require.NoError(t, testenv.OpenMySQL(t, primary.URL()).QueryRowContext(t.Context(), "SELECT @@gtid_executed").Scan(&executed))
	execMySQL(t, replica.URL(), "DO WAIT_FOR_EXECUTED_GTID_SET('%s', 60); STOP REPLICA", executed)
	primary.Kill()
	path.leadTo(replica)
	require.NoError(t, s.sim.Edit(t.Context(), edited, sim.Content{Text: "on the new primary"}, sim.Change{}))
	require.NoError(t, node.Restart(t.Context()))
	s.awaitViews(node)
	s.run(0, "verify")
}
