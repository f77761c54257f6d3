package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/deletes"
	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

var decisionID = regexp.MustCompile(`\d{8}-\d{6}-[a-z0-9]{6}`)

func daysAgo(days int) time.Time { return time.Now().AddDate(0, 0, -days) }

func (s *site) purges() (purges []deletes.Purge) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.run(0, "deletes", "list", "--json").Stdout), &purges))
	return purges
}

// release returns the decision's id.
func (s *site) release(before string, flags ...string) string {
	s.t.Helper()
	return decisionID.FindString(s.run(0, append([]string{"release", "--before", before}, flags...)...).Stderr)
}

// awaitSuspicion waits until status does, or does not, warn of a suspected purge.
func (s *site) awaitSuspicion(want bool) {
	s.t.Helper()
	s.eventually(func() error {
		status, err := s.Run(s.t.Context(), "status", "--json")
		if err == nil && (!strings.Contains(status.Stdout, "troubles") || strings.Contains(status.Stdout, "suspected_purge") != want) {
			err = fmt.Errorf("suspicion should be %t: %s", want, status)
		}
		return err
	})
}

// acceptAnnounced answers as an operator who has purged up to a date: for what health announces, and no further.
func (s *site) acceptAnnounced(purgedBefore time.Time) (accepted int) {
	s.t.Helper()
	for _, purge := range deletes.InState(s.purges(), deletes.Suspected) {
		if purge.SentFrom.Before(purgedBefore) {
			s.awaitSuspicion(true)
			s.run(0, "deletes", "accept", purge.ID, "--before", purgedBefore.AddDate(0, 0, 1).Format(time.RFC3339))
			accepted++
		}
	}
	return accepted
}

func (s *site) acceptPurges(purgedBefore time.Time) int {
	s.t.Helper()
	s.awaitJudged()
	return s.acceptAnnounced(purgedBefore)
}

func (s *site) acceptMixPurges() int {
	s.t.Helper()
	return s.acceptPurges(time.Now().AddDate(0, -sim.MixPurgedMonths, 0))
}

func (s *site) sourceExec(statements ...string) {
	s.t.Helper()
	source := testenv.OpenMySQL(s.t, s.Settings["SOURCE_URL"])
	for _, statement := range statements {
		_, err := source.ExecContext(s.t.Context(), statement)
		require.NoError(s.t, err, statement)
	}
}

// deleteEverywhere runs one DELETE on each of the source's tables of bodies and users' rows.
func (s *site) deleteEverywhere(where string, args ...any) {
	s.t.Helper()
	var tables string
	require.NoError(s.t, testenv.OpenMySQL(s.t, s.Settings["SOURCE_URL"]).QueryRowContext(s.t.Context(), `SELECT GROUP_CONCAT(table_name)
		FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name REGEXP '^t_(user_)?messages_'`).Scan(&tables))
	var statements []string
	for table := range strings.SplitSeq(tables, ",") {
		statements = append(statements, "DELETE FROM "+table+" WHERE "+fmt.Sprintf(where, args...))
	}
	s.sourceExec(statements...)
}

func (s *site) sayAt(from, to, text string, days int) int64 {
	s.t.Helper()
	return s.send(sim.Message{From: from, Target: to, Content: sim.Content{Text: text}, At: daysAgo(days)})
}

// alone runs a site with no stream or cache of its own, which most rules of deletes do not involve.
func alone(t *testing.T, sourceURL string, options sim.Options, settings ...string) *site {
	return newSite(t, sourceURL, options, append([]string{"STREAM_URL", "", "REDIS_URL", ""}, settings...)...)
}

// tableMates returns users who share one table, as on any large site.
func tableMates(count int) (users []string) {
	for i := 0; len(users) < count; i++ {
		if user := fmt.Sprint("mate", i); wildfire.TimelineShard(user) == 0 {
			users = append(users, user)
		}
	}
	return users
}

