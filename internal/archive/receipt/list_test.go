package receipt

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLeavesSurviveTheirEncoding(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for count := range 200 {
		leaves := make([]Leaf, count)
		for i := range leaves {
			leaves[i] = Leaf{int64(random.Uint64()) >> random.UintN(64), random.Uint64() >> random.UintN(64), random.Uint64() >> 16, random.Uint32()}
		}
		slices.SortFunc(leaves, Compare)
		decoded, err := decode(encode(leaves), uint32(count))
		require.NoError(t, err)
		require.Equal(t, leaves, decoded)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(encode([]Leaf{{-1, 2, 3, 4}, {5, 1, 7, 8}}), uint32(2))
	f.Fuzz(func(t *testing.T, data []byte, count uint32) {
		if leaves, err := decode(data, count); err == nil {
			again, err := decode(encode(leaves), count)
			require.NoError(t, err)
			require.Equal(t, leaves, again)
		}
	})
}

// A leaf is part of the stored format, so these values may never change.
func TestALeafDependsOnTheKeyAndOnEachField(t *testing.T) {
	leafOf := func(secret, id, decision string) Leaf {
		key, err := NewKey(secret)
		require.NoError(t, err)
		leaves, err := key.leaves(Sealed("ledger"), map[string]any{"id": []string{id}, "decision": [][]byte{[]byte(decision)}})
		require.NoError(t, err)
		return leaves[0]
	}
	const secret = "a secret that is long enough"
	leaf := leafOf(secret, "ab", "c")
	require.Equal(t, Leaf{Key: 0xafce92e530d0, Value: 0xcb70d45d}, leaf)
	require.Equal(t, leaf, leafOf("\ufeff"+secret+"\r\n", "ab", "c"))
	require.NotEqual(t, leaf.Value, leafOf(secret, "a", "bc").Value)
	require.NotEqual(t, leaf.Key, leafOf(secret+"!", "ab", "c").Key)
}
