package removal_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/archive/removal"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/disk"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

func TestNothingGoesWhileWhatMayHoldItIsSetAside(t *testing.T) {
	t.Parallel()
	for table, held := range map[string]string{"ledger": "id = 'hold'", "timelines": "user_id = 'bob'"} {
		t.Run(table, func(t *testing.T) {
			ctx := t.Context()
			a, err := migrate.Open(ctx, testenv.ClickHouse(t))
			require.NoError(t, err)
			defer a.Close()
			require.NoError(t, a.Exec(ctx, "SYSTEM STOP MERGES "+table))
			mid, now := schema.FirstMid(time.Now().Add(-time.Hour)), time.Now().UnixMilli()
			require.NoError(t, a.Write(ctx, &schema.Batch{
				Bodies:     []*schema.Body{{Mid: mid, Version: 1, Sender: "ann", ConvTarget: "ann|bob", Data: []byte("text")}},
				Deliveries: []*schema.Delivery{{Mid: mid, Version: 1, User: "bob", ConvTarget: "ann|bob", ShownTarget: "ann"}},
			}))
			require.NoError(t, a.Record(ctx, &schema.Decision{Id: "hold", Kind: schema.Decision_HOLD, User: "bob", At: now}))
			require.NoError(t, a.Record(ctx, &schema.Decision{Id: "erase", Kind: schema.Decision_ERASE, User: "ann", At: now + 1, Until: now}))
			part, err := clickhouse.One[string](ctx, a, "SELECT _part FROM "+table+" WHERE "+held)
			require.NoError(t, err)
			require.NoError(t, a.ExecAll(ctx, "ALTER TABLE "+table+" DETACH PART '"+part+"'", "SYSTEM START MERGES "+table))
			remove := func() (kept bool, failure error) {
				policy, err := a.Policy(ctx)
				require.NoError(t, err)
				_, failure = removal.Run(ctx, a, removal.Pass{Removals: policy.At(time.Now()), Complete: func(context.Context) (bool, error) { return true, nil }})
				kept, err = a.HasMessage(ctx, mid)
				require.NoError(t, err)
				return kept, failure
			}

			kept, err := remove()
			require.True(t, kept, "a held message was removed")
			require.True(t, fault.IsHalt(err), err)
			require.ErrorContains(t, err, table)

			if table == "ledger" {
				time.Sleep(archive.RulesLife)
				require.NoError(t, a.Write(ctx, &schema.Batch{Bodies: []*schema.Body{{Mid: mid + 1, Version: 2, Sender: "ann", ConvTarget: "ann|bob", Data: []byte("late")}}}))
				kept, err = a.HasMessage(ctx, mid+1)
				require.NoError(t, err)
				require.True(t, kept, "a held message was dropped on its way in")
			}

			damage, err := disk.FindDamage(ctx, a)
			require.NoError(t, err)
			require.NoError(t, disk.Accept(ctx, a, damage))
			kept, err = remove()
			require.NoError(t, err)
			require.False(t, kept)
		})
	}
}