func TestAPurgeRowByRowIsSuspectedUntilOneAnswer(t *testing.T) {
	t.Parallel()
	bothSources(t, func(t *testing.T, sourceURL string, options sim.Options) {
		s, ctx := newSite(t, sourceURL, options), t.Context()
		s.load(12, 300)
		s.sayAt("alice", "bob", "purged", 400)
		forBob, forAll := s.sayAt("alice", "bob", "for bob", 200), s.sayAt("alice", "bob", "for all", 20)
		s.sayAt("alice", "bob", "kept", 10)
		s.sayAt("carol", "dave", "cleared", 500)
		s.sayAt("carol", "dave", "cleared", 40)
		node := s.start("run")
		s.awaitCaughtUp()

		// People go on deleting while the purge runs.
		require.NoError(t, errors.Join(
			s.sim.DeleteForUser(ctx, "bob", forBob),
			s.sim.ClearConversation(ctx, "dave", sim.Conversation{Target: "carol"}),
			s.sim.Purge(ctx, sim.Purge{Before: daysAgo(365), Limit: 1}),
			s.sim.DeleteBody(ctx, forAll)))
		s.awaitJudged()
		s.awaitTexts(node, "bob", "alice", "kept")
		s.awaitSuspicion(true)
		suspected := s.purges()
		require.Len(t, suspected, 1)
		require.True(t, suspected[0].SentUntil.Before(daysAgo(365)))

		require.Regexp(t, `set source_keeps to 3[67]\dd`, s.run(0, "deletes", "accept").Stdout)
		s.awaitViews(node)
		s.awaitSuspicion(false)
		require.Contains(t, s.run(2, "deletes", "accept").Stderr, "0 purges are suspected")

		s.run(0, "deletes", "reject", suspected[0].ID)
		s.awaitTexts(node, "bob", "alice", "kept")
		s.run(0, "deletes", "accept", suspected[0].ID)
		s.exec("DROP DATABASE " + s.database() + " SYNC")
		s.say("alice", "bob", "after the rebuild")
		s.awaitViews(node)
		s.awaitSuspicion(false)
	})
}

func TestAnEvidentPurgeChangesNothingAndDrawsInNoOtherDelete(t *testing.T) {
	t.Parallel()
	s, ctx, mates := newSite(t, testenv.MySQL(t), sim.Options{}), t.Context(), tableMates(4)
	for day := 0; day < 24; day += 2 {
		s.sayAt(mates[0], mates[1], "old", 400+day%3)
		s.sayAt(mates[2], mates[1], "old", 400+day%3)
		s.send(sim.Message{From: mates[0], Target: mates[2], At: daysAgo(401), Content: sim.Content{Text: "spared"}})
	}
	unwanted := s.sayAt(mates[0], mates[1], "unwanted", 100)
	s.sayAt(mates[0], mates[3], "of a destroyed user", 90)
	s.sayAt(mates[1], mates[3], "of a destroyed user", 80)
	node := s.start("run")
	s.awaitCaughtUp()
	tick := func() {
		s.sourceExec(fmt.Sprintf("DELETE FROM %s WHERE _mid < %d AND _target != '%s' LIMIT 12",
			userTable(mates[0]), schema.FirstMid(daysAgo(365)), wildfire.PairTarget(mates[0], mates[2])))
	}

	tick()
	require.NoError(t, errors.Join(s.sim.DeleteBody(ctx, unwanted), s.sim.DestroyUser(ctx, mates[3])))
	tick()
	tick()
	s.awaitJudged()
	s.awaitViews(node)
	purges := s.purges()
	require.Len(t, purges, 1)
	require.Equal(t, []any{deletes.Evident, uint64(36)}, []any{purges[0].State, purges[0].Rows})
	s.eventually(func() error {
		if !strings.Contains(s.run(0, "ledger").Stdout, purges[0].ID) {
			return errors.New("the purge is not in the ledger")
		}
		return nil
	})

	// A rejection hides what was deleted so far, and no later purge.
	s.run(0, "deletes", "reject", purges[0].ID)
	tick()
	s.awaitJudged()
	s.awaitTexts(node, mates[0], mates[1], "old", "old", "old")
	require.Len(t, s.purges(), 2)
	s.run(0, "deletes", "accept", purges[0].ID)
	s.awaitViews(node)
}

func TestAPurgeOfOneConversationIsOnlySuspected(t *testing.T) {
	t.Parallel()
	s, mates := alone(t, testenv.MySQL(t), sim.Options{}), tableMates(2)
	s.sayAt(mates[0], mates[1], "first", 400)
	s.sayAt(mates[1], mates[0], "second", 400)
	node := s.start("run")
	s.awaitCaughtUp()
	s.deleteEverywhere("_mid < %d", schema.FirstMid(daysAgo(365)))
	s.awaitTexts(node, mates[0], mates[1])
	s.awaitSuspicion(true)
	s.run(0, "deletes", "accept", "--all")
	s.awaitViews(node)
}

