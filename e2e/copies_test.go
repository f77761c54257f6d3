package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/engine"
)

func (s *site) ledger() string { return s.run(0, "ledger", "--json").Stdout }

func TestLaterDecisionsOutliveAPlainRestore(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.say("ann", "ben", "to be erased")
	s.say("ben", "ann", "to be kept")
	node := s.start("run")
	s.inspected().awaitCaughtUp()
	backup, dataDir := filepath.Join(t.TempDir(), "backup"), s.Settings["DATA_DIR"]
	s.run(0, "backup", backup)
	s.run(0, "hold", "add", "--group", "id:legal")
	s.run(0, "erase", "--user", "ann", "--yes")
	want := s.ledger()
	require.NoError(t, node.Stop())
	require.NoError(t, os.RemoveAll(filepath.Join(dataDir, "clickhouse")))

	restored := s.with("DATA_DIR", t.TempDir())
	restored.run(0, "restore", backup)
	node = restored.start("run")
	require.Equal(t, want, restored.ledger())
	found := restored.run(0, "search", "to be").Stdout
	require.Contains(t, found, "to be kept")
	require.NotContains(t, found, "to be erased")
	restored.run(0, "hold", "add", "--user", "ben")
	want = restored.ledger()
	require.NoError(t, node.Stop())

	// The first folder is out of date now. Another at its path is another archive's.
	again := s.with("DATA_DIR", t.TempDir())
	require.Contains(t, again.run(2, "restore", backup).Stderr, "may have replaced it")
	require.NoError(t, os.WriteFile(filepath.Join(dataDir, "ledger", "id"), []byte("another"), 0o600))
	require.Contains(t, again.run(2, "restore", backup).Stderr, "no stream or data folder has")

	// An engine that has lost its files gets the decisions back, and passes them to no other archive.
	require.NoError(t, os.RemoveAll(filepath.Join(restored.Settings["DATA_DIR"], "clickhouse")))
	require.Contains(t, restored.run(2, "restore", backup, "--no-later-decisions").Stderr, "of an earlier archive")
	require.NoError(t, os.RemoveAll(filepath.Join(restored.Settings["DATA_DIR"], "clickhouse")))
	restored.start("run")
	require.Equal(t, want, restored.ledger())
}

func TestACopysDecisionsStayInItUntilItIsPromoted(t *testing.T) {
	t.Parallel()
	server := testenv.PrivateClickHouse(t, engine.Options{})
	s := newSite(t, testenv.MySQL(t), sim.Options{}, "CLICKHOUSE_URL", server.URL(), "LISTEN", "127.0.0.1:0")
	s.say("ann", "ben", "hello")
	s.start("run")
	s.awaitCaughtUp()
	backup := filepath.Join(t.TempDir(), "backup")
	s.run(0, "backup", backup)
	trial := s.with("CLICKHOUSE_URL", server.URL()+"_trial")
	trial.run(0, "restore", backup)
	trial.start("sink")

	require.Contains(t, trial.run(0, "erase", "--user", "ann", "--yes").Stdout, "wfarchive promote")
	require.Contains(t, trial.run(0, "hold", "add", "--user", "id:cy").Stdout, "wfarchive promote")
	require.NotContains(t, s.run(0, "hold", "add", "--user", "id:dee").Stdout, "wfarchive promote")
	trial.awaitCount(3, "SELECT count() FROM ledger FINAL")
	trial.eventually(func() error {
		outcome, err := trial.Run(t.Context(), "status")
		if err == nil && !containsAll(outcome.Stdout, "lacks 2 of its decisions", "wfarchive promote") {
			err = fmt.Errorf("%s", outcome)
		}
		return err
	})
	rebuilt := s.with("CLICKHOUSE_URL", server.URL()+"_rebuilt")
	rebuilt.run(0, "replay", "--from", "beginning")
	require.Equal(t, s.ledger(), rebuilt.ledger())
	rebuilt.awaitCount(1, "SELECT count() FROM ledger FINAL")
	require.Contains(t, rebuilt.run(0, "erase", "--user", "ben").Stdout, "wfarchive promote")

	require.Contains(t, trial.run(2, "promote").Stdout, `erase user "ann"`)
	trial.run(0, "promote", "--yes")
	require.NotContains(t, trial.run(0, "hold", "add", "--user", "id:eve").Stdout, "wfarchive promote")
	s.awaitCount(4, "SELECT count() FROM ledger FINAL")
	require.Contains(t, s.run(0, "hold", "add", "--user", "id:flo").Stdout, "wfarchive promote")
}
