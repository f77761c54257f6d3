package auditor

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"wfarchive/schema"
)

func TestStepsTellWhatWasSaidDespiteEchoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		said := slices.Compact(rapid.SliceOfN(rapid.SampledFrom([]string{"yes", "no", "maybe"}), 1, 8).Draw(t, "said"))
		const logged = 2 * schema.LastSavedVersion
		var stored []*schema.Body
		add := func(version uint64, step int, editedAt int64) {
			stored = append(stored, &schema.Body{Version: version, Data: []byte(said[step]), EditedAt: editedAt})
		}
		for step := range said {
			add(logged+uint64(step), step, int64(step))
			if rapid.Bool().Draw(t, "read again") {
				add(logged+100+uint64(step), step, int64(step))
			}
		}
		last := len(said) - 1
		for _, version := range rapid.SliceOf(rapid.SampledFrom([]uint64{12, logged - 1, logged + 200})).Draw(t, "image and copies") {
			add(version, last, 0)
		}
		slices.SortFunc(stored, func(a, b *schema.Body) int { return cmp.Compare(a.Version, b.Version) })
		var told []string
		for _, step := range stepsOf(stored) {
			told = append(told, string(step.Data))
		}
		require.Equal(t, said, told)
	})
}
