package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/engine"
	"wfarchive/internal/recovery"
	"wfarchive/sink"
)

var backupKills = flag.Int("backup-kills", 1, "times to kill a backup, each at a later point")

func (c *onlyCopy) backups() (all []recovery.Backup) {
	c.t.Helper()
	require.NoError(c.t, json.Unmarshal([]byte(c.run(0, "backup", "--list", "--json").Stdout), &all))
	return all
}

// killBackup kills the command, and every other time the engine too, once so many of the backup's tables are begun.
func (c *onlyCopy) killBackup(dir string, tables int) {
	c.t.Helper()
	pattern := filepath.Join(dir, "tables", "*", "shard-1", "*")
	before, err := filepath.Glob(pattern)
	require.NoError(c.t, err)
	command := exec.CommandContext(c.t.Context(), c.Binary, "backup")
	for name, value := range c.Settings {
		command.Env = append(command.Env, "WFARCHIVE_"+name+"="+value)
	}
	require.NoError(c.t, command.Start())
	ended := make(chan error, 1)
	go func() { ended <- command.Wait() }()
	for len(ended) == 0 {
		if now, _ := filepath.Glob(pattern); len(slices.DeleteFunc(now, func(path string) bool { return slices.Contains(before, path) })) >= tables {
			break
		}
		time.Sleep(2 * time.Millisecond)
	}
	_ = command.Process.Kill()
	if tables%2 == 0 {
		c.replacingEngine(func(pid int) { require.NoError(c.t, syscall.Kill(pid, syscall.SIGKILL)) })
	}
	c.t.Logf("killed at table %d: %v", tables, <-ended)
}

// ageCheckpoint has the next start follow a long stop, after which ingest numbers the log anew.
func (c *onlyCopy) ageCheckpoint() {
	ctx := c.t.Context()
	embedded, err := engine.Start(ctx, engine.Options{DataDir: c.Settings["DATA_DIR"]})
	require.NoError(c.t, err)
	defer func() { require.NoError(c.t, embedded.Stop()) }()
	store, err := archive.Connect(c.inspected().Settings["CLICKHOUSE_URL"])
	require.NoError(c.t, err)
	defer store.Close()
	checkpoint, err := sink.DirectCheckpoint(ctx, store)
	require.NoError(c.t, err)
	checkpoint.Mark.ReadThrough -= time.Hour.Milliseconds()
	encoded, err := checkpoint.MarshalVT()
	require.NoError(c.t, err)
	require.NoError(c.t, store.SetState(ctx, "checkpoint", encoded))
}

func TestBrokenPartsComeBackUnderLoadFromS3AndMongoDB(t *testing.T) {
	if *backupKills <= 1 {
		t.Skip("a long run, for make soak")
	}
	t.Parallel()
	s := newSite(t, testenv.Mongo(t), sim.Options{Mongo: store.MongoOptions{BareBodies: true}},
		"CLICKHOUSE_URL", "", "STREAM_URL", "", "REDIS_URL", "", "DATA_DIR", t.TempDir(), "LISTEN", "127.0.0.1:0", "BACKUP_URL", testenv.PrivateS3(t).URL())
	s.load(10, 500)
	node := s.start("run")
	inside := s.inspected()
	inside.awaitCaughtUp()
	s.run(0, "backup")
	stopTraffic := s.traffic(s.sim.Run, sim.Workload{Seed: *faultSeed, Users: 10, RowsPerSecond: 30, Connections: 1})
	deleted := s.say("ann", "ben", "deleted since the backup")
	require.NoError(t, s.sim.DeleteForUser(t.Context(), "ben", deleted))
	inside.awaitJudged()
	inside.exec("ALTER TABLE bodies DETACH PARTITION ALL", "ALTER TABLE timelines DETACH PARTITION ALL")
	inside.awaitCount(0, "SELECT count() FROM system.detached_parts")
	stopTraffic()
	t.Log(s.awaitViews(node))
	s.run(0, "verify")
	t.Log(s.run(0, "status").Stdout)
}

// With no stream, what came since the backup is only in the source's log.
func TestBrokenPartsOfAPurgedArchiveComeBackWithNoOperator(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := startOnlyCopy(t, "BACKUP_URL", "file://"+dir)
	c.awaitStatus(0, "Last backup     20")
	for kill := range *backupKills {
		c.killBackup(dir, kill%30+1)
		require.True(t, c.backups()[0].Good())
	}
	c.run(0, "backup")
	require.NotEmpty(t, c.backups()[0].Base)

	deleted := c.say("ann", "ben", "deleted since the backup")
	c.inspected().awaitCaughtUp()
	c.whileDown(c.ageCheckpoint)
	require.NoError(t, c.sim.DeleteForUser(t.Context(), "ben", deleted))
	c.say("ben", "ann", "sent since the backup")
	c.inspected().awaitCaughtUp()
	c.inspected().awaitCount(1, "SELECT count() FROM state FINAL WHERE key = 'epochs'")

	// Each row must come back with the version that it had.
	const sum = `SELECT sum(hash) FROM (SELECT cityHash64(mid, version, deleted_at, data) AS hash FROM bodies FINAL
		UNION ALL SELECT cityHash64(*) FROM timelines FINAL)`
	var want uint64
	require.NoError(t, c.inspected().clickhouse().QueryRow(t.Context(), sum).Scan(&want))
	var folders []string
	require.NoError(t, c.inspected().clickhouse().QueryRow(t.Context(),
		"SELECT groupArray(data_paths[1]) FROM system.tables WHERE database = currentDatabase() AND name IN ('bodies', 'timelines')").Scan(&folders))
	c.whileDown(func() {
		for _, folder := range folders {
			c.emptyFiles(folder, "*/data.bin")
		}
	})
	c.inspected().awaitCount(1, "SELECT toUInt64(count() > 0) FROM audit_log WHERE action = 'wfarchive damage mend'")
	c.awaitStatus(0, "Last backup")
	c.inspected().awaitCount(0, "SELECT count() FROM system.detached_parts")
	c.inspected().awaitCount(want, sum)
	t.Log(c.awaitViews(c.node))

	// The machine is lost, and only the backups have the hold.
	c.run(0, "backup")
	c.run(0, "hold", "add", "--user", "ann")
	holds := c.run(0, "hold", "list").Stdout
	require.NoError(t, c.node.Stop())
	require.NoError(t, os.RemoveAll(c.Settings["DATA_DIR"]))
	restored := c.with("DATA_DIR", t.TempDir())
	restored.run(0, "restore")
	restored.awaitViews(restored.start("run"))
	require.Equal(t, holds, restored.run(0, "hold", "list").Stdout)
	require.Contains(t, restored.run(0, "promote").Stdout, fmt.Sprint("backups go to ", dir))
	require.Contains(t, restored.run(0, "backup").Stdout, "full backup")
}
