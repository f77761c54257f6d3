package engine_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/engine"
	"wfarchive/internal/toolcache"
)

// ownerVariable turns the test binary into a process that owns an engine on that directory.
const ownerVariable = "ENGINE_TEST_OWNER"

func TestMain(m *testing.M) {
	engine.RunIfChild()
	if err := engine.Fetch(context.Background(), os.Stderr); err != nil {
		panic(err)
	}
	if dir := os.Getenv(ownerVariable); dir != "" {
		e, err := engine.Start(context.Background(), engine.Options{DataDir: dir})
		if err != nil {
			panic(err)
		}
		fmt.Println(e.URL())
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	m.Run()
}

func start(t *testing.T, opts engine.Options) *engine.Engine {
	t.Helper()
	e, err := engine.Start(t.Context(), opts)
	require.NoError(t, err)
	t.Cleanup(e.Kill)
	return e
}

func parse(t *testing.T, address string) *url.URL {
	t.Helper()
	u, err := url.Parse(address)
	require.NoError(t, err)
	u.Path = ""
	return u
}

func connect(t *testing.T, address string) clickhouse.Conn {
	t.Helper()
	return testenv.OpenClickHouse(t, parse(t, address).String())
}

func run(t *testing.T, conn clickhouse.Conn, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		require.NoError(t, conn.Exec(t.Context(), statement), statement)
	}
}

func value(t *testing.T, conn clickhouse.Conn, query string) (text string) {
	t.Helper()
	require.NoError(t, conn.QueryRow(t.Context(), "SELECT toString(("+query+"))").Scan(&text), query)
	return text
}

func fill(t *testing.T, conn clickhouse.Conn) {
	t.Helper()
	run(t, conn, "CREATE DATABASE d", "CREATE TABLE d.t (n UInt64) ENGINE MergeTree ORDER BY n", "INSERT INTO d.t SELECT * FROM numbers(100)")
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waiting until "+what)
	}
}

func TestOnlyThePasswordGetsIn(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for range 2 {
		e := start(t, engine.Options{DataDir: dir})
		for _, user := range []*url.Userinfo{nil, url.User("default"), url.User(engine.User), url.UserPassword(engine.User, "wrong")} {
			stranger := parse(t, e.URL())
			stranger.User = user
			var refusal *clickhouse.Exception
			require.ErrorAs(t, connect(t, stranger.String()).Ping(t.Context()), &refusal, "user %s", user)
		}
		require.NoError(t, connect(t, e.URL()).Ping(t.Context()))
		e.Kill()
	}
	for path, mode := range map[string]os.FileMode{"clickhouse": 0o700, "clickhouse/access.json": 0o600} {
		info, err := os.Stat(filepath.Join(dir, path))
		require.NoError(t, err)
		require.Equal(t, mode, info.Mode().Perm(), path)
	}
}

func TestEngineSurvivesBrokenClients(t *testing.T) {
	t.Parallel()
	e := start(t, engine.Options{DataDir: t.TempDir()})
	pid := e.PID()
	for _, greeting := range []string{"", "\x00\x05hel", "GET / HTTP/1.0\r\n\r\n"} {
		conn, err := net.Dial("tcp", parse(t, e.URL()).Host)
		require.NoError(t, err)
		_, err = io.WriteString(conn, greeting)
		require.NoError(t, err)
		require.NoError(t, connect(t, e.URL()).Ping(t.Context()))
		require.NoError(t, conn.(*net.TCPConn).SetLinger(0)) // a reset, as from a killed client
		require.NoError(t, conn.Close())
	}
	fill(t, connect(t, e.URL()))
	require.Equal(t, pid, e.PID())
}

func TestOneEnginePerDirectory(t *testing.T) {
	t.Parallel()
	opts := engine.Options{DataDir: filepath.Join(t.TempDir(), "a <b> & 'c' 档案")}
	_, err := engine.URL(opts.DataDir)
	require.ErrorIs(t, err, engine.ErrNotRunning)

	first := start(t, opts)
	_, err = engine.Start(t.Context(), opts)
	require.ErrorIs(t, err, engine.ErrLocked)
	found, err := engine.URL(opts.DataDir)
	require.NoError(t, err)
	require.Equal(t, first.URL(), found)
	t.Run("fill", func(t *testing.T) { fill(t, connect(t, found)) })

	require.NoError(t, first.Stop())
	_, err = engine.URL(opts.DataDir)
	require.ErrorIs(t, err, engine.ErrNotRunning)

	squatter, err := net.Listen("tcp", parse(t, found).Host)
	require.NoError(t, err)
	defer squatter.Close()
	require.Equal(t, "100", value(t, connect(t, start(t, opts).URL()), "SELECT count() FROM d.t"))
}

func TestCrashedEngineComesBackWithItsData(t *testing.T) {
	t.Parallel()
	e := start(t, engine.Options{DataDir: t.TempDir()})
	fill(t, connect(t, e.URL()))
	for range 2 {
		crashed := e.PID()
		require.NoError(t, syscall.Kill(crashed, syscall.SIGKILL))
		eventually(t, "a new child answers", func() bool { return e.PID() != crashed })
		conn := connect(t, e.URL())
		require.Equal(t, "100", value(t, conn, "SELECT count() FROM d.t"))
		require.Equal(t, "Atomic", value(t, conn, "SELECT engine FROM system.databases WHERE name = 'd'"))
		require.NoError(t, conn.Close())
	}
	require.NoError(t, e.Stop())
	require.ErrorIs(t, syscall.Kill(e.PID(), 0), syscall.ESRCH)
}

