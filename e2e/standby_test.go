package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim"
)

func TestStandbysTakeOverAndAWokenLeaderDoesNoHarm(t *testing.T) {
	t.Parallel()
	bothSources(t, func(t *testing.T, sourceURL string, options sim.Options) {
		s := newSite(t, sourceURL, options)
		edited := s.say("alice", "bob", "version 0")
		edit := func(version int) {
			require.NoError(t, s.sim.Edit(t.Context(), edited, sim.Content{Text: fmt.Sprint("version ", version)}, sim.Change{}))
		}
		query, first := s.start("query"), s.start("run")
		s.awaitStage(first, "ingest", "active")
		s.awaitStage(first, "sink", "active")
		second := s.start("run")
		stopTraffic := s.traffic(s.sim.Run, sim.Workload{Seed: 2, Users: 10, RowsPerSecond: 50, Connections: 1})
		s.awaitCaughtUp()
		s.awaitStage(second, "ingest", "standby")
		s.awaitStage(second, "sink", "standby")

		edit(1)
		pausing(t, first.Server)(func() {
			s.awaitStage(second, "ingest", "active")
			s.awaitStage(second, "sink", "active")
			edit(2)
			s.awaitTexts(query, "bob", "alice", "version 2")
		})
		s.awaitStage(first, "ingest", "standby")
		s.awaitStage(first, "sink", "standby")
		s.awaitTexts(query, "bob", "alice", "version 2")

		killed := time.Now()
		second.Kill()
		s.awaitStage(first, "ingest", "active")
		s.awaitStage(first, "sink", "active")
		t.Log("takeover after a crash:", time.Since(killed).Round(100*time.Millisecond))
		stopTraffic()
		s.awaitViews(query)
	})
}
