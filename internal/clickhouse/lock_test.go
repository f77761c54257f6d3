package clickhouse_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/dev/testenv"
)

func TestALockHasOneHolderWhoLearnsOfItsLoss(t *testing.T) {
	t.Parallel()
	conn, err := clickhouse.Connect(testenv.ClickHouse(t))
	require.NoError(t, err)
	defer conn.Close()
	shards, err := conn.Shards(t.Context())
	require.NoError(t, err)
	require.NoError(t, conn.OnSystem(shards[0].Addresses(), func(system *clickhouse.Client) error {
		return system.Exec(t.Context(), "CREATE DATABASE "+clickhouse.Name(conn.Database()))
	}))
	nothing, ran := func() {}, errors.New("ran")
	run := func(context.Context) error { return ran }

	err = conn.Exclusively(t.Context(), "work", nothing, func(ctx context.Context) error {
		second, giveUp := context.WithCancel(ctx)
		require.ErrorIs(t, conn.Exclusively(second, "work", giveUp, run), context.Canceled)
		require.ErrorIs(t, conn.Exclusively(ctx, "other work", nothing, run), ran)
		require.NoError(t, conn.Exec(t.Context(), "KILL QUERY WHERE query_id = ?", "wfarchive/"+conn.Database()+"/work"))
		<-ctx.Done()
		return ctx.Err()
	})
	require.ErrorContains(t, err, "hold the lock on work")
	require.ErrorIs(t, conn.Exclusively(t.Context(), "work", nothing, run), ran)
}