func TestEngineDiesWithItsParent(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	owner := exec.CommandContext(t.Context(), os.Args[0])
	owner.Env = append(os.Environ(), ownerVariable+"="+dir)
	_, err := owner.StdinPipe()
	require.NoError(t, err)
	output, err := owner.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, owner.Start())
	lines := bufio.NewScanner(output)
	require.True(t, lines.Scan())
	fill(t, connect(t, lines.Text()))

	require.NoError(t, owner.Process.Kill())
	require.Error(t, owner.Wait())

	// The lock is free only if the orphan is gone.
	successor := start(t, engine.Options{DataDir: dir})
	require.Equal(t, lines.Text(), successor.URL())
	require.Equal(t, "100", value(t, connect(t, successor.URL()), "SELECT count() FROM d.t"))
}

func TestEngineOutlivesSIGTERMMeantForItsParent(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	e, err := engine.Start(ctx, engine.Options{DataDir: t.TempDir()})
	cancel()
	require.NoError(t, err)
	t.Cleanup(e.Kill)
	pid := e.PID()
	require.NoError(t, syscall.Kill(pid, syscall.SIGTERM))
	fill(t, connect(t, e.URL()))
	require.Equal(t, pid, e.PID())
}

func TestEngineDoesAServersWork(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	conn := connect(t, start(t, engine.Options{DataDir: dir, Config: "<macros><shard>7</shard></macros>"}).URL())
	require.Equal(t, "7", value(t, conn, "SELECT getMacro('shard')"))
	require.Equal(t, "false", value(t, conn, "SELECT getSetting('async_insert')"))

	fill(t, conn)
	run(t, conn, "DELETE FROM d.t WHERE n < 10", "ALTER TABLE d.t DELETE WHERE n < 20 SETTINGS mutations_sync = 1",
		"BACKUP DATABASE d TO File('first')", "RESTORE DATABASE d AS restored FROM File('first')")
	require.Equal(t, "80", value(t, conn, "SELECT count() FROM restored.t"))
	require.DirExists(t, filepath.Join(engine.BackupDir(dir), "first"))

	for range 12 {
		run(t, conn, "INSERT INTO d.t VALUES (1000)")
	}
	eventually(t, "parts are merged", func() bool {
		return value(t, conn, "SELECT max(level) > 0 FROM system.parts WHERE database = 'd' AND table = 't'") == "1"
	})

	run(t, conn, "CREATE TABLE d.expiring (at DateTime) ENGINE MergeTree ORDER BY at TTL at", "INSERT INTO d.expiring VALUES (now() + 1)")
	eventually(t, "rows expire", func() bool { return value(t, conn, "SELECT count() FROM d.expiring") == "0" })

	run(t, conn, "SYSTEM FLUSH LOGS")
	require.Equal(t, "0", value(t, conn, "SELECT count() FROM system.tables WHERE name LIKE '%query%log'"))
}

func TestQueriesStayOutOfTheEngineLog(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	e := start(t, engine.Options{DataDir: dir})
	conn := connect(t, e.URL())
	run(t, conn, "SELECT 'keyword'")
	require.Error(t, conn.Exec(t.Context(), "SELECT toInt8('keyword')"))
	require.NoError(t, conn.Close())
	require.NoError(t, e.Stop())
	log, err := os.ReadFile(filepath.Join(dir, "clickhouse", "engine.log"))
	require.NoError(t, err)
	require.Empty(t, strings.TrimSpace(string(log)))
}

func TestQueryLogCanBeTurnedOn(t *testing.T) {
	t.Parallel()
	conn := connect(t, start(t, engine.Options{DataDir: t.TempDir(), QueryLog: true}).URL())
	run(t, conn, "SELECT 42", "SYSTEM FLUSH LOGS")
	require.Equal(t, "1", value(t, conn, "SELECT count() FROM system.query_log WHERE query = 'SELECT 42' AND type = 'QueryFinish'"))
}

func TestFailedStartSaysWhyAndFreesTheDirectory(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, err := engine.Start(t.Context(), engine.Options{DataDir: dir, Config: "<unclosed>"})
	require.ErrorContains(t, err, "extra.xml")

	taken, err := strconv.Atoi(parse(t, start(t, engine.Options{DataDir: dir}).URL()).Port())
	require.NoError(t, err)
	_, err = engine.Start(t.Context(), engine.Options{DataDir: t.TempDir(), Port: taken})
	require.ErrorContains(t, err, "Address already in use")
}

func TestMissingLibraryNamesTheCommand(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	_, err := engine.Start(t.Context(), engine.Options{DataDir: t.TempDir()})
	require.ErrorContains(t, err, "wfarchive engine fetch")

	t.Setenv("PATH", "")
	require.ErrorContains(t, engine.Fetch(t.Context(), io.Discard), "install Node.js")
}

func TestDamagedLibraryNamesTheCommand(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	dir, err := toolcache.Ensure(t.Context(), engine.LibraryEntry, io.Discard, func(string) error { return nil })
	require.NoError(t, err)
	_, err = engine.Start(t.Context(), engine.Options{DataDir: t.TempDir()})
	require.ErrorContains(t, err, "delete "+dir+" and run `wfarchive engine fetch`")
}
