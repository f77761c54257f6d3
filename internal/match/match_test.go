package match

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/unicode/norm"
	"pgregory.net/rapid"
)

func marked(q Query, text string) (parts []string) {
	units := utf16.Encode([]rune(text))
	for _, span := range q.Spans(text) {
		parts = append(parts, string(utf16.Decode(units[span.Start:span.End])))
	}
	return parts
}

func TestWhatAPhraseFinds(t *testing.T) {
	for _, c := range []struct{ phrase, text, want string }{
		{"Ab", "😀 ＡＢ and ab", "ＡＢ|ab"},
		{"STRASSE", "die Straße", "Straße"},
		{"s", "ß", "ß"},
		{"ガ", "㍿ｶﾞｽ", "ｶﾞ"},
		{"привет", "ﬃ ПРИВЕТ", "ПРИВЕТ"},
		{"ΟΔΟΣ", "οδος", "οδος"},

		{"天枢", "天樞項目", "天樞"},
		{"天樞項目", "天枢项目", "天枢项目"},
		{"里面", "裡面，裏面", "裡面|裏面"},
		{"头发", "頭髮", "頭髮"},
		{"计划", "計畫和計劃", "計畫|計劃"},

		{"13812345678", "电话138-1234-5678。", "138-1234-5678"},
		{"138 1234 5678", "１３８１２３４５６７８", "１３８１２３４５６７８"},
		{"tel1381234", "TEL138 – 1234", "TEL138 – 1234"},
		{"138-", "138-1234", "138-"},
		{"1381234", "138\n1234 138.1234", ""},
		{"ab", "a b a-b", ""},
		{"a b", "ab", ""},

		{"ㅋㅋ", "늦었다 ㅋㅋㅠㅠ", "ㅋㅋ"},
		{"ㅋ", "크다", ""},
		{"ㅠ", "큐", ""},
		{"가", "각", ""},
		{"각", norm.NFD.String("각"), norm.NFD.String("각")},

		{"ihale", "İhale IHALE i\u0307hale", "İhale|IHALE|i\u0307hale"},
		{"IŞIK", "ışık", "ışık"},

		{"❤️", "I ❤ it", "❤"},
		{"❤", "I ❤️ it", "❤️"},
		{"bribe", "bri\u00adbe", "bri\u00adbe"},
		{"回扣", "回\u200b\u2060扣", "回\u200b\u2060扣"},

		{"cafe", "café", ""},
		{"É", "cafe\u0301 e", "e\u0301"},
		{"việt", "viê\u0323t", "viê\u0323t"},
		{"việt", "viết", ""},

		{"--", "a -- b - c", "--"},
		{"\u200d", "a\u200db", "\u200d"},
		{"\u200d", "ab", ""},
	} {
		q := Phrase(c.phrase)
		require.Equal(t, c.want, strings.Join(marked(q, c.text), "|"), "%+q", c)
		require.Equal(t, c.want != "", q.Matches(c.text), "%+q", c)
		checkKeys(t, q, c.text)
	}
}

// checkKeys fails if the index would pass over a text that matches.
func checkKeys(t require.TestingT, q Query, text string) {
	if !q.Matches(text) {
		return
	}
	for _, words := range q.Wanted() {
		require.True(t, slices.ContainsFunc(words, func(word string) bool { return strings.Contains(Key(text), Key(word)) }), "%+q in %+q", words, text)
	}
}

func checkSubstring(t require.TestingT, before, part, after string) {
	text, q := before+part+after, Phrase(part)
	require.True(t, q.Matches(text), "%+q in %+q", part, text)
	require.NotEmpty(t, q.Spans(text))
	checkKeys(t, q, text)
	require.Equal(t, Fold(text), Fold(before)+Fold(part)+Fold(after))
}

func TestAnExactSubstringIsNeverLost(t *testing.T) {
	awkward := rapid.RuneFrom([]rune("12１① -–\u3000\naAiIİıeéệ\u0301\u0302\u0323\u0307\u0345ßΣςㅋㅠ가각\u1100\u1161\u11a8ｶﾞガ樞枢乾❤\ufe0f\u200d\u00ad㍿½´\ufffd"))
	texts := rapid.StringOfN(rapid.OneOf(awkward, awkward, rapid.Rune()), 0, 6, -1)
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			if part := texts.Draw(t, "part"); part != "" {
				checkSubstring(t, texts.Draw(t, "before"), part, texts.Draw(t, "after"))
			}
		}
	})
}

// realTexts are the lines of the file that MATCH_TEXTS names, or else of the manual.
func realTexts(t testing.TB) []string {
	path := os.Getenv("MATCH_TEXTS")
	if path == "" {
		path = "../../docs/auditing.md"
	}
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.Split(string(file), "\n")
}

func TestEveryShortPartOfRealTextIsFound(t *testing.T) {
	for _, line := range realTexts(t) {
		text := []rune(line)
		for start := range text {
			end := min(start+1+start%5, len(text))
			checkSubstring(t, string(text[:start]), string(text[start:end]), string(text[end:]))
		}
	}
}

