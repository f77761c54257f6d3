package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/testenv"
)

func TestBackfillResumesAfterAKillWhileTheStreamRuns(t *testing.T) {
	t.Parallel()
	bothSources(t, func(t *testing.T, sourceURL string, options sim.Options) {
		s := newSite(t, sourceURL, options)
		s.load(20, 3000)
		slow := s.start("ingest", "--backfill-rate", "20")
		s.start("sink")
		query := s.start("query")
		s.say("alice", "bob", "live")
		s.awaitStage(slow, "ingest", "active")
		s.say("alice", "bob", "during the copy")
		s.awaitCount(1, "SELECT count() FROM bodies FINAL WHERE searchable_key = 'during the copy'")
		s.awaitCount(1, "SELECT toUInt64(max(copy_left) BETWEEN 0.05 AND 0.98) FROM archive_progress FINAL")
		slow.Kill()

		var oldest int64
		require.NoError(t, s.clickhouse().QueryRow(t.Context(), "SELECT min(mid) FROM timelines").Scan(&oldest))
		before := countEvents(s, oldest)
		s.start("ingest")
		s.awaitCaughtUp()
		s.awaitViews(query)
		require.Positive(t, before)
		require.Equal(t, before, countEvents(s, oldest), "the copy began again from the start")
	})
}

func TestAPurgeThatOvertakesTheBackfillLosesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{OldInstall: true})
	s.load(20, 1000)
	for _, era := range []sim.Era{sim.OneSided, sim.NoConversation} {
		mid := s.send(sim.Message{From: "alice", Target: "bob", Era: era, At: time.Now().AddDate(-2, -1, 0), Content: sim.Content{Text: "draft"}})
		require.NoError(t, s.sim.Edit(t.Context(), mid, sim.Content{Text: "final"}, sim.Change{}))
	}
	now := time.Now()
	closed := s.start("run", "--backfill-window", now.Add(2*time.Hour).Format("15:04-")+now.Add(3*time.Hour).Format("15:04"))
	s.awaitStage(closed, "ingest", "active")
	s.awaitCount(0, "SELECT count() FROM timelines")
	require.NoError(t, s.sim.Purge(t.Context(), sim.Purge{Before: now.AddDate(-1, 0, 0)}))
	s.awaitCount(1, "SELECT toUInt64(min(read_through) > ?) FROM archive_progress FINAL", time.Now().UnixMilli())
	s.acceptAnnounced(now.AddDate(-1, 0, 0))
	s.awaitTexts(closed, "bob", "alice", "final", "final")
	require.NoError(t, closed.Stop())

	node := s.start("run")
	s.awaitJudged()
	s.awaitViews(node)
}

func TestBackfillCanBeLimitedByDate(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{}, "STREAM_URL", "")
	s.send(sim.Message{From: "alice", Target: "bob", At: time.Now().AddDate(-1, 0, 0), Content: sim.Content{Text: "old"}})
	s.say("alice", "bob", "new")
	node := s.start("run", "--backfill-since", "48h")
	s.awaitCaughtUp()
	s.awaitTexts(node, "bob", "alice", "new")
	s.run(1, "verify")
	s.run(0, "verify", "--repair")
	s.awaitTexts(node, "bob", "alice", "new", "old")
}

func TestMongoBodiesMeetTheirRowsAcrossRestarts(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Mongo(t), sim.Options{Mongo: store.MongoOptions{BareBodies: true}})
	node := s.start("run")
	s.awaitCaughtUp()
	restart := func() {
		s.awaitCaughtUp()
		require.NoError(t, node.Restart(t.Context()))
	}
	s.send(sim.Message{From: "alice", Target: "bob", Between: restart, Content: sim.Content{Text: "body first"}})
	robot := s.send(sim.Message{From: "bot", Target: "bob", InChatWith: "alice", RowsFirst: true, Between: restart, Content: sim.Content{Text: "rows first"}})
	s.awaitViews(node)
	require.NoError(t, s.sim.DeleteBody(t.Context(), robot))
	s.awaitViews(node)
	s.awaitCount(0, "SELECT count() FROM bodies WHERE conv = 0")
	s.awaitViews(node)
}
