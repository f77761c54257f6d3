package e2e

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
)

var diskFaultCount = flag.Int("disk-faults", 0, "faults to inject into the engine's disk; 0 is one of each kind")

// onlyCopy is an embedded archive whose source has been purged of all but the last weeks.
type onlyCopy struct {
	*site
	node   rig.Node
	random *rand.Rand
	// oldYear is a partition of bodies that the source no longer has.
	oldYear int
	// free is the bytes that the real disk had at the start.
	free uint64
}

func startOnlyCopy(t *testing.T, settings ...string) *onlyCopy {
	var disk syscall.Statfs_t
	require.NoError(t, syscall.Statfs(t.TempDir(), &disk))
	c := &onlyCopy{random: rand.New(rand.NewPCG(*faultSeed, 0)), oldYear: time.Now().Year() - 2, free: disk.Bavail * uint64(disk.Bsize)}
	// A reserve this large is safe from whatever other tests write meanwhile.
	c.site = embeddedSite(t, append(settings, "DISK_RESERVE_GB", fmt.Sprint(float64(c.free)/4/1e9))...)
	loadYears(c.site)
	c.node = c.start("run")
	c.inspected().awaitCaughtUp()
	before := time.Now().AddDate(0, -1, 0)
	c.run(0, "release", "--before", before.Format(time.DateOnly))
	require.NoError(t, c.sim.Purge(t.Context(), sim.Purge{Before: before.AddDate(0, 0, -2)}))
	c.inspected().awaitCaughtUp()
	return c
}

func (c *onlyCopy) engineDir(path ...string) string {
	return filepath.Join(append([]string{c.Settings["DATA_DIR"], "clickhouse"}, path...)...)
}

// enginePID is 0 while no engine runs.
func (c *onlyCopy) enginePID() int {
	commands, err := filepath.Glob("/proc/[0-9]*/cmdline")
	require.NoError(c.t, err)
	for _, path := range commands {
		if command, _ := os.ReadFile(path); bytes.Contains(command, []byte("--path="+c.engineDir("db")+"\x00")) {
			pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			require.NoError(c.t, err)
			return pid
		}
	}
	return 0
}

// replacingEngine runs something that ends the engine's process, and waits for the next.
func (c *onlyCopy) replacingEngine(end func(pid int)) {
	pid := c.enginePID()
	require.Positive(c.t, pid)
	end(pid)
	c.eventually(func() error {
		if now := c.enginePID(); now == pid || now == 0 {
			return fmt.Errorf("engine %d has not been replaced", pid)
		}
		return nil
	})
	c.inspected().awaitCount(1, "SELECT toUInt64(1)")
}

// setDiskFull shrinks the disk, as the engine sees it, to half the reserve, or gives it its size back.
func (c *onlyCopy) setDiskFull(full bool) {
	var hidden uint64
	if full {
		hidden = c.free - c.free/8
	}
	config := fmt.Sprintf("<clickhouse><storage_configuration><disks><default><keep_free_space_bytes>%d</keep_free_space_bytes>"+
		"</default></disks></storage_configuration></clickhouse>", hidden)
	require.NoError(c.t, os.WriteFile(c.engineDir("config.d", "size.xml"), []byte(config), 0o600))
	c.replacingEngine(func(pid int) { require.NoError(c.t, syscall.Kill(pid, syscall.SIGKILL)) })
}

// awaitStatus waits for `wfarchive status` to exit with a code and to print some words.
func (c *onlyCopy) awaitStatus(code int, words ...string) {
	c.t.Helper()
	c.eventually(func() error {
		outcome, err := c.Run(c.t.Context(), "status")
		if err == nil && (outcome.Code != code || !containsAll(outcome.Stdout, words...)) {
			err = fmt.Errorf("status does not show %q: %s", words, outcome)
		}
		return err
	})
}