func TestEveryCharacterFoldsLikeItsOtherForms(t *testing.T) {
	stored := sha256.New()
	for r := range rune(unicode.MaxRune + 1) {
		text := string(r)
		fmt.Fprintln(stored, Key(text))
		if !unicode.Is(assigned, r) || unicode.In(r, unicode.Co, unicode.Cs) {
			continue
		}
		for _, other := range []string{Fold(text), strings.ToUpper(text), strings.ToLower(text), norm.NFKC.String(text), norm.NFD.String(text)} {
			if first, _ := utf8.DecodeRuneInString(other); unicode.Is(assigned, first) && Fold(other) != Fold(text) {
				t.Errorf("%+q folds to %+q, and %+q to %+q", text, Fold(text), other, Fold(other))
			}
		}
	}
	require.Equal(t, "3ca3133a720d5c34", fmt.Sprintf("%x", stored.Sum(nil)[:8]), "archives store keys, so a change to them needs a migration")
}

func TestQueries(t *testing.T) {
	texts := []string{"天枢的合同", "天樞 报价", "合同 草稿", "an inside deal", "deal inside", `a 5" disk, OR not`, "-5 (净额)"}
	for query, want := range map[string]string{
		"": "0123456", "天枢 合同": "0", " 合同\u3000天枢\u200b \u200b ": "0", "天枢 AND 合同": "0",
		"报价 OR 草稿": "12", "报价　ＯＲ　草稿": "12", "报价 | 草稿": "12", "天枢 报价 OR 草稿": "1", "报价 OR 草稿 OR deal -an": "124",
		"合同 -草稿": "0", "合同 －草稿": "0", "合同 NOT 草稿": "0", "合同 AND NOT 草稿": "0", "-天枢 -i": "26",
		"inside deal": "34", `"inside deal"`: "3", "“inside deal”": "3", "”inside deal“": "3", "「inside deal」": "3", `deal -"inside deal"`: "4",
		"天枢“合同”": "0", "“天枢”“合同”": "0", `"5"" disk"`: "5", `「5" disk」`: "5", `"OR"`: "5", "or": "5", `"-5"`: "6", "（净额）": "6", "(净": "6",
	} {
		q, err := Parse(query)
		require.NoError(t, err, query)
		var got strings.Builder
		for i, text := range texts {
			checkKeys(t, q, text)
			if q.Matches(text) {
				fmt.Fprint(&got, i)
			}
		}
		require.Equal(t, want, got.String(), query)
	}
}

func TestWrongQueriesAreExplained(t *testing.T) {
	for query, want := range map[string]string{
		" \u3000": "blank", "secret OR": "between two words", "OR secret": "between two words", "secret OR OR b": "between two words",
		"secret AND": "between two words", "NOT": "before one", "secret OR -b": "left out", "secret - b": "must touch",
		`"secret`: "not closed", `secret ""`: "empty", "(secret OR b) c": "brackets", "secret\xff": "UTF-8",
		strings.Repeat("secret ", MaxWords+1): "over 100 words", strings.Repeat("secret", 50): "over 256 characters",
	} {
		_, err := Parse(query)
		require.ErrorContains(t, err, want, query)
		require.NotContains(t, err.Error(), "secret")
	}
}

func TestSpansAreInOrderAndApart(t *testing.T) {
	q, err := Parse("合同 天枢 OR 枢纽 -草稿")
	require.NoError(t, err)
	require.Equal(t, []string{"天樞紐", "合同", "合同"}, marked(q, "😀天樞紐 草稿 合同合同"))
	require.Len(t, q.Spans(strings.Repeat("合同天枢", 200)), maxSpans)
}

func FuzzQuery(f *testing.F) {
	f.Add(`ss OR "ｶﾞ" -x 1-2`, "㍿ｶﾞｽ Straße 😀 1 2")
	f.Add("가 「a」」」", "ㄱㅏ\u0345\u0301\xff")
	f.Fuzz(func(t *testing.T, query, text string) {
		if query != "" && utf8.ValidString(query) && utf8.RuneCountInString(query) <= MaxWord {
			checkSubstring(t, strings.ToValidUTF8(text, "?"), query, text)
			quoted, err := Parse(Quote(query))
			require.NoError(t, err)
			require.Equal(t, Phrase(query), quoted)
		}
		q, err := Parse(query)
		if err != nil {
			return
		}
		checkKeys(t, q, text)
		end := 0
		for _, span := range q.Spans(text) {
			require.True(t, end <= span.Start && span.Start < span.End)
			end = span.End
		}
		require.LessOrEqual(t, end, len(utf16.Encode([]rune(text))))
	})
}

func BenchmarkKey(b *testing.B) {
	texts := realTexts(b)
	for i := 0; b.Loop(); i++ {
		Key(texts[i%len(texts)])
	}
}
