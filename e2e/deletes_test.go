package e2e

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

func userTable(user string) string { return wildfire.UserTable.Table(wildfire.TimelineShard(user)) }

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
		unhidden := s.run(0, "unhide", "--from", from, "--to", "2999-01-01").Stdout
		require.Contains(t, unhidden, "2 hidden rows are shown again")
		require.NoError(t, s.sim.DeleteForUser(t.Context(), "bob", later))
		s.awaitTexts(node, "bob", "alice", "", "for all", "for bob", "first")

		// The decision outlives the database.
		s.exec("DROP DATABASE " + s.database() + " SYNC")
		s.say("alice", "bob", "after the rebuild")
		s.awaitTexts(node, "bob", "alice", "after the rebuild", "", "for all", "for bob", "first")

		s.run(0, "revoke", decisionID.FindString(unhidden))
		s.awaitTexts(node, "bob", "alice", "after the rebuild", "", "first")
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
