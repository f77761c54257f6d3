package archive

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/testenv"
	"wfarchive/schema"
)

func TestAVerdictStoredAsBareVersionsKeepsItsEffectAndCanBeRejected(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	a, err := Open(ctx, testenv.ClickHouse(t))
	require.NoError(t, err)
	defer a.Close()
	at, mid := time.Now().UnixMilli(), schema.FirstMid(time.Now().AddDate(-1, 0, 0))
	row := func(i int64) *schema.Delivery {
		return &schema.Delivery{Mid: mid + i, Version: uint64(100 * i), DeletedAt: at + i, User: "ann", ConvType: schema.Group, ConvTarget: "g", ShownTarget: "g"}
	}
	require.NoError(t, a.Write(ctx, &schema.Batch{Deliveries: []*schema.Delivery{row(1), row(2), row(3)}}))
	require.NoError(t, a.Exec(ctx, "INSERT INTO purges (first_version, last_version) VALUES (100, 200), (900, 950)"))
	hidden := func() (hidden []bool) {
		ledger, err := a.Ledger(ctx)
		require.NoError(t, err)
		for i := range int64(3) {
			hidden = append(hidden, ledger.Hides(row(i+1).Mid, row(i+1).Version, row(i+1).DeletedAt))
		}
		return hidden
	}
	require.Equal(t, []bool{false, false, true}, hidden())

	purges, err := a.EvidentPurges(ctx)
	require.NoError(t, err)
	require.Len(t, purges, 1)
	require.Equal(t, []any{at + 1, at + 2, uint64(2)}, []any{purges[0].FirstAt, purges[0].LastAt, purges[0].Rows})
	require.Equal(t, []bool{false, false, true}, hidden())
	require.NoError(t, a.Record(ctx, &schema.Decision{Id: "a", Kind: schema.Decision_REJECT, Evident: true, From: at + 1, Until: at + 3}))
	require.Equal(t, []bool{true, true, true}, hidden())
}

func TestNothingIsLoggedAheadOfTheSourcesClock(t *testing.T) {
	t.Parallel()
	a, err := Open(t.Context(), testenv.ClickHouse(t))
	require.NoError(t, err)
	defer a.Close()
	slow := time.Now().Add(-time.Hour).UnixMilli()
	require.NoError(t, a.SaveProgress(t.Context(), []Progress{{Name: "direct", StreamID: "direct", ReadThrough: slow}}))
	through, err := a.LoggedThrough(t.Context())
	require.NoError(t, err)
	require.Equal(t, slow, through)

	require.NoError(t, a.Write(t.Context(), &schema.Batch{Bodies: []*schema.Body{{Mid: 1, Version: 1, DeletedAt: slow + 500}}}))
	through, err = a.LoggedThrough(t.Context())
	require.NoError(t, err)
	require.Equal(t, slow+501, through)
}
