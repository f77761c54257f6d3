package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema/wildfire"
)

// The source is MongoDB, so the filter's table is read apart. The fault test has it in a MySQL source too.
func TestWhatTheWordFilterCaughtIsForAuditorsOnly(t *testing.T) {
	t.Parallel()
	ctx, source, list := t.Context(), testenv.Mongo(t), filepath.Join(t.TempDir(), "words.txt")
	require.NoError(t, os.WriteFile(list, []byte(sim.BannedWord), 0o600))
	s := newSite(t, source, withDirectory(t, source, sim.Options{XOR: true, NoRemoteSearch: true}), "STREAM_URL", "", "REDIS_URL", "")
	q := &inquiry{site: s, mids: map[string]int64{}}
	catch := func(name string, m sim.Message) {
		send := s.sim.SendMasked
		if strings.HasSuffix(name, "stopped") {
			send = s.sim.SendStopped
		}
		m.Text = name + sim.BannedWord
		mid, err := send(ctx, m)
		require.NoError(t, err)
		q.mids[name] = mid
	}
	found := func(args ...string) string {
		return q.names(q.lines(s.run(0, append(args, "--json", "--oldest-first")...).Stdout))
	}
	catch("copied", sim.Message{From: "alice", Target: "bob"})
	node := s.start("run", "--watch-words", list, "--chatrooms")
	s.awaitCaughtUp()
	catch("stopped", sim.Message{From: "alice", Target: "bob"})
	// Only the filter's row could stand in for these two.
	catch("bodiless", sim.Message{From: "bob", Target: "alice", LoseBody: true})
	catch("room-stopped", sim.Message{From: "bob", Type: wildfire.Chatroom, Target: "lobby"})
	const all = "copied stopped bodiless room-stopped"
	s.awaitCount(4, "SELECT uniqExact(mid) FROM watch_flags")
	require.Equal(t, all, found("search", sim.BannedWord))
	require.Equal(t, all, found("flags"))
	require.Regexp(t, `(?s)stopped by the word filter.*before the word filter.*copied违禁词.*copied\*\*\*`, s.run(0, "search", "--chat", "alice,bob").Stdout)

	s.awaitViews(node)
	require.Empty(t, s.listIn(s.askAs("bob", node, "/api/messages/fetch", `{"convType":2,"convTarget":"lobby"}`), "messages"))
	require.Empty(t, s.listIn(s.askAs("bob", node, "/api/messages/search", `{"keyword":"`+sim.BannedWord+`"}`), "messages"))
	s.awaitCount(1, "SELECT uniqExact(mid) FROM message_archive")

	s.exec("DELETE FROM bodies WHERE filtered AND sender = 'bob'")
	require.Equal(t, 2, strings.Count(s.run(1, "verify").Stdout, "before the word filter: missing"))
	s.run(0, "erase", "--user", "alice", "--yes")
	s.run(0, "verify", "--repair")
	require.Equal(t, "bodiless room-stopped", found("search", sim.BannedWord))
	s.awaitCount(0, "SELECT count() FROM bodies WHERE sender = 'alice'")
}
