package people

import (
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/match"
)

func TestLikeness(t *testing.T) {
	for _, c := range []struct {
		typed, name string
		want        likeness
	}{
		{"張偉", "张伟", same}, {"ａｌｉｃｅ", "Alice", same}, {"张", "张伟", begins}, {"伟", "张伟", contains},
		{"zhangwei", "张伟", spelt}, {"Zhāng Wěi", "張偉", spelt}, {"zw", "张伟", spelt}, {"zhw", "张伟", spelt}, {"张wei", "张伟", spelt},
		{"zengguoqing", "曾国庆", spelt}, {"shanxin", "单欣", spelt}, {"lvbu", "吕布", spelt}, {"lübu", "吕布", spelt}, {"lyubu", "吕布", spelt}, {"xi'an", "西安", spelt},
		{"wei zhang", "张伟", hasWords}, {"ailisi", "Alice 爱丽丝", hasWords}, {"xiangmu", "天枢项目组", hasWords},
		{"章维", "张伟", soundsAlike},
		{"wangwei", "张伟", unlike}, {"angwei", "张伟", unlike}, {"李", "张伟", unlike}, {"-", "张伟", unlike}, {"a", "", unlike},
	} {
		require.Equal(t, c.want, newSought(c.typed).likeness(c.name), "%s for %s", c.typed, c.name)
	}
}

func FuzzLikeness(f *testing.F) {
	f.Add("zhw", "张伟")
	f.Add("\xff 长长长长长长长长长长长长长长长长长长长长长长", "〇々\x00")
	f.Fuzz(func(t *testing.T, typed, name string) {
		isSame := match.Key(typed) != "" && match.Key(typed) == match.Key(name)
		require.Equal(t, isSame, newSought(typed).likeness(name) == same)
	})
}

func TestNoNamePassesForAnotherLine(t *testing.T) {
	require.Equal(t, "Bob (bob) > x  (eve)", Label("Bob (bob)\n> x\u202e", "eve"))
}