func (c *onlyCopy) mergeOldYear() string {
	return fmt.Sprintf("OPTIMIZE TABLE bodies PARTITION %d FINAL", c.oldYear)
}

// mergedPart makes a part of the purged year, from a source that has the same rows, and returns its folder.
func (c *onlyCopy) mergedPart() (folder string) {
	c.inspected().exec(c.mergeOldYear(), c.mergeOldYear())
	require.NoError(c.t, c.inspected().clickhouse().QueryRow(c.t.Context(),
		"SELECT path FROM system.parts WHERE table = 'bodies' AND active AND partition = toString(?)", c.oldYear).Scan(&folder))
	return filepath.Clean(folder)
}

// whileDown kills the archive, as a power cut would, and starts it after damage is done.
func (c *onlyCopy) whileDown(damage func()) {
	c.node.Kill()
	c.eventually(func() error {
		if pid := c.enginePID(); pid != 0 {
			return fmt.Errorf("engine %d still runs", pid)
		}
		return nil
	})
	damage()
	require.NoError(c.t, c.node.Restart(c.t.Context()))
}

func (c *onlyCopy) emptyFiles(folder, pattern string) {
	files, err := filepath.Glob(filepath.Join(folder, pattern))
	require.NoError(c.t, err)
	require.NotEmpty(c.t, files)
	for _, file := range files {
		require.NoError(c.t, os.Truncate(file, 0))
	}
}

func (c *onlyCopy) faults() map[string]func() {
	return map[string]func(){
		"fail the writes of inserts": func() {
			c.replacingEngine(func(pid int) { testenv.FailWrites(c.t, pid, c.random.Uint64N(100)) })
		},
		"fail the writes of a merge": func() {
			c.replacingEngine(func(pid int) {
				conn := c.inspected().clickhouse()
				testenv.FailWrites(c.t, pid, 1000+c.random.Uint64N(2000))
				require.Error(c.t, conn.Exec(c.t.Context(), c.mergeOldYear()))
			})
		},
		"reach the reserve": func() {
			c.setDiskFull(true)
			c.awaitStage(c.node, "ingest", "halted")
			c.setDiskFull(false)
		},
		"empty files of a new part": func() {
			folder := c.mergedPart()
			pattern := []string{"skp_idx*", "data.bin", "*.txt", "*"}[c.random.IntN(4)]
			c.whileDown(func() { c.emptyFiles(folder, pattern) })
		},
		"change a byte of a new part": func() {
			file := filepath.Join(c.mergedPart(), "data.bin")
			c.whileDown(func() {
				data, err := os.ReadFile(file)
				require.NoError(c.t, err)
				data[c.random.IntN(len(data))]++
				require.NoError(c.t, os.WriteFile(file, data, 0o600))
			})
			c.replacingEngine(func(int) {})
		},
	}
}

func TestDiskFaults(t *testing.T) {
	t.Parallel()
	c := startOnlyCopy(t)
	all := c.faults()
	stopTraffic := c.traffic(c.sim.Run, sim.Workload{Seed: *faultSeed, Users: 10, RowsPerSecond: 20, Connections: 1})
	var round []string
	for range max(*diskFaultCount, len(all)) {
		if len(round) == 0 {
			round = slices.Sorted(maps.Keys(all))
			c.random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		}
		t.Log(time.Now().Format(time.TimeOnly), round[0])
		all[round[0]]()
		round = round[1:]
		c.inspected().awaitCaughtUp()
	}
	stopTraffic()
	c.whileDown(func() {})
	c.inspected().awaitCaughtUp()
	t.Log(c.awaitViews(c.node))
	c.run(0, "verify")
	c.run(0, "damage", "list")
	c.inspected().awaitCount(0, "SELECT count() FROM system.detached_parts")
}

