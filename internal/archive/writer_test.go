package archive_test

import (
	"context"
	"math"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/engine"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

func groupRows(firstMid, rows int64) *schema.Batch {
	batch := new(schema.Batch)
	for mid := firstMid; mid < firstMid+rows; mid++ {
		batch.Deliveries = append(batch.Deliveries,
			&schema.Delivery{Mid: mid, Version: 1, User: "alice", ConvType: wildfire.Group, ConvTarget: "team", ShownTarget: "team"})
	}
	return batch
}

func TestBatchesOfOneWriterMakeOnePart(t *testing.T) {
	a := openFresh(t)
	stored := func() (counts [2]uint64) {
		require.NoError(t, a.QueryRow(t.Context(), "SELECT count(), uniqExact(_part) FROM timelines").Scan(&counts[0], &counts[1]))
		return counts
	}
	for _, commit := range []bool{false, true} {
		w := a.NewWriter(t.Context())
		for i := range int64(3) {
			require.NoError(t, w.Add(groupRows(1+10_000*i, 10_000)))
		}
		require.Zero(t, stored())
		if commit {
			require.NoError(t, w.Commit())
		}
		w.Close()
	}
	require.Equal(t, [2]uint64{30_000, 1}, stored())
}

func TestWriterGivesUpOnAFrozenServer(t *testing.T) {
	server := testenv.PrivateClickHouse(t, engine.Options{})
	a, err := migrate.Open(t.Context(), server.URL())
	require.NoError(t, err)
	defer a.Close()
	ctx, cancel := context.WithCancel(t.Context())
	w := a.NewWriter(ctx)
	defer w.Close()
	batch := groupRows(1, 10_000)
	require.NoError(t, w.Add(batch))

	require.NoError(t, syscall.Kill(server.PID(), syscall.SIGSTOP))
	defer func() { require.NoError(t, syscall.Kill(server.PID(), syscall.SIGCONT)) }()
	time.AfterFunc(time.Second, cancel)
	for err == nil {
		err = w.Add(batch)
	}
	require.ErrorIs(t, err, context.Canceled)
}

// These columns are stored as transposed differences, which must survive any jump.
func TestMidsAndVersionsOfAnySizeReadBack(t *testing.T) {
	a, random, want := openFresh(t), rand.New(rand.NewPCG(1, 0)), map[int64]uint64{}
	for _, rows := range []int64{1, 63, 65, 5000} {
		batch := groupRows(1, rows)
		for _, row := range batch.Deliveries {
			row.Mid, row.Version = 1+random.Int64N(math.MaxInt64)>>random.IntN(40), random.Uint64()>>random.IntN(64)
			row.User = []string{"alice", "bob", "carol"}[random.IntN(3)]
			want[row.Mid] = row.Version
		}
		require.NoError(t, a.Write(t.Context(), batch))
	}
	require.NoError(t, a.Exec(t.Context(), "OPTIMIZE TABLE timelines FINAL"))
	got := map[int64]uint64{}
	require.NoError(t, a.Each(t.Context(), func(row clickhouse.Rows) error {
		var mid int64
		var version uint64
		err := row.Scan(&mid, &version)
		got[mid] = version
		return err
	}, "SELECT mid, version FROM timelines"))
	require.Equal(t, want, got)
}
