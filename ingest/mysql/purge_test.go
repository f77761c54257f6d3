package mysql

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/ingest/purging"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
)

const purged = "t_user_messages_0"

// fill gives the table 10 to the power of digits rows, with the even mids from 2 up.
func (s *site) fill(digits int) {
	s.exec(strings.Replace(manyRows(purged+" (_mid)", ")", digits), "SELECT ", "SELECT 2 * (", 1), "ANALYZE TABLE "+purged)
}

func (s *site) rows(text string) string {
	s.t.Helper()
	rows, err := query(s.t.Context(), s.writer, text)
	require.NoError(s.t, err)
	return fmt.Sprint(rows)
}

func (s *site) plan(below int64) purging.Table {
	s.t.Helper()
	survey, err := s.Survey(s.t.Context(), below)
	require.NoError(s.t, err)
	tables := purging.InOrder(survey.Tables)
	require.Len(s.t, tables, 1)
	return tables[0]
}

func jobBelow(below int64) purging.Job {
	return purging.Job{
		Watch: purging.NewWatch(below), Pace: func(context.Context) error { return nil },
		Advanced: func(int64) {}, Waiting: func(string) {}, Shrunk: func(string) {},
	}
}

func (s *site) beginPurge(job purging.Job) purging.Session {
	s.t.Helper()
	session, err := s.BeginPurge(s.t.Context(), job)
	require.NoError(s.t, err)
	s.t.Cleanup(session.Close)
	return session
}

// Chat changes the table and a mirror of it alike, between the purge's steps and beside them.
func TestAPurgeKeepsEveryRowThatStaysOrIsWritten(t *testing.T) {
	t.Parallel()
	for method, below := range map[purging.Method]int64{purging.Copy: 12_000, purging.Delete: 4800, purging.Empty: 30_000} {
		t.Run(string(method), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, testenv.MySQL(t))
			s.fill(4)
			s.exec("CREATE TABLE mirror LIKE "+purged, "INSERT INTO mirror SELECT * FROM "+purged)
			table := s.plan(below)
			require.Equal(t, []any{method, min(below/2-1, 10_000)}, []any{table.Method, table.Rows})

			var turn sync.Mutex
			random, id := rand.New(rand.NewPCG(1, uint64(below))), 100_000
			chat := func() {
				turn.Lock()
				defer turn.Unlock()
				id++
				even := 2 * random.Int64N(10_000)
				statement := []string{
					fmt.Sprintf("INSERT INTO %%s (id, _mid, _seq) VALUES (%d, %[1]d, 1)", id),
					fmt.Sprintf("INSERT INTO %%s (id, _mid, _seq) VALUES (%d, %d, 1)", id, even+1),
					fmt.Sprintf("UPDATE %%s SET _seq = %d WHERE _mid = %d", id, even),
					fmt.Sprintf("DELETE FROM %%s WHERE _mid = %d", even),
				}[random.IntN(4)]
				result, err := s.writer.ExecContext(t.Context(), fmt.Sprintf(statement, purged))
				if !assert.NoError(t, err) {
					return
				}
				if changed, _ := result.RowsAffected(); changed > 0 {
					_, err = s.writer.ExecContext(t.Context(), fmt.Sprintf(statement, "mirror"))
					assert.NoError(t, err)
				}
			}
			job := jobBelow(below)
			job.Pace = func(context.Context) error {
				for range 10 {
					chat()
				}
				return nil
			}
			session := s.beginPurge(job)
			running, done := context.WithCancel(t.Context())
			var beside sync.WaitGroup
			beside.Go(func() {
				for running.Err() == nil {
					chat()
					time.Sleep(2 * time.Millisecond)
				}
			})
			err := session.Purge(t.Context(), table)
			done()
			beside.Wait()
			require.NoError(t, err)
			assert.Equal(t, s.rows(fmt.Sprintf("SELECT * FROM mirror WHERE _mid >= %d OR _seq > 0 ORDER BY id", below)), s.rows("SELECT * FROM "+purged+" ORDER BY id"))
			assert.Equal(t, "[]", s.rows("SHOW TABLES LIKE 'wfarchive%'"))
		})
	}
}

