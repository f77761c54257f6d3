// Package watch flags archived messages that hold a word from a list.
package watch

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"wfarchive/schema"
)

const (
	maxListBytes = 4 << 20
	maxWord      = 256
)

// List is a set of folded words.
type List struct {
	// starts holds every leading part of every word, and true for a whole one.
	starts map[string]bool
	words  []string
}

// ReadList reads a file of one word or phrase a line. Its errors quote no word.
func ReadList(path string) (*List, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read watch_words: %w", err)
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, maxListBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read watch_words: %w", err)
	}
	list, err := parseList(raw)
	if err != nil {
		return nil, fmt.Errorf("watch_words file %s: %w", path, err)
	}
	return list, nil
}

func parseList(raw []byte) (*List, error) {
	if len(raw) > maxListBytes {
		return nil, fmt.Errorf("it is over %d MiB, so it is no list of words", maxListBytes>>20)
	}
	// Notepad's "Unicode" is UTF-16 with a byte order mark.
	text, _, err := transform.Bytes(encoding.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, err
	}
	list, words := &List{starts: map[string]bool{}}, map[string]bool{}
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	for i, line := range strings.Split(string(text), "\n") {
		word := strings.TrimFunc(schema.Fold(line), invisible)
		switch {
		case word == "" || word[0] == '#':
			continue
		case !utf8.ValidString(line) || strings.ContainsAny(line, "\x00\ufffd"):
			return nil, fmt.Errorf("line %d is not UTF-8: save the file as UTF-8", i+1)
		case utf8.RuneCountInString(word) > maxWord:
			return nil, fmt.Errorf("line %d has over %d characters: put each word on its own line", i+1, maxWord)
		}
		if strings.HasPrefix(word, `\#`) {
			word = word[1:]
		}
		words[word] = true
	}
	list.words = slices.Sorted(maps.Keys(words))
	for _, word := range list.words {
		for end := range word {
			list.starts[word[:end]] = words[word[:end]]
		}
		list.starts[word] = true
	}
	return list, nil
}

// invisible also covers what joining files and pasting from the web leave behind.
func invisible(r rune) bool {
	return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' || r == '\x1a'
}

// in returns the words that a folded text holds. Its cost does not grow with the list.
func (l *List) in(text string) (found []string) {
	for start := range text {
		for end := start; end < len(text); {
			_, size := utf8.DecodeRuneInString(text[end:])
			end += size
			whole, begun := l.starts[text[start:end]]
			if !begun {
				break
			}
			if whole {
				found = append(found, text[start:end])
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}
