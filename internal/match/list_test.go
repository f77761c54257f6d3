package match

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func listed(t *testing.T, file string) string {
	list, err := ParseList([]byte(file))
	require.NoError(t, err, file)
	return strings.Join(list.Words(), "|")
}

func TestListsAsPeopleSaveThem(t *testing.T) {
	const clean = "# a comment\nbribe\n回扣\ninside deal\n\\#tag\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, file := range []string{
		clean, "\ufeff" + clean, wide, strings.ToUpper(clean), clean + "\ufeffＢribe\n迴扣\n\x1a", strings.TrimSpace(clean),
		strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"), strings.ReplaceAll(clean, "\n", " \t\n\n\u3000"),
	} {
		require.Equal(t, "#tag|bribe|inside deal|回扣", listed(t, file), "%q", file)
	}
}

func TestListsAsPeopleWriteThem(t *testing.T) {
	for _, file := range []string{
		"报价单,招标", "报价单，招标。", "报价单、招标", "报价单; 招标;", "报价单；招标", "报价单\t招标", "报价单|招标", "报价单/招标", "报价单 招标", "报价单　招标",
		"报价单 OR 招标", `"报价单","招标"`, "“报价单”、「招标」", "'报价单', ‘招标’", `"报价单" "招标"`, `"报价单" OR "招标"`, "报价单,,招标,,",
		"报价单 # 采购, 财务\n招标#采购", "“报价单”＃采购\n招标 // 采购", "// 采购\n报价单\n-----\n招标",
		"1. 报价单\n2.招标", "1、报价单\n（2）招标", "- 报价单\n• 招标",
	} {
		require.Equal(t, "报价单|招标", listed(t, file), file)
	}
	for file, want := range map[string]string{
		"C# # a language": "c#", "http://a.example/b#c": "http://a.example/b#c", `"天枢 合同, #1"`: "天枢 合同, #1", `"1,000"`: "1,000",
		"13812345678,13912345678": "13812345678|13912345678", "3.5亿": "3.5亿", "don't tell": "don't tell", "110、119": "110|119",
		"a,b,100": "100|a|b",
	} {
		require.Equal(t, want, listed(t, file))
	}
}

func TestWrongListsAreExplained(t *testing.T) {
	for file, want := range map[string]string{
		"ok\n\xbb\xd8\xbf\xdb": "line 2: it is not UTF-8", "b\x00r\x00": "line 1: it is not UTF-8",
		"": "no word", "\ufeff\r\n# none yet\n": "no word", "ok\n“secret": "line 2: a quotation mark is not closed", "a,pay 1,000,000": "in quotes",
		strings.Repeat("x", MaxWord+1): "its own line", strings.Repeat("\n", MaxListBytes+1): "over 4 MiB",
	} {
		_, err := ParseList([]byte(file))
		require.ErrorContains(t, err, want)
	}
}

func FuzzListFindsWhatPhrasesDo(f *testing.F) {
	f.Add([]byte("he\nshe\nhers\n回\n回扣\n扣了,1381234\n\"a b\" # c"), "ushers 拿迴扣了 138-1234 ab")
	f.Add([]byte("\xff\xfea\x00"), "\xffa")
	f.Fuzz(func(t *testing.T, file []byte, text string) {
		list, err := ParseList(file)
		if err != nil {
			return
		}
		var want []string
		for _, word := range list.Words() {
			require.True(t, list.Has(word))
			if Phrase(word).Matches(text) {
				want = append(want, word)
			}
		}
		require.ElementsMatch(t, want, list.In(text))
	})
}