func TestAPurgeGivesWayToATransactionAndSparesWhatItWrites(t *testing.T) {
	t.Parallel()
	for _, below := range []int64{10, 150, 300} {
		s := newSite(t, testenv.MySQL(t))
		s.fill(2)
		table, job, chat := s.plan(below), jobBelow(below), openSite(t, s.url)
		waiting, waited := context.WithCancel(t.Context())
		job.Waiting = func(string) { waited() }
		session, ended := s.beginPurge(job), make(chan error)
		s.exec("BEGIN", "UPDATE t_user_messages_0 SET _seq = 7 WHERE _mid = 4")
		go func() { ended <- session.Purge(t.Context(), table) }()
		if table.Method == purging.Delete {
			require.Eventually(t, func() bool {
				return chat.rows("SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'DELETE%"+s.database+"%'") == "[[1]]"
			}, testTimeout, 10*time.Millisecond)
		} else {
			<-waiting.Done()
			// This would wait for the transaction if it queued behind the purge.
			chat.exec(deliver(1000), "DELETE FROM t_user_messages_0 WHERE _mid = 1000")
		}
		s.exec("COMMIT")
		require.NoError(t, <-ended, table.Method)
		assert.Equal(t, "[[4 7]]", s.rows(fmt.Sprintf("SELECT _mid, _seq FROM t_user_messages_0 WHERE _mid < %d", below)), table.Method)
		assert.Equal(t, fmt.Sprint([][]int64{{table.Kept}}), s.rows(fmt.Sprintf("SELECT COUNT(*) FROM t_user_messages_0 WHERE _mid >= %d", below)))
	}
}

func TestWhatAPurgeLogs(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t))
	s.exec("ALTER TABLE " + purged + " ADD doubled BIGINT AS (_mid * 2), ADD note INT INVISIBLE DEFAULT 3, MODIFY _uid VARCHAR(64) NOT NULL DEFAULT 'alice' FIRST")
	s.fill(1)
	s.exec("UPDATE " + purged + " SET note = 5")
	from := s.head()
	for _, below := range []int64{3, 18, 100} {
		session, err := s.BeginPurge(t.Context(), jobBelow(below))
		require.NoError(t, err)
		require.NoError(t, session.Purge(t.Context(), s.plan(below)))
		session.Close()
		if below == 18 {
			assert.Equal(t, "[[36 5] [40 5] [66 3]]", s.rows("SELECT doubled, note FROM "+purged+" ORDER BY _mid"))
		}
		s.exec(deliver(below + 30))
	}
	assert.Equal(t, "-2, end, +33, trimmed t_user_messages_0 below 18, +48, emptied t_user_messages_0, +130", s.replay(from, firstVersion).summary())
}

func TestAPurgeKeepsWhatANewTableWouldLack(t *testing.T) {
	t.Parallel()
	for change, kept := range map[string]string{
		"CREATE TRIGGER noting BEFORE INSERT ON " + purged + " FOR EACH ROW SET NEW._seq = 1": "SHOW TRIGGERS",
		"ALTER TABLE " + purged + " ADD INDEX added (_seq)":                                   "SHOW INDEX FROM " + purged + " WHERE Key_name = 'added'",
		"CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES " + purged + " (id))":        "SELECT 1 FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE() AND referenced_table_name = '" + purged + "'",
	} {
		s := newSite(t, testenv.MySQL(t))
		s.fill(1)
		table, job := s.plan(18), jobBelow(18)
		changed := sync.OnceFunc(func() { s.exec(change) })
		job.Advanced = func(int64) { changed() }
		require.NoError(t, s.beginPurge(job).Purge(t.Context(), table))
		assert.Equal(t, "[[18] [20]]", s.rows("SELECT _mid FROM "+purged+" ORDER BY _mid"))
		assert.NotEqual(t, "[]", s.rows(kept), change)
	}
}

func TestWhatStopsAPurge(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t, testenv.MySQL(t)), t.Context()
	s.fill(1)
	table, session := s.plan(100), s.beginPurge(jobBelow(100))
	_, err := s.BeginPurge(ctx, jobBelow(100))
	require.ErrorContains(t, err, "another purge")

	s.exec("CREATE TABLE restored LIKE "+purged, "INSERT INTO restored (_mid) VALUES (5)", "RENAME TABLE "+purged+" TO former, restored TO "+purged)
	require.ErrorContains(t, session.Purge(ctx, table), "replaced by someone else")
	assert.Equal(t, "[[5]]", s.rows("SELECT _mid FROM "+purged))

	s.exec("ALTER TABLE " + purged + " ENGINE = MyISAM")
	_, err = s.Survey(ctx, 100)
	require.ErrorContains(t, err, "ENGINE = InnoDB")
}

