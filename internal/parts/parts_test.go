package parts_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/parts"
)

func TestParse(t *testing.T) {
	for folder, want := range map[string]parts.Name{
		"all_1_9_2":                        {Partition: "all", First: 1, Last: 9},
		"all_1_9_2_12":                     {Partition: "all", First: 1, Last: 9, Mutation: 12},
		"2026_4_4_0_7":                     {Partition: "2026", First: 4, Last: 4, Mutation: 7},
		"broken-on-start_0_3_5_1":          {Partition: "0", First: 3, Last: 5},
		"covered-by-broken_all_3_5_1_try2": {Partition: "all", First: 3, Last: 5},
	} {
		name, ok := parts.Parse(folder)
		require.True(t, ok, folder)
		require.Equal(t, want, name, folder)
	}
	for _, folder := range []string{"", "detached", "all_9_1_0", "all_1_99999999999999999999_0", "all_1_2"} {
		_, ok := parts.Parse(folder)
		require.False(t, ok, folder)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("broken_2026_1_9_2_12_try1")
	f.Fuzz(func(t *testing.T, folder string) {
		if name, ok := parts.Parse(folder); ok {
			again, _ := parts.Parse(fmt.Sprintf("%s_%d_%d_0_%d", name.Partition, name.First, name.Last, name.Mutation))
			require.Equal(t, name, again)
			require.True(t, name.CoveredBy([]parts.Name{name}))
			require.False(t, name.CoveredBy(nil))
		}
	})
}

// Tables take inserts and merges at random, and then lose some of their parts.
func TestCoveredPartsHaveNoRowOfTheirOwn(t *testing.T) {
	type part struct {
		name parts.Name
		rows []uint64
	}
	var covered, uncovered int
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var all []part
		active := map[string][]part{}
		for block := uint64(1); block < 14; block++ {
			partition := []string{"2025", "2026"}[random.IntN(2)]
			added := part{parts.Name{Partition: partition, First: block, Last: block}, []uint64{block}}
			all = append(all, added)
			for older := active[partition]; len(older) > 0 && random.IntN(2) == 0; older = active[partition] {
				last := older[len(older)-1]
				added.name.First, added.rows = last.name.First, slices.Concat(last.rows, added.rows)
				active[partition] = older[:len(older)-1]
				all = append(all, added)
			}
			active[partition] = append(active[partition], added)
		}
		random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		broken := all[0]
		var sound []parts.Name
		var rows []uint64
		for _, p := range all[1+random.IntN(len(all)/2):] {
			sound, rows = append(sound, p.name), append(rows, p.rows...)
		}
		if broken.name.CoveredBy(sound) {
			require.Subset(t, rows, broken.rows, "seed %d", seed)
			covered++
		} else {
			uncovered++
		}
	}
	require.Greater(t, min(covered, uncovered), 50)
}