func TestADiskAtItsReserveCanStillBeFreed(t *testing.T) {
	t.Parallel()
	c := startOnlyCopy(t)
	c.setDiskFull(true)
	c.awaitStatus(1, "disk_full", "0 days left")
	require.Contains(t, c.run(1, "doctor").Stdout, "reserve")
	c.awaitViews(c.node)
	metrics, err := c.node.Get(t.Context(), "/metrics", adminToken)
	require.NoError(t, err)
	require.True(t, containsAll(string(metrics), "wfarchive_disk_free_bytes", "wfarchive_disk_reserve_bytes", `wfarchive_disk_days_left{server=""} 0`))
	c.inspected().awaitCount(2, "SELECT count() FROM system.tables WHERE name != 'seals' AND engine_full LIKE '%max_bytes_to_merge%'")

	// Writers measure the disk every 10 s at the least, so some of these may yet be stored.
	var waiting int64
	c.eventually(func() error {
		waiting = c.say("ann", "ben", "sent while the disk is full")
		if state, _, err := c.node.Stage(t.Context(), "ingest"); err != nil || state != "halted" {
			return fmt.Errorf("ingest is %s: %w", state, err)
		}
		return nil
	})
	require.Contains(t, c.run(0, "search", "sent today").Stdout, "sent today")
	c.run(0, "erase", "--user", sim.UserID(0), "--yes")
	c.run(0, "retention", "set", "1y", "--yes")
	archive := c.inspected()
	archive.awaitCount(0, "SELECT count() FROM bodies WHERE sender = ? OR sent_at < now() - INTERVAL 367 DAY OR mid = ?", sim.UserID(0), waiting)
	archive.awaitCount(1, "SELECT count() FROM audit_log WHERE endsWith(action, 'erase')")

	c.setDiskFull(false)
	archive.awaitCount(1, "SELECT uniq(mid) FROM bodies WHERE mid = ?", waiting)
	archive.awaitCount(0, "SELECT count() FROM system.tables WHERE name != 'seals' AND engine_full LIKE '%max_bytes_to_merge%'")
	c.awaitStage(c.node, "ingest", "active")
}

func TestALostPartFailsEveryCheckUntilItIsDealtWith(t *testing.T) {
	t.Parallel()
	c := startOnlyCopy(t)
	backup := t.TempDir()
	c.run(0, "backup", backup)
	broken := c.mergedPart()
	c.whileDown(func() {
		sources, err := filepath.Glob(filepath.Join(filepath.Dir(broken), fmt.Sprint(c.oldYear, "_*")))
		require.NoError(t, err)
		for _, folder := range slices.DeleteFunc(sources, func(folder string) bool { return folder == broken }) {
			require.NoError(t, os.RemoveAll(folder))
		}
		c.emptyFiles(broken, "skp_idx*")
	})

	dates := fmt.Sprintf("from %[1]d-01-01 to %[1]d-12-31", c.oldYear)
	release := []string{"release", "--before", time.Now().AddDate(0, 0, -20).Format(time.DateOnly)}
	c.awaitStatus(1, "damaged_parts", dates, "wfarchive restore")
	for _, command := range [][]string{{"doctor"}, {"damage", "list"}, release} {
		require.Contains(t, c.run(1, command...).String(), dates)
	}
	health, _ := c.node.Get(t.Context(), "/api/health/detail", adminToken)
	require.Contains(t, string(health), dates)

	restored := c.with("DATA_DIR", t.TempDir())
	restored.run(0, "restore", backup, "--no-later-decisions")
	second := restored.start("run")
	restored.awaitViews(second)
	restored.run(0, "damage", "list")
	require.NoError(t, second.Stop())

	c.run(2, "damage", "accept")
	c.run(1, release...)
	c.run(0, "damage", "accept", "--yes")
	left, err := fs.Glob(os.DirFS(filepath.Dir(broken)), "detached/*")
	require.NoError(t, err)
	require.Empty(t, left)
	c.inspected().awaitCount(1, "SELECT count() FROM audit_log WHERE endsWith(action, 'damage accept')")
	c.run(0, release...)
}
