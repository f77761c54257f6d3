package watch

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/testenv"
)

func TestListsAsPeopleSaveThem(t *testing.T) {
	const clean = "# a comment\nbribe\n回扣\ninside deal\n\\#tag\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, text := range []string{
		clean, "\ufeff" + clean, wide, strings.ToUpper(clean), clean + "\ufeffＢribe\n", strings.TrimSpace(clean),
		strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"), strings.ReplaceAll(clean, "\n", " \t\n\n\u3000"),
	} {
		list, err := parseList([]byte(text))
		require.NoError(t, err)
		require.Equal(t, []string{"#tag", "bribe", "inside deal", "回扣"}, list.words, "%q", text)
	}
	for text, want := range map[string]string{
		"ok\n\xbb\xd8\xbf\xdb": "line 2 is not UTF-8", "b\x00r\x00": "line 1 is not UTF-8",
		strings.Repeat("x", maxWord+1): "its own line", strings.Repeat("\n", maxListBytes+1): "over 4 MiB",
	} {
		_, err := parseList([]byte(text))
		require.ErrorContains(t, err, want)
	}
}

func FuzzListFindsWhatContainsDoes(f *testing.F) {
	f.Add([]byte("he\nshe\nhers\n回\n回扣\n扣了"), "ushers 拿回扣了")
	f.Add([]byte("\xff\xfea\x00"), "\xffa")
	f.Fuzz(func(t *testing.T, file []byte, text string) {
		list, err := parseList(file)
		if err != nil {
			return
		}
		var want []string
		for _, word := range list.words {
			require.True(t, word != "" && utf8.ValidString(word))
			if strings.Contains(text, word) {
				want = append(want, word)
			}
		}
		require.Equal(t, want, list.in(text))
	})
}

func TestASlowInsertIsCaughtByTheSecondReading(t *testing.T) {
	store, err := migrate.Open(t.Context(), testenv.ClickHouse(t))
	require.NoError(t, err)
	defer store.Close()
	arrive := func(mid, secondsAgo int) {
		require.NoError(t, store.Exec(t.Context(),
			"INSERT INTO bodies (conv, mid, folded_key, stored_at) SELECT 1, ?, 'a bribe, a gift', now() - ?", mid, secondsAgo))
	}
	step := func(w *watcher) (flags []string) {
		require.NoError(t, w.step(t.Context()))
		require.NoError(t, store.QueryRow(t.Context(), "SELECT arraySort(groupUniqArray(concat(mid, word))) FROM watch_flags").Scan(&flags))
		return flags
	}
	watching := func(words string) *watcher {
		list, err := parseList([]byte(words))
		require.NoError(t, err)
		return &watcher{store: store, list: list}
	}
	w := watching("bribe")
	arrive(1, 86400)
	require.Equal(t, []string{"1bribe"}, step(w))

	// As if the second reading were a minute behind, and an insert begun in that minute had just ended.
	w.Judged -= 60
	arrive(2, longestDelay+30)
	arrive(3, 0)
	require.Equal(t, []string{"1bribe", "2bribe", "3bribe"}, step(w))

	arrive(4, 86400)
	require.Len(t, step(watching("BRIBE")), 3, "a restart with the same list does not read everything again")
	require.Equal(t, []string{"1gift", "2gift", "3gift", "4gift"}, step(watching("gift")))
}
