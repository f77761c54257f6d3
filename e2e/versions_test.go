package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
)

func TestTheConsoleUnfoldsEveryVersion(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{}, "STREAM_URL", "", "REDIS_URL", "", "LISTEN", "127.0.0.1:0")
	mid := s.say("bot", "ann", "draft 1.")
	node := s.start("run")
	s.awaitCaughtUp()
	for n := 2; n <= 60; n++ {
		require.NoError(t, s.sim.Edit(t.Context(), mid, sim.Content{Text: fmt.Sprint("draft ", n, ".")}, sim.Change{}))
	}
	s.awaitCaughtUp()
	require.Contains(t, s.run(0, "search", "draft").Stdout, "earlier versions not shown: 59")

	b := s.browse(node)
	b.signIn(adminToken)
	b.click(`nav a[href="#search"]`)
	b.fill("#words", "draft")
	b.click("#find")
	b.await("#results", `(?s)draft 60\..*Show all 60 versions`)
	b.click(".versions")
	b.await("#results", `(?s)Version 1\s+draft 1\..*Version 50\s+draft 50\.\s+More versions`)
	b.click(".versions")
	b.await("#results", `(?s)Version 51\s+draft 51\..*Version 60\s+draft 60\.\s*$`)
}
