package seal

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive/receipt"
)

// Each story writes, replays, merges and removes the rows of a few keys, and then tampers with one.
func TestLawfulStoriesPassAndAnyTamperingShows(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		table := map[receipt.Leaf]bool{}
		stored := func() []receipt.Leaf { return slices.SortedFunc(maps.Keys(table), receipt.Compare) }
		var entries []entry
		for number := range uint64(12) {
			leaf := receipt.Leaf{Place: random.Int64N(2), Key: random.Uint64N(2), Version: random.Uint64N(3), Value: random.Uint32N(2)}
			others := slices.DeleteFunc(stored(), func(row receipt.Leaf) bool { return byKey(row, leaf) != 0 })
			switch random.IntN(6) {
			case 0:
				for _, row := range others {
					entries = append(entries, entry{row, number, receipt.Removed})
					delete(table, row)
				}
			case 1:
				for _, row := range others[:max(len(others)-1, 0)] {
					delete(table, row)
				}
			case 2:
				entries = append(entries, entry{leaf, number, receipt.Attempted})
			default:
				entries, table[leaf] = append(entries, entry{leaf, number, receipt.Stored}), true
			}
		}
		differences := func(rows []receipt.Leaf) (found []Difference) {
			judge("bodies", rows, slices.Clone(entries), func(d Difference) { found = append(found, Difference{Kind: d.Kind, Place: d.Place}) })
			return found
		}
		require.Empty(t, differences(stored()), seed)
		if len(table) == 0 {
			continue
		}
		victim := stored()[random.IntN(len(table))]
		forged := receipt.Leaf{Place: victim.Place, Key: victim.Key, Version: victim.Version, Value: 9}
		without := func() []receipt.Leaf {
			return slices.DeleteFunc(stored(), func(row receipt.Leaf) bool { return byKey(row, victim) == 0 })
		}
		require.Equal(t, []Difference{{Kind: Added, Place: victim.Place}}, differences(append(stored(), forged)), seed)
		require.Equal(t, []Difference{{Kind: Missing, Place: victim.Place}}, differences(without()), seed)
		require.Equal(t, []Difference{{Kind: Altered, Place: victim.Place}}, differences(append(without(), forged)), seed)
	}
}

func FuzzOpen(f *testing.F) {
	key, err := receipt.NewKey("a secret that is long enough")
	require.NoError(f, err)
	genuine := &Seal{Number: 7}
	require.NoError(f, genuine.sign(key))
	f.Add(genuine.signed)
	f.Add([]byte(signedPrefix))
	f.Fuzz(func(t *testing.T, signed []byte) {
		require.Equal(t, slices.Equal(signed, genuine.signed), open(signed, key, nil) != nil)
	})
}
