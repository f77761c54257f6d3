package archive_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
)

func TestAPositionIsNeverWrittenOverAnOlderCopy(t *testing.T) {
	t.Parallel()
	a, ctx := openFresh(t), t.Context()
	at := func(offset int64) []archive.Progress {
		return []archive.Progress{
			{Name: "topic/0", StreamID: "id", NextOffset: offset, CopyLeft: 1e-9, Position: "it's ? $1", Version: 1 << 63},
			{Name: "topic/1", StreamID: "id", Partition: 1, NextOffset: 3, LeaderEpoch: -1},
		}
	}
	for _, step := range []struct {
		from, to []archive.Progress
		written  bool
	}{{nil, at(5), true}, {at(7), at(9), false}, {at(5), at(6), true}} {
		advanced, err := a.AdvanceProgress(ctx, step.from, step.to)
		require.NoError(t, err)
		require.Equal(t, step.written, advanced)
	}
	stored, err := a.Progress(ctx)
	require.NoError(t, err)
	want := at(6)
	want[0].UpdatedAt, want[1].UpdatedAt = stored[0].UpdatedAt, stored[1].UpdatedAt
	require.Equal(t, want, stored)

	for _, step := range []struct {
		from, to string
		written  bool
	}{{"", "a\x00\xff", true}, {"b", "c", false}, {"a\x00\xff", "d", true}} {
		swapped, err := a.SwapState(ctx, "key", []byte(step.from), []byte(step.to))
		require.NoError(t, err)
		require.Equal(t, step.written, swapped)
	}
}
