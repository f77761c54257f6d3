package purge

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/ingest/mysql"
	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/ledger"
	"wfarchive/internal/progress"
	"wfarchive/schema"
)

func TestAStepWaitsForTheWindowAndTheArchiveAndNeedsItsRelease(t *testing.T) {
	ctx, before := t.Context(), time.Now().AddDate(-1, 0, 0)
	a, err := migrate.Open(ctx, testenv.ClickHouse(t))
	require.NoError(t, err)
	defer a.Close()
	source, err := mysql.Open(ctx, testenv.MySQL(t))
	require.NoError(t, err)
	defer source.Close()
	archiveUpTo := func(at time.Time) {
		require.NoError(t, a.SaveProgress(ctx, []archive.Progress{{Name: "0", ReadThrough: at.UnixMilli()}}))
	}
	archiveUpTo(time.Now().Add(-time.Hour))
	require.NoError(t, a.Record(ctx, &schema.Decision{Id: "released", Kind: schema.Decision_RELEASE, At: 1, Until: before.UnixMilli()}))

	var waits []string
	r := &run{Purger: &Purger{Source: source, Archive: a, Allowed: func(time.Time) bool { return len(waits) > 0 }}, below: schema.FirstMid(before)}
	r.report = func(event progress.Event) {
		if waits = append(waits, event.Text); len(waits) == 2 {
			archiveUpTo(time.Now().Add(time.Hour))
		}
	}
	r.session, err = source.BeginPurge(ctx, r.job())
	require.NoError(t, err)
	defer r.session.Close()
	require.NoError(t, r.pace(ctx))
	require.Len(t, waits, 2)
	require.Contains(t, waits[0], "purge_window")
	require.Contains(t, waits[1], "the archive is 1h")

	require.NoError(t, a.Record(ctx, &schema.Decision{Id: "revoked", Kind: schema.Decision_REVOKE, At: 2, Until: 2, Lifts: "released"}))
	require.ErrorIs(t, r.pace(ctx), errRevoked)

	require.NoError(t, ledger.MarkCopy(ctx, a))
	_, err = r.Run(ctx, &Plan{Before: before}, false)
	require.ErrorContains(t, err, "is a copy")
}
