package mysql

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/ingest/mysql/binlog"
	"wfarchive/internal/dev/stack"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
)

func lostLog(s *site, bed testbed) {
	fileOf := func(text string) string {
		p, err := parsePosition(text)
		require.NoError(s.t, err)
		return p.File
	}
	purged := s.head()
	s.exec(deliver(1), "FLUSH BINARY LOGS", deliver(2))
	require.Eventually(s.t, func() bool { // the server keeps a file while a reader has it open
		s.exec("PURGE BINARY LOGS TO '" + fileOf(s.head()) + "'")
		return s.resume(purged).Gap != ""
	}, testTimeout, binlog.Pulse)
	err := s.followUntilNow(purged, firstVersion, new(recorder))
	require.Error(s.t, err)
	assert.False(s.t, fault.IsHalt(err))
	assert.Equal(s.t, "+2", s.replay(s.resume(purged).Position, firstVersion).summary())

	reset := func() {
		statement := "RESET BINARY LOGS AND GTIDS"
		if bed.mariaDB {
			statement = "RESET MASTER"
		}
		require.Eventually(s.t, func() bool {
			_, err := s.writer.ExecContext(s.t.Context(), statement)
			return err == nil
		}, testTimeout, binlog.Pulse)
	}
	reset()
	s.exec(deliver(3))
	before := s.head()
	_, ended := s.followLive(before)
	time.Sleep(time.Second) // files are dated in seconds
	reset()
	s.exec(deliver(4), deliver(5))
	require.Equal(s.t, fileOf(before), fileOf(s.head()))
	assert.Error(s.t, <-ended)
	assert.ErrorIs(s.t, s.followUntilNow(before, firstVersion, new(recorder)), binlog.ErrLogReset)
	resumption := s.resume(before)
	assert.Contains(s.t, resumption.Gap, "reset")
	assert.Equal(s.t, "+4, +5", s.replay(resumption.Position, firstVersion).summary())
}

func TestPromotedReplica(t *testing.T) {
	t.Parallel()
	flavors := map[string]struct {
		start            func(testing.TB, ...string) *stack.Server
		args             []string
		attach, clearLog string
	}{
		"MySQL": {testenv.PrivateMySQL, withGTIDs, "CHANGE REPLICATION SOURCE TO SOURCE_HOST='%s', SOURCE_PORT=%s, SOURCE_USER='%s', " +
			"SOURCE_PASSWORD='%s', SOURCE_AUTO_POSITION=1, GET_SOURCE_PUBLIC_KEY=1", "RESET BINARY LOGS AND GTIDS"},
		"MariaDB": {testenv.PrivateMariaDB, []string{"--log-slave-updates"}, "CHANGE MASTER TO MASTER_HOST='%s', MASTER_PORT=%s, MASTER_USER='%s', " +
			"MASTER_PASSWORD='%s', MASTER_USE_GTID=slave_pos", "RESET MASTER"},
	}
	for name, flavor := range flavors {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			primary := openSite(t, flavor.start(t, append(flavor.args, "--server-id=11")...).URL())
			replica := openSite(t, flavor.start(t, append(flavor.args, "--server-id=12")...).URL())
			primary.exec(flavor.clearLog)
			replica.exec(flavor.clearLog, "FLUSH BINARY LOGS")
			host, port, _ := net.SplitHostPort(primary.config.Addr)
			replica.exec(fmt.Sprintf(flavor.attach, host, port, primary.config.User, primary.config.Passwd), "START REPLICA")

			empty := primary.head()
			require.Contains(t, empty, `"gtids":""`)
			primary.withTables().exec(deliver(1))
			if name == "MySQL" {
				primary.exec("SET gtid_next = 'AUTOMATIC:tag'")
			}
			primary.exec(deliver(2))
			read := primary.replay(empty, firstVersion)
			require.Equal(t, "+1, +2", read.summary())
			purgeBesideReplica(t, primary, replica)
			primary.exec(deliver(3))
			level := primary.head()
			require.Eventually(t, func() bool { return replica.resume(level).Moved }, testTimeout, binlog.Pulse)
			replica.exec("STOP REPLICA", "RESET REPLICA ALL")
			idle := replica.resume(level)
			replica.exec(deliver(4))

			assert.Equal(t, "+4", replica.replay(idle.Position, firstVersion).summary())
			assert.ErrorIs(t, replica.followUntilNow(level, firstVersion, new(recorder)), errOtherServer)
			for from, want := range map[string]string{empty: "+1, +2, +3, +4", read.last().position: "+3, +4"} {
				moved := replica.resume(from)
				require.True(t, moved.Moved, moved.Gap)
				assert.Equal(t, want, replica.replay(moved.Position, firstVersion).summary())
			}

			primary.exec(deliver(5), deliver(6))
			assert.Contains(t, replica.resume(primary.head()).Gap, "lacks transactions")
			withoutGTIDs, _ := parsePosition(level)
			withoutGTIDs.GTIDs = nil
			assert.Contains(t, replica.resume(withoutGTIDs.String()).Gap, "without GTIDs")
			replica.exec("FLUSH BINARY LOGS")
			require.Eventually(t, func() bool {
				newest, _ := parsePosition(replica.head())
				replica.exec("PURGE BINARY LOGS TO '" + newest.File + "'")
				return strings.Contains(replica.resume(level).Gap, "does not reach back")
			}, testTimeout, binlog.Pulse)
		})
	}
}

