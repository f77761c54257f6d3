package replay

import (
	"testing"

	"github.com/stretchr/testify/require"
)

var ends = []int64{10, 20, 30}

func TestOffsetsAreReadAsTheyArePrinted(t *testing.T) {
	for text, want := range map[string][]int64{"15": {10, 15, 15}, "1:5": {10, 5, 30}, "2:0, 0:10": {10, 20, 0}} {
		got, err := parseOffsets(text, ends)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	for text, want := range map[string]string{"3:0": "the last is 2", "0:11": "ends at 10", "-1": "unclear", "soon": "unclear", "": "unclear"} {
		_, err := parseOffsets(text, ends)
		require.ErrorContains(t, err, want)
	}
}

func FuzzParseOffsets(f *testing.F) {
	f.Add("0:1,2:30")
	f.Fuzz(func(t *testing.T, text string) {
		if offsets, err := parseOffsets(text, ends); err == nil {
			again, err := parseOffsets(formatOffsets(offsets), ends)
			require.NoError(t, err)
			require.Equal(t, offsets, again)
		}
	})
}
