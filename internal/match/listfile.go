package match

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
)

// MaxListBytes is the size of the largest list file.
const MaxListBytes = 4 << 20

var (
	lineBreak = regexp.MustCompile("\r\n|[\r\n\u0085\u2028\u2029]")
	// bullet is the number or mark of an item, as in "1. ", "2、", "(3)" or "- ".
	bullet = regexp.MustCompile(`^(?:\d{1,4}[.．]\s+|[(（]?\d{1,4}[)）]\s*|[-*]\s+|[•·●]\s*|\d{1,2}、|\d{1,4}[.．](\p{Han}))`)
	// wordEnd finds what ends a word that has no quotes, in its one group that takes part.
	wordEnd = regexp.MustCompile(`([,，、;；|｜。\t]|(?:^|\s)OR\s|\s//|$)` +
		// C# and room#5 are words.
		`|[^0-9A-Za-z\\]([#＃])` +
		// Chinese puts no space inside a phrase.
		`|\p{Han}([\s\p{Zs}/／]+)\p{Han}`)
	thousands = regexp.MustCompile(`(?:^|\D)\d{1,3},\d{3}(?:\D|$)`)
)

// ParseList reads a file of watch words. Its errors quote no word.
func ParseList(file []byte) (*List, error) {
	if len(file) > MaxListBytes {
		return nil, fmt.Errorf("it is over %d MiB, so it is no list of words", MaxListBytes>>20)
	}
	// Notepad's "Unicode" is UTF-16 with a byte order mark.
	text, _, err := transform.Bytes(encoding.BOMOverride(transform.Nop), file)
	if err != nil {
		return nil, err
	}
	var words []string
	for i, line := range lineBreak.Split(string(text), -1) {
		found, err := wordsOf(line)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		words = append(words, found...)
	}
	list := newList(words)
	if len(list.words) == 0 {
		return nil, errors.New("it holds no word: write one on each line, or unset watch_words")
	}
	return list, nil
}

func wordsOf(line string) (words []string, err error) {
	if strings.Contains(line, "\x00") {
		return nil, errNotUTF8
	}
	line = bullet.ReplaceAllString(strings.TrimLeftFunc(line, isBlank), "$1")
	for {
		line = strings.TrimLeftFunc(line, isBlank)
		if line == "" || strings.HasPrefix(line, "#") || strings.HasPrefix(line, "＃") || strings.HasPrefix(line, "//") {
			return words, nil
		}
		var written string
		if written, line, err = nextListed(line); err != nil {
			return nil, err
		}
		switch {
		case strings.ContainsRune(written, utf8.RuneError):
			return nil, errNotUTF8
		case utf8.RuneCountInString(written) > MaxWord:
			return nil, fmt.Errorf("a word has over %d characters: put each word on its own line", MaxWord)
		}
		// This is the form in which flags show the word.
		words = append(words, strings.ToLower(norm.NFKC.String(strings.TrimFunc(written, isBlank))))
	}
}

var errNotUTF8 = errors.New("it is not UTF-8: save the file as UTF-8")

func nextListed(line string) (written, rest string, err error) {
	if written, rest, quoted, err := cutQuoted(line); quoted {
		return written, rest, err
	}
	start, end := endOfWord(line)
	if at := thousands.FindStringIndex(line[:min(len(line), end+len("000x"))]); at != nil && line[start:end] == "," && at[1] > end {
		return "", "", errors.New("a comma between digits may be part of a number: put the number in quotes, or each word on its own line")
	}
	written, rest = strings.TrimFunc(line[:start], isBlank), line[end:]
	if mark := line[start:end]; strings.ContainsAny(mark, "#＃") || strings.Contains(mark, "//") {
		rest = ""
	}
	for _, pair := range [][2]string{{"'", "'"}, {"‘", "’"}} {
		if strings.HasPrefix(written, pair[0]) && strings.HasSuffix(written[len(pair[0]):], pair[1]) {
			written = written[len(pair[0]) : len(written)-len(pair[1])]
		}
	}
	return strings.ReplaceAll(written, `\#`, "#"), rest, nil
}

// endOfWord locates the mark that ends the first word of a line, or the end of the line.
func endOfWord(line string) (start, end int) {
	groups := wordEnd.FindStringSubmatchIndex(line)[2:]
	for groups[0] < 0 {
		groups = groups[2:]
	}
	return groups[0], groups[1]
}
