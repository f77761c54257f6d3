package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
)

// everyPath starts the archive on a site with history, and takes every write path.
func everyPath(s *site, start func()) {
	s.t.Helper()
	mix, err := s.sim.NewMix(s.t.Context(), 7)
	require.NoError(s.t, err)
	start()
	s.awaitCaughtUp()
	require.NoError(s.t, mix.Run(s.t.Context(), sim.Workload{Rows: 3000, Connections: 2}))
	for path, times := range mix.Taken() {
		require.Positive(s.t, times, path)
	}
}

func TestEveryWritePathShowsAsWildfireMeantIt(t *testing.T) {
	t.Parallel()
	bothSources(t, func(t *testing.T, sourceURL string, options sim.Options) {
		s := newSite(t, sourceURL, options)
		query := s.start("query")
		everyPath(s, func() {
			s.start("ingest")
			s.start("sink")
		})
		s.acceptMixPurges()
		t.Log(s.awaitViews(query))
		t.Log(s.run(0, "verify").Stdout)
		s.awaitCount(0, "SELECT count() FROM dead_letters")
		s.awaitCount(4, "SELECT count() FROM (SELECT table_name, last_mid, updated_at FROM archive_progress FINAL ORDER BY table_name) WHERE last_mid > 0")
	})
}

func TestOldInstallWithNoStream(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{OldInstall: true, NoRemoteSearch: true}, "STREAM_URL", "", "REDIS_URL", "")
	query := s.start("query")
	everyPath(s, func() { s.start("run") })
	s.acceptMixPurges()
	s.awaitViews(query)
	s.run(0, "verify")
}