func TestServerFaults(t *testing.T) {
	t.Parallel()
	server := testenv.PrivateMySQL(t, "--plugin-load-add=semisync_source.so", "--binlog-ignore-db=unlogged", "--log-replica-updates=OFF")

	t.Run("a commit that waits for a replica", func(t *testing.T) {
		s, admin := newSite(t, server.URL()), openSite(t, server.URL())
		for i, modes := range [][]string{{"OFF"}, {"OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"}} {
			for _, mode := range modes {
				admin.exec("SET GLOBAL enforce_gtid_consistency = ON", "SET GLOBAL gtid_mode = "+mode)
			}
			admin.exec("SET GLOBAL rpl_semi_sync_source_timeout = 600000", "SET GLOBAL rpl_semi_sync_source_enabled = ON")
			committed := make(chan error)
			go func() {
				_, err := s.writer.ExecContext(t.Context(), deliver(1))
				committed <- err
			}()
			require.Eventually(t, func() bool {
				status, _ := queryPairs(t.Context(), admin.db, "SHOW GLOBAL STATUS LIKE 'Rpl_semi%wait_sessions'")
				return status["rpl_semi_sync_source_wait_sessions"] == "1"
			}, testTimeout, time.Millisecond)
			require.Equal(t, i, s.readAll().Rows())
			ctx, cancel := context.WithTimeout(t.Context(), 700*time.Millisecond)
			_, err := s.Head(ctx)
			cancel()
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			admin.exec("SET GLOBAL rpl_semi_sync_source_enabled = OFF")
			s.head()
			assert.Equal(t, i+1, s.readAll().Rows())
			require.NoError(t, <-committed)
		}
	})

	t.Run("settings", func(t *testing.T) {
		s := newSite(t, server.URL())
		head := s.head()
		for _, c := range [][3]string{
			{"SET GLOBAL binlog_format = MIXED", "SET GLOBAL binlog_format = ROW", "SET PERSIST binlog_format = ROW;"},
			{"SET GLOBAL binlog_row_image = NOBLOB", "SET GLOBAL binlog_row_image = FULL", "SET PERSIST binlog_row_image = FULL;"},
			// The channel is never started.
			{"CHANGE REPLICATION SOURCE TO SOURCE_HOST='127.0.0.1'", "RESET REPLICA ALL", "log_replica_updates=ON"},
		} {
			s.exec(c[0])
			_, err := s.Resume(t.Context(), head)
			assert.Contains(t, remedyOf(t, err), c[2])
			s.exec(c[1])
		}
		s.exec("CREATE DATABASE unlogged")
		_, err := openSite(t, editURL(t, s.url, func(u *url.URL) { u.Path = "/unlogged" })).Resume(t.Context(), head)
		assert.Contains(t, remedyOf(t, err), "remove binlog-ignore-db=unlogged")
		_, err = s.Resume(t.Context(), `{"token":"826"}`)
		assert.Contains(t, remedyOf(t, err), "source URL")
	})

	t.Run("TLS", func(t *testing.T) {
		s := newSite(t, server.URL())
		s.exec("CREATE USER secure IDENTIFIED BY 'secret' REQUIRE SSL", "GRANT SELECT, REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO secure")
		withQuery := func(query string) string {
			return editURL(t, s.url, func(u *url.URL) { u.User, u.RawQuery = url.UserPassword("secure", "secret"), query })
		}
		_, err := Open(t.Context(), withQuery("tls=true"))
		assert.ErrorContains(t, err, "certificate")
		s.Source, err = Open(t.Context(), withQuery("tls=skip-verify"))
		require.NoError(t, err)
		defer s.Close()
		assert.Equal(t, "+1", s.logOf(deliver(1)).summary())
	})

	t.Run("a damaged event", func(t *testing.T) {
		s := newSite(t, server.URL())
		from := s.head()
		s.exec("INSERT INTO t_user_messages_0 (_mid, _uid) VALUES (1, 'to be damaged')", deliver(2), "FLUSH BINARY LOGS")
		rows, err := query(t.Context(), s.db, "SELECT @@log_bin_basename")
		require.NoError(t, err)
		start, _ := parsePosition(from)
		path := filepath.Join(filepath.Dir(rows[0][0]), start.File)
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(content), "to be damaged", "is so damaged", 1)), 0o600))
		assert.Equal(t, "unreadable, +2", s.replay(from, firstVersion).summary())
	})

	t.Run("a crash", func(t *testing.T) {
		s := newSite(t, server.URL())
		first, firstEnded := s.followLive(s.head())
		second, _ := s.followLive(s.head())
		s.exec(deliver(1))
		for _, log := range []*recorder{first, second} {
			s.awaitReadThroughNow(log)
			assert.Equal(t, "+1", log.summary(), "two readers leave each other alone")
		}
		status, err := queryPairs(t.Context(), s.db, "SHOW GLOBAL STATUS LIKE 'Com_kill'")
		require.NoError(t, err)
		assert.Equal(t, "0", status["com_kill"])

		server.Kill()
		require.False(t, fault.IsHalt(<-firstEnded))
		require.NoError(t, server.Restart(t.Context()))
		openSite(t, s.url).exec(deliver(2))
		resumption := s.resume(first.last().position)
		assert.Empty(t, resumption.Gap)
		assert.Equal(t, "+2", s.replay(resumption.Position, first.last().version).summary())
	})
}

func remedyOf(t testing.TB, err error) string {
	t.Helper()
	var halt *fault.Halt
	require.ErrorAs(t, err, &halt)
	return halt.Remedy
}
