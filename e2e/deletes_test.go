package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/rig"
	"wfarchive/internal/sim"
	"wfarchive/internal/sim/store"
	"wfarchive/internal/testenv"
	"wfarchive/schema"
)

func userTable(user string) string { return schema.UserTable.Table(schema.TimelineShard(user)) }

// texts returns what a user reads in a private chat, newest first.
func (s *site) texts(node rig.Node, user, peer string) (texts []string, err error) {
	messages, err := node.FetchAll(s.t.Context(), s.im.AuthCode(user), rig.Request{ConvType: new(int32), ConvTarget: peer})
	for _, message := range messages {
		texts = append(texts, message.Payload.SearchableContent)
	}
	return texts, err
}

func (s *site) awaitTexts(node rig.Node, user, peer string, want ...string) {
	s.t.Helper()
	s.eventually(func() error {
		got, err := s.texts(node, user, peer)
		if err == nil && fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
			err = fmt.Errorf("%s reads %q, not %q", user, got, want)
		}
		return err
	})
}

func TestUnannouncedPurgesOfASmallSiteChangeNothing(t *testing.T) {
	t.Parallel()
	bothSources(t, func(t *testing.T, sourceURL string, options sim.Options) {
		s := newSite(t, sourceURL, options)
		s.load(20, 600)
		monthsAgo := func(months int) time.Time { return time.Now().AddDate(0, -months, 0) }
		first, second := sim.UserID(0), sim.UserID(1)
		oldForOne := s.send(sim.Message{From: first, Target: second, At: monthsAgo(20)})
		oldForAll := s.send(sim.Message{From: first, Target: second, At: monthsAgo(14)})
		node := s.start("run")
		s.awaitCaughtUp()

		// These stay deleted, though the purges that follow take their neighbours.
		require.NoError(t, s.sim.DeleteForUser(t.Context(), first, oldForOne))
		require.NoError(t, s.sim.DeleteBody(t.Context(), oldForAll))
		s.awaitJudged()

		require.NoError(t, s.sim.Purge(t.Context(), sim.Purge{Before: monthsAgo(18), Limit: 1}))
		s.awaitJudged()
		s.awaitViews(node)

		// With ingest away, two purges are judged in hindsight.
		require.NoError(t, node.Stop())
		require.NoError(t, s.sim.Purge(t.Context(), sim.Purge{Before: monthsAgo(12), ByDate: true}))
		require.NoError(t, s.sim.Purge(t.Context(), sim.Purge{Before: monthsAgo(6), Limit: 7}))
		require.NoError(t, node.Restart(t.Context()))
		s.awaitJudged()
		// This empties a table, and is no purge.
		require.NoError(t, s.sim.DestroyUser(t.Context(), sim.UserID(5)))
		s.awaitJudged()
		s.awaitViews(node)
		require.Contains(t, s.run(0, "verify").Stdout, "only in the archive")
	})
}

func TestOneHugeTransactionIsAPurge(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{})
	s.say("alice", "bob", "kept")
	// Many times what ingest and the sink may hold at once. The benchmarks delete millions.
	const rows = 300_000
	source := testenv.OpenMySQL(t, s.Settings["SOURCE_URL"])
	table, first := userTable("alice"), schema.FirstMid(time.Now().AddDate(-1, 0, 0))
	_, err := source.ExecContext(t.Context(), fmt.Sprintf(`SET SESSION sql_log_bin = 0, cte_max_recursion_depth = %[3]d;
		ALTER TABLE %[1]s DROP KEY message_seq_uid_index, DROP KEY message_mid_line_uid_index, DROP KEY user_messages_conv_index;
		INSERT INTO %[1]s (_mid, _uid, _seq, _type, _target)
		WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %[3]d)
		SELECT %[2]d + i, CONCAT('user', i %% 3), i, 1, CONCAT('group', i %% 5) FROM n;
		SET SESSION sql_log_bin = 1`, table, first, rows))
	require.NoError(t, err)
	s.start("run", "--backfill=false")
	s.awaitCaughtUp()

	_, err = source.ExecContext(t.Context(), fmt.Sprintf("DELETE FROM %s WHERE _mid <= %d", table, first+rows))
	require.NoError(t, err)
	s.awaitJudged()
	s.awaitCount(rows, "SELECT count() FROM timelines FINAL")
	require.Contains(t, s.run(0, "unhide", "--from", "1h", "--dry-run").Stdout, "0 hidden rows would")
	s.awaitCount(1, "SELECT uniqExact(first_version) FROM purges")
}

