package sink

import (
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/stream"
)

func TestAHaltEndsOnlyWhenEveryWaitingPartitionMoves(t *testing.T) {
	at := func(first, second int64) []stream.Position {
		return []stream.Position{{Offset: first}, {Offset: second}}
	}
	from := at(5, 5)
	require.False(t, gotPast(from, at(5, 5), []int64{5, 5}), "nothing was stored")
	require.False(t, gotPast(from, at(9, 5), []int64{9, 9}), "the second partition is stuck")
	require.True(t, gotPast(from, at(6, 6), []int64{9, 9}))
	require.True(t, gotPast(from, at(6, 5), []int64{9, 5}), "the second partition has nothing waiting")
}
