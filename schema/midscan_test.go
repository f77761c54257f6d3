package schema

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMidScanPastKeepsExactlyWhatIsReadLater(t *testing.T) {
	edges := []int64{math.MinInt64, math.MinInt64 + 1, -1, 0, 1, 2, 3, math.MaxInt64 - 1, math.MaxInt64}
	for _, from := range edges {
		for _, to := range edges {
			for _, descending := range []bool{false, true} {
				c := MidScan{MidRange{from, to}, descending}
				for _, cursor := range edges {
					want := slices.DeleteFunc(slices.Clone(edges), func(mid int64) bool { return !c.Contains(mid) || c.Compare(mid, cursor) <= 0 })
					got := slices.DeleteFunc(slices.Clone(edges), func(mid int64) bool { return !c.Past(cursor).Contains(mid) })
					require.Equal(t, want, got, "%v past %d", c, cursor)
				}
			}
		}
	}
}
