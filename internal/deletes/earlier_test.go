package deletes

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/schema"
)

func TestDeletesStoredByTheFirstReleaseKeepTheirVerdictsAndAreLookedAtOnce(t *testing.T) {
	t.Parallel()
	s, ctx := newStory(t), t.Context()
	purged := []*schema.Delivery{s.row("ann", "team", 400*day), s.row("bob", "team", 399*day)}
	var stranded []*schema.Delivery
	for i := range 3 {
		stranded = append(stranded, s.row(fmt.Sprint("user", i), "other", 200*day))
	}
	cleared := []*schema.Delivery{s.row("ann", "team", 2*day), s.row("ann", "team", day)}
	for _, rows := range [][]*schema.Delivery{purged, stranded[:1], stranded[1:2], stranded[2:], cleared} {
		s.write(&schema.Batch{Deliveries: s.delete(rows...).Deliveries})
	}
	for _, statement := range []string{
		"TRUNCATE TABLE clear_candidates", "INSERT INTO state (key, value) VALUES ('judged', '{}')",
		fmt.Sprintf("INSERT INTO purges (first_version, last_version) VALUES (%d, %d), (1, 2)", purged[0].Version, purged[1].Version),
	} {
		require.NoError(t, s.store.Exec(ctx, statement))
	}
	require.Equal(t, []bool{true, true, false}, s.shown(purged[0], purged[1], stranded[0]))

	require.NoError(t, WatchJob(s.store).Run(ctx))
	require.Equal(t, []bool{false, true, false}, s.shown(purged[0], purged[1], stranded[0]))
	purges, err := List(ctx, s.store)
	require.NoError(t, err)
	require.Len(t, purges, 2)
	require.Equal(t, []any{Evident, uint64(2), Suspected, uint64(3)}, []any{purges[0].State, purges[0].Rows, purges[1].State, purges[1].Rows})

	for i, kind := range []schema.Decision_Kind{schema.Decision_REJECT, schema.Decision_ACCEPT} {
		answer := purges[i].Answer(kind, time.Time{}, time.Time{}, time.Time{})
		answer.Id = fmt.Sprint(i)
		require.NoError(t, s.store.Record(ctx, answer))
	}
	require.Equal(t, []bool{false, true}, s.shown(purged[1], stranded[0]))
}

func TestNothingIsLoggedAheadOfTheSourcesClock(t *testing.T) {
	t.Parallel()
	store, slow := newStory(t).store, time.Now().Add(-time.Hour).UnixMilli()
	require.NoError(t, store.SaveProgress(t.Context(), []archive.Progress{{Name: "direct", StreamID: "direct", ReadThrough: slow}}))
	through, err := store.LoggedThrough(t.Context())
	require.NoError(t, err)
	require.Equal(t, slow, through)

	require.NoError(t, store.Write(t.Context(), &schema.Batch{Bodies: []*schema.Body{{Mid: 1, Version: 1, DeletedAt: slow + 500}}}))
	through, err = store.LoggedThrough(t.Context())
	require.NoError(t, err)
	require.Equal(t, slow+501, through)
}