func TestUnhideReversesDeletesButNoRecall(t *testing.T) {
	t.Parallel()
	bothSources(t, func(t *testing.T, sourceURL string, options sim.Options) {
		s := newSite(t, sourceURL, options)
		node := s.start("run")
		s.say("alice", "bob", "first")
		earlier, forBob, forAll := s.say("alice", "bob", "deleted earlier"), s.say("alice", "bob", "for bob"), s.say("alice", "bob", "for all")
		recalled, later := s.say("alice", "bob", "recalled"), s.say("alice", "bob", "deleted later")
		s.awaitCaughtUp()
		require.NoError(t, s.sim.DeleteForUser(t.Context(), "bob", earlier))
		s.awaitCaughtUp()

		from := time.Now().Format(time.RFC3339Nano)
		require.NoError(t, errors.Join(
			s.sim.DeleteForUser(t.Context(), "bob", forBob), s.sim.DeleteBody(t.Context(), forAll), s.sim.Recall(t.Context(), recalled, sim.Change{})))
		s.awaitTexts(node, "bob", "alice", "deleted later", "", "first")
		s.awaitCaughtUp()
		require.Contains(t, s.run(0, "unhide", "--from", from, "--to", "2999-01-01").Stdout, "2 hidden rows are shown again")
		require.NoError(t, s.sim.DeleteForUser(t.Context(), "bob", later))
		s.awaitTexts(node, "bob", "alice", "", "for all", "for bob", "first")

		// The decision outlives the database.
		s.exec("DROP DATABASE " + s.database() + " SYNC")
		s.say("alice", "bob", "after the rebuild")
		s.awaitTexts(node, "bob", "alice", "after the rebuild", "", "for all", "for bob", "first")
	})
}

func TestExpiryByTTLIsAPurge(t *testing.T) {
	t.Parallel()
	server := testenv.PrivateMongo(t, "--setParameter", "ttlMonitorSleepSecs=1")
	s := newSite(t, server.URL(), sim.Options{Mongo: store.MongoOptions{TTL: 3 * time.Second}})
	node := s.start("run")
	s.awaitCaughtUp()
	s.say("alice", "bob", "outlives the source")
	s.awaitViews(node)
	s.eventually(func() error {
		if outcome, _ := s.Run(t.Context(), "verify"); !containsAll(outcome.Stdout, "Compared 0 rows", "3 rows are only in the archive") {
			return errors.New(outcome.String())
		}
		return nil
	})
	s.awaitJudged()
	s.awaitCount(0, "SELECT count() FROM bodies WHERE deleted_at != 0")
	s.awaitCount(0, "SELECT count() FROM purges")
	s.awaitViews(node)
}

func TestAPurgeLostWithTheTopicRevealsNoEarlierDelete(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{})
	sendAt := func(text string, monthsAgo int) int64 {
		return s.send(sim.Message{From: "alice", Target: "bob", Content: sim.Content{Text: text}, At: time.Now().AddDate(0, -monthsAgo, 0)})
	}
	sendAt("purged", 12)
	secret := sendAt("secret", 6)
	sendAt("kept", 2)
	late := sendAt("late", 1)
	s.start("ingest")
	sink, query := s.start("sink"), s.start("query")
	s.awaitCaughtUp()
	require.NoError(t, errors.Join(s.sim.DeleteBody(t.Context(), secret), s.sim.DeleteForUser(t.Context(), "bob", secret)))
	s.awaitJudged()

	require.NoError(t, sink.Stop())
	require.NoError(t, s.sim.Purge(t.Context(), sim.Purge{Before: time.Now().AddDate(0, -3, 0)}))
	s.say("alice", "bob", "lost with the topic")
	s.eventually(func() error {
		if !strings.Contains(s.run(0, "tail", "--from", "beginning", "--follow=false").Stdout, "lost with the topic") {
			return errors.New("the purge is not yet in the topic")
		}
		return nil
	})
	s.expireTopic()
	s.run(0, "verify", "--repair")
	require.NoError(t, sink.Restart(t.Context()))
	require.NoError(t, s.sim.DeleteForUser(t.Context(), "bob", late))
	s.awaitJudged()
	s.awaitCount(0, "SELECT count() FROM purges")
	s.awaitTexts(query, "bob", "alice", "lost with the topic", "kept", "purged")
}

func TestAReleasedPurgeOfMongoDBLooksUpNoRow(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Mongo(t), sim.Options{Mongo: store.MongoOptions{DatedIDs: true}})
	s.load(20, 400)
	deleted := s.say("alice", "bob", "deleted")
	node := s.start("run")
	s.awaitCaughtUp()

	s.run(0, "release", "--before", "7d")
	require.NoError(t, s.sim.DeleteForUser(t.Context(), "bob", deleted))
	require.NoError(t, s.sim.Purge(t.Context(), sim.Purge{Before: time.Now().AddDate(0, 0, -8)}))
	s.awaitJudged()
	s.awaitCount(0, "SELECT count() FROM unplaced FINAL WHERE NOT settled")
	s.awaitCount(1, "SELECT count() FROM timelines FINAL WHERE deleted_at != 0")
	s.awaitViews(node)
}
