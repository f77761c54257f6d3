package ledger_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive/removal"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/internal/ledger"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

func TestASweepWaitsForTheRewriteOfOneThatWasCutShort(t *testing.T) {
	t.Parallel()
	service := newService(t, testenv.ClickHouse(t))
	store := service.Archive
	write(t, store, []*schema.Batch{chat("ann", "bob", day, "a"), chat("bob", "cy", day, "bb")})
	_, err := service.Erase(t.Context(), ledger.Request{User: "ann", Yes: true})
	require.NoError(t, err)
	// This keeps a rewrite under way.
	require.NoError(t, store.Exec(t.Context(), "SYSTEM STOP MERGES timelines"))
	cutShort(t, store, "timelines")
	_, err = removal.Run(t.Context(), store, removal.Pass{Removals: removalsOf(t, store), Status: onRewrite("timelines", func() {
		require.NoError(t, store.Exec(t.Context(), "SYSTEM START MERGES timelines"))
	})})
	require.NoError(t, err)

	require.EqualValues(t, 1, count(t, store, "system.mutations WHERE database = currentDatabase() AND table = 'timelines'"))
	require.EqualValues(t, 2, count(t, store, "timelines"))
	require.EqualValues(t, 1, count(t, store, "bodies"))
	announced, err := store.LastRemoval(t.Context())
	require.NoError(t, err)
	require.NotEmpty(t, announced)
}

func TestAHoldOutranksALargeErasure(t *testing.T) {
	t.Parallel()
	service := newService(t, testenv.ClickHouse(t))
	batch, began := chat("ann", "cy", day, "held"), time.Now().Add(-2*day)
	for n := range 26_000 {
		m := message{mid: wildfiretest.NewMid(began, 1, n), sender: "ann", home: schema.ConversationOf("ann", wildfire.Private, "bob", 0)}
		batch.Bodies = append(batch.Bodies, m.body(1, "erased"))
	}
	require.NoError(t, service.Archive.Write(t.Context(), batch))
	_, err := service.AddHold(t.Context(), ledger.Request{User: "cy"})
	require.NoError(t, err)
	_, err = service.Erase(t.Context(), ledger.Request{User: "ann", Yes: true})
	require.NoError(t, err)
	sweep(t, service.Archive, true)
	require.EqualValues(t, 1, count(t, service.Archive, "bodies"))
	require.EqualValues(t, 1, count(t, service.Archive, "bodies WHERE conv_target = 'ann|cy'"))
}

func TestASweepWaitsForARewriteOnAnotherShard(t *testing.T) {
	t.Parallel()
	shards := testenv.PrivateCluster(t)
	service, other := newService(t, shards[0].URL()+"?cluster=pair"), testenv.OpenClickHouse(t, shards[1].URL())
	store := service.Archive
	for n := range 20 {
		write(t, store, []*schema.Batch{chat("ann", "bob", day, strings.Repeat("a", n))})
	}
	_, err := service.Erase(t.Context(), ledger.Request{User: "ann", Yes: true})
	require.NoError(t, err)
	// Another sweep is done with the first shard, and at work on the second.
	require.NoError(t, store.Exec(t.Context(), "ALTER TABLE timelines_local DELETE WHERE true SETTINGS mutations_sync = 2"))
	require.NoError(t, other.Exec(t.Context(), "SYSTEM STOP MERGES timelines_local"))
	require.NoError(t, other.Exec(t.Context(), "ALTER TABLE timelines_local DELETE WHERE true SETTINGS mutations_sync = 0"))

	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	defer cancel()
	_, err = removal.Run(ctx, store, removal.Pass{Removals: removalsOf(t, store), Status: onRewrite("timelines", func() {
		require.NoError(t, other.Exec(ctx, "SYSTEM START MERGES timelines_local"))
	})})
	require.NoError(t, err, "the sweep never told of the other shard's rewrite")
	require.EqualValues(t, 1, count(t, store, "system.mutations WHERE database = currentDatabase() AND table = 'timelines_local'"))
	require.Zero(t, count(t, store, "timelines")+count(t, store, "bodies"))
}
