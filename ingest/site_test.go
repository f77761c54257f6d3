package ingest_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/ingest"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

// Two databases of one server stand for two servers, by the names that are saved for them.
func TestASiteOnAnotherServerIsKnownByItsMessages(t *testing.T) {
	ctx, now := t.Context(), time.Now()
	open := func(seed uint64) (*sim.Sim, ingest.Source, *schema.Site) {
		wildfire, source := openSite(t, sim.Options{})
		require.NoError(t, wildfire.Load(ctx, sim.Workload{Seed: seed, Users: 5, Rows: 300}, now.AddDate(-1, 0, -int(seed)), now))
		_, err := wildfire.Send(ctx, sim.Message{From: "alice", Target: "bob"})
		require.NoError(t, err)
		site, err := ingest.DescribeSite(ctx, source, 0)
		require.NoError(t, err)
		return wildfire, source, site
	}
	wildfire, source, ours := open(1)
	_, _, theirs := open(2)
	theirs.Database, theirs.Server = ours.Database, "their server"
	moved := ours.CloneVT()
	moved.Id, moved.Server = "another stream", "the old server"

	t.Run("by an archive", func(t *testing.T) {
		store, err := migrate.Open(ctx, testenv.ClickHouse(t))
		require.NoError(t, err)
		defer store.Close()
		require.NoError(t, store.CheckSite(ctx, theirs), "an empty archive is anyone's")
		history, err := source.Read(ctx, nil, schema.AllMids, 1<<30)
		require.NoError(t, err)
		require.NoError(t, store.Write(ctx, history))
		// First as an earlier release left it, with no site.
		for range 2 {
			require.True(t, fault.IsOtherSite(store.CheckSite(ctx, theirs)))
			require.NoError(t, store.CheckSite(ctx, moved))
			require.NoError(t, store.AdoptSite(ctx, ours))
		}
	})

	recognise := func(site *schema.Site, position string) error {
		_, err := ingest.Recognise(ctx, source, &schema.Mark{Site: site, Position: position})
		return err
	}
	const otherLog = `{"server":"another","file":"binlog.000001","offset":4}`
	require.True(t, fault.IsOtherSite(recognise(theirs, otherLog)))
	require.NoError(t, wildfire.Purge(ctx, sim.Purge{Before: now.AddDate(0, -1, 0)}))
	require.NoError(t, recognise(moved, otherLog), "a purge leaves the young samples")

	head, err := source.Head(ctx)
	require.NoError(t, err)
	require.NoError(t, wildfire.Purge(ctx, sim.Purge{Before: now.Add(time.Hour)}))
	require.True(t, fault.IsOtherSite(recognise(moved, otherLog)))
	require.NoError(t, recognise(moved, head), "with none left, an unbroken log tells")
}
