package verify

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/ingest"
	"wfarchive/ingest/mysql"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/progress"
	"wfarchive/schema"
)

// slowClock is a database whose local time was set as if it were UTC+8.
type slowClock struct{ ingest.Source }

func (s slowClock) Now(ctx context.Context) (time.Time, error) {
	now, err := s.Source.Now(ctx)
	return now.Add(-8 * time.Hour), err
}

// unarchived returns the URL of a source with one message, sent two hours ago.
func unarchived(t *testing.T) string {
	url := testenv.MySQL(t)
	site, err := sim.Open(t.Context(), url, sim.Options{LazyTables: true})
	require.NoError(t, err)
	defer site.Close()
	_, err = site.Send(t.Context(), sim.Message{From: "alice", Target: "bob", At: time.Now().Add(-2 * time.Hour)})
	require.NoError(t, err)
	return url
}

func newVerifier(t *testing.T, sourceURL, archiveURL string) *Verifier {
	source, err := mysql.Open(t.Context(), sourceURL)
	require.NoError(t, err)
	t.Cleanup(func() { _ = source.Close() })
	empty, err := migrate.Open(t.Context(), archiveURL)
	require.NoError(t, err)
	t.Cleanup(func() { _ = empty.Close() })
	return &Verifier{Source: source, Archive: empty, stalled: true, Found: func(Difference) {}, Progress: func(progress.Event) {}}
}

func TestASlowClockInTheSourceLeavesNoRowOut(t *testing.T) {
	v := newVerifier(t, unarchived(t), testenv.ClickHouse(t))
	v.Source = slowClock{v.Source}
	summary, err := v.run(t.Context(), schema.MidRange{To: schema.FirstMid(time.Now().Add(-time.Hour))})
	require.NoError(t, err)
	require.EqualValues(t, 3, summary.Missing)
}

func TestAFastClockOnTheNodeExcusesNoRow(t *testing.T) {
	sourceURL, archiveURL, now := unarchived(t), testenv.ClickHouse(t), time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now.AddDate(1, 0, 0)))
		v := newVerifier(t, sourceURL, archiveURL)
		month := &schema.Decision{Id: "a", Kind: schema.Decision_RETAIN, At: now.UnixMilli(), Period: 30 * 24 * time.Hour.Milliseconds()}
		require.NoError(t, v.Archive.Record(t.Context(), month))
		summary, err := v.run(t.Context(), schema.AllMids)
		require.NoError(t, err)
		require.EqualValues(t, 3, summary.Missing)
	})
}
