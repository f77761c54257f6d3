package pending_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/pending"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

func TestFilingBodiesDoesNotStoreAnErasedOneAnew(t *testing.T) {
	a, ctx := openFresh(t), t.Context()
	for i, sender := range []string{"alice", "bob"} {
		mid := schema.FirstMid(time.Now().Add(-time.Hour)) + int64(i)
		row := &schema.Delivery{Mid: mid, Version: 1, User: "carol", ConvType: wildfire.Group, ConvTarget: "team"}
		row.Normalize()
		require.NoError(t, a.Write(ctx, &schema.Batch{Deliveries: []*schema.Delivery{row}}))
		require.NoError(t, a.Write(ctx, &schema.Batch{Bodies: []*schema.Body{{Mid: mid, Version: 1, Sender: sender, Data: []byte("text")}}}))
	}
	now := time.Now().UnixMilli()
	require.NoError(t, a.Record(ctx, &schema.Decision{Id: "e", Kind: schema.Decision_ERASE, User: "bob", At: now, Until: now}))
	time.Sleep(archive.RulesLife)

	require.NoError(t, pending.FileBodies(ctx, a, 0))
	var senders []string
	require.NoError(t, a.QueryRow(ctx, "SELECT groupArray(sender) FROM bodies WHERE conv != 0").Scan(&senders))
	require.Equal(t, []string{"alice"}, senders)
}
