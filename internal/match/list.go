package match

import (
	"slices"
	"unicode/utf8"
)

// List is a set of words, each of which matches as a Phrase does.
type List struct {
	words []string
	// byKey has an entry for every leading part of every key, with the words whose whole key it is.
	byKey map[string][]string
}

// newList keeps the first of the words that fold alike.
func newList(words []string) *List {
	l, listed := &List{byKey: map[string][]string{}}, map[string]bool{}
	for _, written := range words {
		key, folded := Key(written), Fold(written)
		if key == "" || listed[folded] {
			continue
		}
		listed[folded] = true
		l.words = append(l.words, written)
		l.byKey[key] = append(l.byKey[key], written)
		for end := range key {
			if _, begun := l.byKey[key[:end]]; !begun {
				l.byKey[key[:end]] = nil
			}
		}
	}
	slices.Sort(l.words)
	return l
}

// Words returns the words in order.
func (l *List) Words() []string { return l.words }

// Has reports whether a word is one of Words.
func (l *List) Has(word string) bool {
	_, found := slices.BinarySearch(l.words, word)
	return found
}

// In returns the words that a text holds, in order. Its cost does not grow with the list.
func (l *List) In(text string) []string {
	candidates := l.candidates(Key(text))
	if len(candidates) == 0 {
		return nil
	}
	s := newSubject(text)
	return slices.DeleteFunc(candidates, func(written string) bool { return !s.holds(newWord(written)) })
}

func (l *List) candidates(key string) (found []string) {
	met := map[string]bool{}
	for start := range key {
		for end := start; end < len(key); {
			_, size := utf8.DecodeRuneInString(key[end:])
			end += size
			words, begun := l.byKey[key[start:end]]
			if !begun {
				break
			}
			if words != nil && !met[key[start:end]] {
				met[key[start:end]] = true
				found = append(found, words...)
			}
		}
	}
	slices.Sort(found)
	return found
}
