package ingest_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/ingest"
	"wfarchive/ingest/mysql"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

func openSite(t *testing.T, options sim.Options) (*sim.Sim, ingest.Source) {
	url := testenv.MySQL(t)
	options.LazyTables = true
	site, err := sim.Open(t.Context(), url, options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = site.Close() })
	source, err := mysql.Open(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = source.Close() })
	return site, source
}

func TestScanCoversEveryRowOnceInBoundedChunks(t *testing.T) {
	site, source := openSite(t, sim.Options{})
	now := time.Now()
	// A sparse history, a burst, and a burst dated in the future.
	for seed, span := range [][2]time.Time{
		{now.AddDate(-5, 0, 0), now},
		{now.AddDate(-2, 0, 0), now.AddDate(-2, 0, 0).Add(time.Second)},
		{now.AddDate(1, 0, 0), now.AddDate(1, 0, 1)},
	} {
		require.NoError(t, site.Load(t.Context(), sim.Workload{Shape: sim.PrivateOnly, Seed: uint64(seed), Users: 3, Rows: 300}, span[0], span[1]))
	}
	all, err := source.Read(t.Context(), nil, schema.AllMids, 1<<30)
	require.NoError(t, err)
	require.Greater(t, all.Rows(), 800)

	random := rand.New(rand.NewPCG(1, 1))
	for _, workers := range []int{1, 2, 12} {
		scan := ingest.Scan{Source: source, Workers: workers, ChunkBytes: 10_000 + random.IntN(20_000)}
		next, rows := schema.AllMids.From, 0
		require.NoError(t, scan.Run(t.Context(), schema.AllMids, func(chunk ingest.Chunk) error {
			require.Equal(t, next, chunk.Mids.From)
			require.LessOrEqual(t, chunk.Footprint(), 2*scan.ChunkBytes)
			for _, row := range chunk.Deliveries {
				require.True(t, chunk.Mids.Contains(row.Mid))
			}
			next, rows = chunk.Mids.To, rows+chunk.Rows()
			return nil
		}))
		require.Equal(t, schema.AllMids.To, next)
		require.Equal(t, all.Rows(), rows)
	}
}

func TestTheLatestOfManyDuplicateBodiesRanksHighest(t *testing.T) {
	site, source := openSite(t, sim.Options{OldInstall: true})
	mid, err := site.Send(t.Context(), sim.Message{From: "bot", Target: "bob"})
	require.NoError(t, err)
	for range schema.CopyVersions + 5 {
		require.NoError(t, site.Edit(t.Context(), mid, sim.Content{Text: "partial"}, sim.Change{}))
	}
	require.NoError(t, site.Edit(t.Context(), mid, sim.Content{Text: "whole"}, sim.Change{}))

	var bodies []*schema.Body
	// One message is read whole, however small the chunks should be.
	require.NoError(t, ingest.Scan{Source: source, ChunkBytes: 1000}.Run(t.Context(), schema.AllMids, func(chunk ingest.Chunk) error {
		bodies = append(bodies, chunk.Bodies...)
		return nil
	}))
	current, _ := rules.New(nil, nil).Current(bodies)
	require.Equal(t, "whole", current.SearchableKey)
	require.EqualValues(t, schema.CopyVersions-1, current.Version)
}
