package arrival

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema"
)

func TestAFollowerMeetsEveryBodyAndRestsWhenIdle(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	a, err := migrate.Open(ctx, testenv.ClickHouse(t))
	require.NoError(t, err)
	defer a.Close()
	stamp := func(mid, secondsAgo int) {
		require.NoError(t, a.Exec(ctx, "INSERT INTO bodies (conv, mid, stored_at) SELECT 5, ?, now() - ?", mid, secondsAgo))
	}
	var met []int64
	var failure error
	newFollower := func() *Follower {
		return &Follower{Archive: a, Key: "test", Read: func(ctx context.Context, condition string) error {
			mids, err := clickhouse.Collect(ctx, a, clickhouse.Value[int64], "SELECT mid FROM bodies WHERE "+condition)
			met = append(met, mids...)
			return errors.Join(err, failure)
		}}
	}
	f := newFollower()
	step := func(purpose string) []int64 {
		met = nil
		require.NoError(t, f.Step(ctx, purpose))
		return met
	}

	stamp(1, 1000)
	stamp(2, 10)
	require.ElementsMatch(t, []int64{1, 2}, step(""))
	require.Zero(t, f.HistoryLeft())

	stamp(3, 0)
	require.Empty(t, step(""), "it asks nothing while this process stores nothing")
	require.NoError(t, a.Write(ctx, &schema.Batch{Bodies: []*schema.Body{{Mid: 4, Version: 1, Sender: "a", ConvTarget: "a|b"}}}))
	failure = errors.New("away")
	require.Error(t, f.Step(ctx, ""))
	failure = nil
	require.ElementsMatch(t, []int64{3, 4}, step(""))

	// A slow insert shows long after its stamp.
	stamp(5, longestDelay+10)
	f.position.Settled -= 2 * settleEvery
	f.Wake()
	require.Contains(t, step(""), int64(5))

	f = newFollower()
	require.NotContains(t, step(""), int64(1), "it resumes")
	require.Subset(t, step("another"), []int64{1, 2, 3, 4, 5})
}
