package capacity

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema"
)

func TestEachMessageCountsOnceAndOnlyRecentOnesAsGrowth(t *testing.T) {
	ctx, now := t.Context(), time.Date(2026, 1, 20, 0, 0, 0, 0, time.UTC)
	a, err := migrate.Open(ctx, testenv.ClickHouse(t))
	require.NoError(t, err)
	defer a.Close()
	count := func(at time.Time) *Holdings {
		require.NoError(t, Count(ctx, a, at))
		holdings, err := Read(ctx, a)
		require.NoError(t, err)
		return holdings
	}
	require.Zero(t, count(now).Messages)

	store := func(daysAgo int, data string, deletedAt int64) {
		require.NoError(t, a.Exec(ctx, "INSERT INTO bodies (conv, mid, data, deleted_at) VALUES (7, ?, ?, ?)", schema.FirstMid(now.AddDate(0, 0, -daysAgo)), data, deletedAt))
	}
	store(500, "old", 0)
	store(500, "edited", 0)
	store(500, "", 1)
	store(25, "last year", 0)
	store(1, "this year", 0)
	first := count(now)
	require.Equal(t, []any{int64(3), now.AddDate(0, 0, -500), 2.0 / 28}, []any{first.Messages, first.Oldest, first.MessagesPerDay})
	require.InDelta(t, float64(first.Bytes)/3*2/28, first.BytesPerDay, 0.001)
	require.Positive(t, first.Bytes)

	require.NoError(t, a.Exec(ctx, "OPTIMIZE TABLE bodies FINAL"))
	require.Equal(t, count(now), count(now.Add(time.Hour)), "an idle archive is not written to")
	require.Equal(t, 1.0/28, count(now.AddDate(0, 0, 10)).MessagesPerDay)
	require.NoError(t, a.Mutate(ctx, "bodies", "DELETE WHERE mid < ?", schema.FirstMid(now.AddDate(-1, 0, 0))))
	require.Equal(t, now.AddDate(0, 0, -25), count(now).Oldest)
}