func TestTheGrantThatIsPrintedIsEnoughToPurge(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t, testenv.MySQL(t)), t.Context()
	s.fill(1)
	s.exec("CREATE USER "+s.database, "GRANT SELECT ON "+s.database+".* TO "+s.database, "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO "+s.database)
	defer s.exec("DROP USER " + s.database)
	limited := openSite(t, editURL(t, s.url, func(u *url.URL) { u.User = url.User(s.database) }))
	table := limited.plan(18)
	var halt *fault.Halt
	require.ErrorAs(t, limited.CheckPurge(ctx, nil), &halt)
	s.exec(strings.TrimPrefix(halt.Remedy, "run "))
	require.NoError(t, limited.CheckPurge(ctx, nil))
	require.ErrorContains(t, limited.CheckPurge(ctx, []string{s.config.Addr}), "is not a replica")
	require.NoError(t, limited.beginPurge(jobBelow(18)).Purge(ctx, table))
	assert.Equal(t, "[[2]]", s.rows("SELECT COUNT(*) FROM "+purged))
}

func TestPurgeScript(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t))
	s.fill(4)
	s.exec("INSERT INTO t_user_messages_0 (_mid) SELECT _mid FROM t_user_messages_0", deliver(5), deliver(20_001),
		"INSERT INTO t_group_messages_0 (_mid) VALUES (1)", "INSERT INTO t_messages_0 (_mid, _data) VALUES (1, '')")
	size := func() uint64 {
		return number(strings.Trim(s.rows("SELECT file_size FROM information_schema.innodb_tablespaces WHERE name = '"+s.database+"/"+purged+"'"), "[]"))
	}
	before := size()
	script, err := s.PurgeScript(t.Context(), 20_001)
	require.NoError(t, err)
	// The script was written for a table of old rows only.
	s.exec("INSERT INTO t_group_messages_0 (_mid) VALUES (20002)")
	for range 2 {
		s.exec(strings.Split(strings.TrimSuffix(script, ";\n"), ";\n")...)
	}
	assert.Equal(t, "[[20001] [20002]]", s.rows("SELECT _mid FROM t_user_messages_0 UNION ALL SELECT _mid FROM t_group_messages_0 UNION ALL SELECT _mid FROM t_messages_0"))
	assert.Less(t, size(), before/4)
	assert.Equal(t, "[[]]", s.rows("INSERT INTO t_messages_0 (_mid, _data) VALUES (1, ''); SELECT NULLIF(id, 1) FROM t_messages_0"), "a truncated table counts from 1 again")
}

// purgeBesideReplica is part of the test that has a replica, of MySQL and of MariaDB.
func purgeBesideReplica(t *testing.T, primary, replica *site) {
	ctx := t.Context()
	s := newSite(t, primary.url)
	s.fill(1)
	s.exec("INSERT INTO t_group_messages_0 (_mid) VALUES (1)")
	survey, err := s.Survey(ctx, 18)
	require.NoError(t, err)
	require.Equal(t, purging.ReplicasWarning, survey.Warnings[len(survey.Warnings)-1].Code)
	job := jobBelow(18)
	job.Replicas = []string{replica.config.Addr}
	require.NoError(t, s.CheckPurge(ctx, job.Replicas))
	session := s.beginPurge(job)
	awaitLag := func(want string) {
		require.Eventually(t, func() bool {
			reason, err := session.Lagging(ctx)
			return err == nil && strings.HasSuffix(reason, want) && (reason == "") == (want == "")
		}, testTimeout, 50*time.Millisecond, want)
	}
	replica.exec("STOP REPLICA SQL_THREAD")
	awaitLag("stopped replicating")
	for _, table := range purging.InOrder(survey.Tables) {
		require.NoError(t, session.Purge(ctx, table))
	}
	replica.exec("START REPLICA")
	awaitLag("")
	require.Eventually(t, func() bool {
		left, _ := query(ctx, replica.db, fmt.Sprintf("SELECT _mid FROM %s UNION ALL SELECT _mid FROM %s ORDER BY 1", s.qualified(purged), s.qualified("t_group_messages_0")))
		return fmt.Sprint(left) == "[[18] [20]]"
	}, testTimeout, 50*time.Millisecond)

	// Where rows come from another server, a lock proves nothing.
	shared := openSite(t, editURL(t, replica.url, func(u *url.URL) { u.Path = "/" + s.database }))
	assert.Equal(t, purging.Delete, shared.plan(100).Method)
}
