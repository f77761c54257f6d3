package sim

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim/store"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

func TestReferenceShape(t *testing.T) {
	from, to := march, march.AddDate(1, 0, 0)
	var messages, deliveries, private, images, recalls float64
	texts, last := map[string]bool{}, int64(0)
	for row := range Generate(Options{}, Workload{Seed: 1, Rows: 600_000}, from, to) {
		b, isBody := row.(*store.Body)
		if !isBody {
			deliveries++
			continue
		}
		require.Greater(t, b.Mid, last)
		last, texts[*b.SearchableKey] = b.Mid, true
		messages++
		if b.Type == wildfire.Private {
			private++
		}
		switch b.ContentType {
		case imageType:
			images++
		case wildfire.RecallType:
			recalls++
		}
	}
	t.Logf("%.1f deliveries a message", deliveries/messages)
	require.InDelta(t, 14, deliveries/messages, 1)
	require.InDelta(t, 0.60, private/messages, 0.01)
	require.InDelta(t, 0.05, images/messages, 0.005)
	require.InDelta(t, 0.01, recalls/messages, 0.003)
	require.Greater(t, float64(len(texts))/messages, 0.9)
	require.WithinDuration(t, to, schema.MidTime(last), 24*time.Hour)
}

func TestOtherShapesAndSeeds(t *testing.T) {
	rows := func(w Workload) []store.Row {
		return slices.Collect(Generate(Options{}, w, march, march.Add(time.Hour)))
	}
	require.Len(t, rows(Workload{Shape: GroupsOf1000, Rows: 1}), 1001)
	require.Len(t, rows(Workload{Shape: PrivateOnly, Rows: 1}), 3)
	require.Equal(t, rows(Workload{Seed: 1, Rows: 500}), rows(Workload{Seed: 1, Rows: 500}))
	require.NotEqual(t, rows(Workload{Seed: 1, Rows: 500}), rows(Workload{Seed: 2, Rows: 500}))

	path := filepath.Join(t.TempDir(), "texts")
	require.NoError(t, os.WriteFile(path, []byte("\uFEFF你好\r\n\r\n"), 0o600))
	texts, err := ReadTexts(path)
	require.NoError(t, err)
	require.Equal(t, "你好", *rows(Workload{Rows: 1, Texts: texts})[0].(*store.Body).SearchableKey)
}

func TestLoadThenRunUntilCancelled(t *testing.T) {
	onBothSources(t, func(t *testing.T, url string) {
		s := openLazily(t, url)
		require.NoError(t, s.Load(t.Context(), Workload{Users: 8, Rows: 12_000}, march, march.AddDate(0, 2, 0)))
		require.InDelta(t, 12_000, s.Written().Total(), 20)

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var commits atomic.Int64
		require.NoError(t, s.Run(ctx, Workload{Users: 8, Seed: 1, RowsPerSecond: 5000, OnCommit: func(c Commit) {
			if commits.Add(1) == 300 {
				require.True(t, slices.ContainsFunc(s.View(c.Sender)[c.Conversation], func(m Seen) bool { return m.Mid == c.Mid }))
				cancel()
			}
		}}))
		requireRecordMatchesSource(t, s, url)
	})
}
