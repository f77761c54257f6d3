package e2e

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
)

func TestVerifyNamesEachDamagedRowAndRepairMendsIt(t *testing.T) {
	t.Parallel()
	bothSources(t, func(t *testing.T, sourceURL string, options sim.Options) {
		s := newSite(t, sourceURL, options)
		damages := []struct{ mutation, finding string }{
			{"bodies DELETE", "body: missing"},
			{"bodies UPDATE expire_seconds = 1", "body: differs in content"},
			{"bodies UPDATE content_type = 80", "body: differs in content"},
			{"bodies UPDATE sender = 'mallory'", "body: differs in sender"},
			{"bodies UPDATE folded_key = ''", "body: differs in searchable text"},
			{"timelines DELETE", `timeline row of user "bob": missing`},
			{"timelines UPDATE deleted_at = 1", `timeline row of user "bob": differs in being hidden`},
			{"timelines UPDATE conv = 7", `timeline row of user "bob": differs in conversation`},
		}
		var mids []int64
		for range damages {
			mids = append(mids, s.say("alice", "bob", "Secret Text"))
		}
		s.send(sim.Message{From: "alice", Target: "bob", LoseBody: true})
		node := s.start("run")
		s.awaitCaughtUp()
		require.Contains(t, s.run(0, "verify").Stdout, "1 messages have timeline rows but no body in the source")

		for i, damage := range damages {
			s.exec(fmt.Sprintf("ALTER TABLE %s WHERE mid = %d SETTINGS mutations_sync = 2", damage.mutation, mids[i]))
		}
		found := s.run(1, "verify")
		for i, damage := range damages {
			require.Regexp(t, strconv.FormatInt(mids[i], 10)+".*"+damage.finding, found.Stdout)
		}
		require.NotContains(t, found.String(), "Secret")
		s.run(0, "verify", "--to", "1h")
		require.Contains(t, s.run(1, "release", "--before", "1ms", "--yes").Stderr, "nothing was released")

		require.Contains(t, s.run(0, "verify", "--repair").Stdout, "3 missing, 8 differing, 11 repaired")
		s.run(0, "verify")
		s.awaitViews(node)
	})
}

func TestVerifyRaisesNoAlarmWhileWritesGoOn(t *testing.T) {
	t.Parallel()
	bothSources(t, func(t *testing.T, sourceURL string, options sim.Options) {
		s := newSite(t, sourceURL, options)
		mix, err := s.sim.NewMix(t.Context(), 3)
		require.NoError(t, err)
		s.start("run")
		s.awaitCaughtUp()
		defer s.traffic(mix.Run, sim.Workload{RowsPerSecond: 300, Connections: 2})()
		for range 2 {
			require.Contains(t, s.run(0, "verify").Stdout, "0 missing, 0 differing")
		}
	})
}

func TestReleasedRowsAreFreeToPurgeButEarlierDeletesStand(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{})
	s.load(20, 400)
	lastYear := time.Now().AddDate(-1, 0, 0)
	old := func() int64 { return s.send(sim.Message{From: "alice", Target: "bob", At: lastYear.AddDate(0, -1, 0)}) }
	deleted, released := old(), old()
	node := s.start("run")
	s.awaitCaughtUp()
	require.NoError(t, s.sim.DeleteForUser(t.Context(), "bob", deleted))

	s.run(2, "release", "--before", "2999-01-01")
	release := s.run(0, "release", "--before", lastYear.Format(time.DateOnly))
	require.Contains(t, release.Stderr, "do not clear them from the media store")

	// One row from the middle of the table would count as deliberate, were it not released.
	source := testenv.OpenMySQL(t, s.Settings["SOURCE_URL"])
	_, err := source.ExecContext(t.Context(), fmt.Sprintf("DELETE FROM %s WHERE _mid = %d", userTable("alice"), released))
	require.NoError(t, err)
	s.awaitCaughtUp()
	s.awaitViews(node)

	_, err = source.ExecContext(t.Context(), release.Stdout)
	require.NoError(t, err, release.Stdout)
	require.Contains(t, s.run(2, "verify", "--to", lastYear.Format(time.DateOnly)).Stdout, "nothing was verified")
	s.awaitViews(node)
}

func TestVerifyLooksForBodiesThatOnlyAuditorsSee(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{OldInstall: true}, "STREAM_URL", "")
	edited := s.send(sim.Message{From: "alice", Target: "bob", At: time.Now().AddDate(-1, 0, 0), Content: sim.Content{Text: "draft"}})
	require.NoError(t, s.sim.Edit(t.Context(), edited, sim.Content{Text: "final"}, sim.Change{}))
	recalled := s.say("alice", "carol", "regretted")
	node := s.start("run", "--backfill-since", "48h")
	s.awaitCaughtUp()
	s.run(0, "verify", "--repair")
	const texts = "SELECT uniqExact(searchable_key) FROM bodies WHERE searchable_key != ''"
	s.awaitCount(3, texts)

	// The archive has a recall, and the source the original that overtook it.
	s.exec(fmt.Sprintf(`INSERT INTO bodies SELECT * REPLACE (80 AS content_type, 'recall' AS data, '' AS searchable_key)
		FROM bodies WHERE mid = %d`, recalled))
	s.run(0, "verify")
	s.exec("ALTER TABLE bodies DELETE WHERE searchable_key IN ('draft', 'regretted') SETTINGS mutations_sync = 2")
	require.Contains(t, s.run(1, "release", "--before", "1ms", "--yes").Stderr, "1 missing, 1 differing")
	require.Contains(t, s.run(0, "verify", "--repair").Stdout, "2 repaired")
	s.run(0, "verify")
	s.awaitCount(3, texts)
	s.awaitTexts(node, "bob", "alice", "final")
}

// MariaDB, like MySQL 5.7, logs the time of a delete in whole seconds.
func TestAReleaseCoversADeleteInItsOwnSecond(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.PrivateMariaDB(t).URL(), sim.Options{}, "STREAM_URL", "")
	var mids []int64
	for range 3 {
		mids = append(mids, s.send(sim.Message{From: "alice", Target: "bob", At: time.Now().AddDate(-1, 0, 0)}))
	}
	s.start("run")
	s.awaitCaughtUp()
	source := testenv.OpenMySQL(t, s.Settings["SOURCE_URL"])
	s.run(0, "release", "--before", "1h", "--yes")
	_, err := source.ExecContext(t.Context(), fmt.Sprintf("DELETE FROM %s WHERE _mid = %d", userTable("alice"), mids[1]))
	require.NoError(t, err)
	s.awaitCount(1, "SELECT count() FROM timelines FINAL WHERE deleted_at != 0")
	require.Contains(t, s.run(0, "unhide", "--from", "1h", "--dry-run").Stdout, "0 hidden rows")
}
