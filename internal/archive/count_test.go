package archive_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/verify"
	"wfarchive/schema"
)

func TestCountsSeeOnlyTheNewestVersionOfEachRow(t *testing.T) {
	t.Parallel()
	t.Run("one server", func(t *testing.T) { countUnmerged(t, openFresh(t)) })
	t.Run("two shards", func(t *testing.T) {
		a, err := migrate.Open(t.Context(), testenv.PrivateCluster(t)[0].URL()+"?cluster=pair")
		require.NoError(t, err)
		defer a.Close()
		countUnmerged(t, a)
	})
}

func countUnmerged(t *testing.T, a *archive.Archive) {
	ctx := t.Context()
	for _, table := range []string{"timelines", "bodies"} {
		require.NoError(t, a.Exec(ctx, "SYSTEM STOP MERGES "+a.Local(table)))
	}
	const mids, rounds = 50, 6
	random := rand.New(rand.NewPCG(2, 2))
	// When each message's body, and its one timeline row, were last deleted; 0 if they stand.
	var deletedAt [mids][2]int64
	for round := range int64(rounds) {
		batch := new(schema.Batch)
		for i := range int64(mids) {
			version := uint64(1 + round*mids + i)
			for side := range deletedAt[i] {
				if round > 0 && random.IntN(2) == 0 {
					continue
				}
				// Delete times need not follow versions.
				at := min(round, 1) * random.Int64N(2) * (1 + random.Int64N(9))
				if deletedAt[i][side] = at; side == 0 {
					batch.Bodies = append(batch.Bodies, &schema.Body{Mid: 1 + i, Version: version, DeletedAt: at, Sender: "alice", ConvTarget: "alice|bob", Data: []byte{byte(round)}})
				} else {
					batch.Deliveries = append(batch.Deliveries, &schema.Delivery{Mid: 1 + i, Version: version, DeletedAt: at, User: "bob", ConvTarget: "alice|bob", ShownTarget: "alice"})
				}
			}
		}
		require.NoError(t, a.Write(ctx, batch))
	}

	for _, span := range [][2]int64{{0, 10}, {1, 2}, {3, 7}, {9, 10}, {10, 20}} {
		var want int64
		for _, sides := range deletedAt {
			for _, at := range sides {
				if at != 0 && span[0] <= at && at < span[1] {
					want++
				}
			}
		}
		got, err := a.CountHidden(ctx, span[0], span[1])
		require.NoError(t, err)
		require.Equal(t, want, got, span)
	}

	some := schema.MidRange{From: 11, To: 31}
	count, exact, err := verify.Read(a).CountRows(ctx, some, 1000)
	require.NoError(t, err)
	require.Equal(t, []any{int64(40), true}, []any{count, exact})
	count, exact, err = verify.Read(a).CountRows(ctx, some, 40)
	require.NoError(t, err)
	require.False(t, exact)
	require.Greater(t, count, int64(40))
}