func TestSourceKeepsMakesOlderDeletesAPurge(t *testing.T) {
	t.Parallel()
	bothSources(t, func(t *testing.T, sourceURL string, options sim.Options) {
		s, ctx := alone(t, sourceURL, options, "SOURCE_KEEPS", "6mo"), t.Context()
		s.load(8, 150)
		s.sayAt("alice", "bob", "purged", 300)
		younger := s.sayAt("alice", "bob", "deleted", 170)
		s.sayAt("alice", "bob", "kept", 5)
		s.sayAt("alice", "bob", "kept", 4)
		node := s.start("run")
		s.awaitCaughtUp()
		require.NoError(t, errors.Join(
			s.sim.Purge(ctx, sim.Purge{Before: daysAgo(185), Limit: 1}),
			s.sim.DeleteForUser(ctx, "bob", younger),
			s.sim.ClearConversation(ctx, "alice", sim.Conversation{Target: "bob"})))
		s.awaitJudged()
		s.awaitTexts(node, "bob", "alice", "kept", "kept", "purged")
		s.awaitTexts(node, "alice", "bob")
		s.awaitViews(node)
		require.Empty(t, s.purges())
	})
}

func TestATransactionIsAPurgeWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string][]string{"released": nil, "expired": {"SOURCE_KEEPS", "180d"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := alone(t, testenv.MySQL(t), sim.Options{}, settings...)
			s.sayAt("alice", "bob", "old", 300)
			young := s.sayAt("alice", "bob", "young", 100)
			s.say("alice", "bob", "kept")
			node := s.start("run")
			s.awaitCaughtUp()
			if settings == nil {
				s.release("180d")
			}
			s.sourceExec(fmt.Sprintf("DELETE FROM %s WHERE _mid <= %d ORDER BY _mid", userTable("bob"), young))
			s.awaitTexts(node, "bob", "alice", "kept")
		})
	}
}

func TestAReleaseIsHardToMistypeAndCanBeRevoked(t *testing.T) {
	t.Parallel()
	s, ctx := alone(t, testenv.MySQL(t), sim.Options{}), t.Context()
	first, second := s.sayAt("alice", "bob", "first", 400), s.sayAt("alice", "bob", "second", 390)
	s.say("alice", "bob", "kept")
	node := s.start("run")
	s.awaitCaughtUp()
	require.Contains(t, s.run(2, "release", "--before", "6m").Stderr, "write 6mo")
	require.Contains(t, s.run(2, "release", "--before", "6d").Stderr, "add --yes")
	require.Contains(t, s.run(0, "ledger").Stdout, "empty")

	id := s.release("1y")
	require.NoError(t, s.sim.DeleteForUser(ctx, "bob", first))
	s.awaitJudged()
	s.run(0, "revoke", id)
	require.Contains(t, s.run(2, "revoke", id).Stderr, "already revoked")
	require.NoError(t, s.sim.DeleteForUser(ctx, "bob", second))
	s.awaitTexts(node, "bob", "alice", "kept", "first")
}

func TestDeletingAllButTheNewestRowOfABodyHidesNothing(t *testing.T) {
	t.Parallel()
	s, ctx := alone(t, testenv.MySQL(t), sim.Options{OldInstall: true}), t.Context()
	edited, same, deleted := s.say("alice", "bob", "draft"), s.say("alice", "bob", "same"), s.say("alice", "bob", "unwanted")
	node := s.start("run")
	for mid, text := range map[int64]string{edited: "final", same: "same", deleted: "still unwanted"} {
		require.NoError(t, s.sim.Edit(ctx, mid, sim.Content{Text: text}, sim.Change{}))
	}
	require.NoError(t, s.sim.DeleteBody(ctx, deleted))
	s.sourceExec(fmt.Sprintf("DELETE a FROM %[1]s a JOIN %[1]s b ON a._mid = b._mid AND a.id < b.id",
		store.Table{Kind: store.Bodies, Shard: wildfiretest.BodyShard(edited, time.FixedZone("", 8*3600))}))
	s.awaitJudged()
	s.awaitTexts(node, "bob", "alice", "same", "final")
	s.run(0, "verify")
}

func TestHideReachesWhatTheSourceNoLongerHas(t *testing.T) {
	t.Parallel()
	s := alone(t, testenv.MySQL(t), sim.Options{})
	unwanted := s.sayAt("alice", "bob", "unwanted", 400)
	s.sayAt("alice", "bob", "old", 390)
	s.sayAt("alice", "carol", "other", 390)
	node := s.start("run")
	s.awaitCaughtUp()
	s.release("1y")
	require.NoError(t, s.sim.Purge(t.Context(), sim.Purge{Before: daysAgo(370)}))
	s.awaitViews(node)

	require.Contains(t, s.run(2, "hide").Stderr, "name a message")
	require.Contains(t, s.run(2, "hide", "--mid", fmt.Sprint(unwanted+1)).Stderr, "has no message")
	require.Contains(t, s.run(2, "hide", "--user", "carol", "--chat", "alice,bob").Stderr, "not in that chat")
	s.run(0, "hide", "--mid", fmt.Sprint(unwanted))
	view := decisionID.FindString(s.run(0, "hide", "--user", "alice", "--chat", "bob,alice").Stdout)
	s.say("alice", "bob", "later")
	s.awaitTexts(node, "bob", "alice", "later", "old")
	s.awaitTexts(node, "alice", "bob", "later")
	s.awaitTexts(node, "alice", "carol", "other")
	require.True(t, containsAll(s.run(0, "search", "--chat", "alice,bob").Stdout, "unwanted", "hidden", "hidden for alice"))

	s.run(0, "revoke", view)
	s.awaitTexts(node, "alice", "bob", "later", "old")
}

func TestAClearReachesPurgedHistory(t *testing.T) {
	t.Parallel()
	bothSources(t, func(t *testing.T, sourceURL string, options sim.Options) {
		options.Mongo.DatedIDs = true
		s, ctx := newSite(t, sourceURL, options), t.Context()
		var ofCarol []int64
		for _, days := range []int{400, 300, 50, 40, 30} {
			s.sayAt("alice", "bob", "hello", days)
			s.sayAt("erin", "bob", "hello", days)
			ofCarol = append(ofCarol, s.sayAt("alice", "carol", "hello", days))
		}
		s.sayAt("dave", "bob", "purged whole", 300)
		node := s.start("run")
		s.awaitCaughtUp()
		require.NoError(t, s.sim.Truncate(ctx, store.Table{Kind: store.UserRows, Shard: wildfire.TimelineShard("erin")}))
		s.say("bob", "erin", "hello")
		s.say("bob", "erin", "hello")
		s.release("90d")
		require.NoError(t, s.sim.Purge(ctx, sim.Purge{Before: daysAgo(91)}))

		require.NoError(t, errors.Join(
			s.sim.ClearConversation(ctx, "alice", sim.Conversation{Target: "bob"}),
			s.sim.ClearConversation(ctx, "erin", sim.Conversation{Target: "bob"}),
			s.sim.DestroyUser(ctx, "bob"),
			// These leave a row, and so reach nothing else.
			s.sim.DeleteForUser(ctx, "carol", ofCarol[2]), s.sim.DeleteForUser(ctx, "carol", ofCarol[3])))
		s.say("alice", "bob", "after")
		expect := func(node rig.Node) {
			s.awaitJudged()
			s.awaitTexts(node, "alice", "bob", "after")
			s.awaitTexts(node, "erin", "bob")
			s.awaitTexts(node, "bob", "dave")
			s.awaitTexts(node, "dave", "bob", "purged whole")
			s.awaitTexts(node, "carol", "alice", "hello", "hello", "hello")
			s.awaitViews(node)
		}
		expect(node)
		require.Contains(t, s.run(0, "search", "--chat", "dave,bob").Stdout, "hidden for bob")

		s.exec("DROP DATABASE " + s.database() + " SYNC")
		expect(node)
	})
}

func TestTheSitesOldestOrOnlyConversationStaysCleared(t *testing.T) {
	t.Parallel()
	s, ctx := alone(t, testenv.MySQL(t), sim.Options{}), t.Context()
	s.sim.SetGroup("all", sim.Group{Super: true, SharesHistory: true})
	s.sim.Join("all", daysAgo(100), "carol", "dave")
	for days := 40; days > 30; days-- {
		s.sayAt("alice", "bob", "first chat", days)
		s.send(sim.Message{From: "carol", Type: wildfire.Group, Target: "all", At: daysAgo(days - 25)})
	}
	s.say("carol", "dave", "kept")
	node := s.start("run")
	s.awaitCaughtUp()
	require.NoError(t, errors.Join(
		s.sim.ClearConversation(ctx, "alice", sim.Conversation{Target: "bob"}), s.sim.ClearConversation(ctx, "bob", sim.Conversation{Target: "alice"})))
	s.sourceExec("DELETE FROM " + wildfire.GroupTable.Table(wildfire.TimelineShard("all")) + " WHERE _gid = 'all'")
	s.awaitJudged()
	for user, want := range map[string]int{"alice": 0, "bob": 0, "dave": 1} {
		s.eventually(func() error {
			messages, err := node.FetchAll(ctx, s.im.AuthCode(user), rig.Request{})
			if err == nil && len(messages) != want {
				err = fmt.Errorf("%s reads %d messages", user, len(messages))
			}
			return err
		})
	}
	page, err := node.Fetch(ctx, s.im.AuthCode("dave"), rig.Request{ConvType: new(int32(wildfire.Group)), ConvTarget: "all"})
	require.NoError(t, err)
	require.Empty(t, page.Messages)
	require.Empty(t, s.purges())
}
