package people

import (
	"slices"
	"strings"
	"unicode"

	"github.com/mozillazg/go-pinyin"

	"wfarchive/internal/match"
)

// likeness is how well a name fits what was typed. More is better.
type likeness int

const (
	unlike likeness = iota
	// soundsAlike is 张维 for 张伟.
	soundsAlike
	// hasWords has each word somewhere, as written or in pinyin: "wei zhang".
	hasWords
	// spelt is pinyin or initials of all the name: "zhangwei", "zw".
	spelt
	contains
	begins
	same
)

// maxSpelling is the longest pinyin, in bytes. Each has a bit in a set of positions.
const maxSpelling = 62

// sought is what was typed. It is not safe for concurrent use.
type sought struct {
	key   string
	words []string
	// sound is the key in pinyin, if it has any Chinese.
	sound    string
	readings map[rune][]string
	// exact leaves all but the same name unlike, which is quicker to tell.
	exact bool
}

func newSought(typed string) *sought {
	s := &sought{key: match.Key(typed), readings: map[rune][]string{}}
	for word := range strings.FieldsSeq(typed) {
		if key := match.Key(strings.ReplaceAll(word, "'", "")); key != "" {
			s.words = append(s.words, key)
		}
	}
	var sound strings.Builder
	for _, r := range s.key {
		readings := s.readingsOf(r)
		sound.WriteString(readings[min(1, len(readings)-1)])
	}
	if sound.String() != s.key {
		s.sound = sound.String()
	}
	return s
}

// readingsOf gives a character itself, and then all the ways to say it, the usual one first.
func (s *sought) readingsOf(r rune) []string {
	if s.readings[r] == nil {
		readings := []string{string(r)}
		if unicode.Is(unicode.Han, r) {
			for _, reading := range pinyin.SinglePinyin(r, pinyin.Args{Style: pinyin.Normal, Heteronym: true, Fallback: pinyin.Fallback}) {
				// Keyboards have v for ü, and passports u or yu.
				readings = append(readings, reading, strings.ReplaceAll(reading, "v", "u"), strings.ReplaceAll(reading, "v", "yu"))
			}
		}
		s.readings[r] = slices.Compact(readings)
	}
	return s.readings[r]
}

func (s *sought) likeness(name string) likeness {
	key := match.Key(name)
	switch {
	case key == "" || s.key == "":
		return unlike
	case key == s.key:
		return same
	case s.exact:
		return unlike
	case strings.HasPrefix(key, s.key):
		return begins
	case strings.Contains(key, s.key):
		return contains
	}
	whole, part := s.spells(strings.Join(s.words, ""), key, true)
	lacks := func(word string) bool {
		_, part := s.spells(word, key, true)
		return !part && !strings.Contains(key, word)
	}
	switch {
	case whole:
		return spelt
	case part || len(s.words) > 1 && !slices.ContainsFunc(s.words, lacks):
		return hasWords
	}
	if whole, _ = s.spells(s.sound, key, false); whole {
		return soundsAlike
	}
	return unlike
}

// spells reports whether a text says all of a name, or some run of its characters. If short
// is set, the start of a reading will do for a character, so "zhw" says 张伟.
func (s *sought) spells(text, name string, short bool) (whole, part bool) {
	if text == "" || len(text) > maxSpelling {
		return false, false
	}
	// Bit i is set if the first i bytes of the text can end at this character.
	fromStart, fromAnywhere, end := uint64(1), uint64(0), uint64(1)<<len(text)
	for _, r := range name {
		fromStart = s.advance(text, fromStart, r, short)
		fromAnywhere = s.advance(text, fromAnywhere|1, r, short)
		part = part || fromAnywhere&end != 0
	}
	return fromStart&end != 0, part
}

func (s *sought) advance(text string, positions uint64, r rune, short bool) (next uint64) {
	for at := 0; at < len(text) && positions>>at != 0; at++ {
		if positions>>at&1 == 0 {
			continue
		}
		for i, reading := range s.readingsOf(r) {
			// A start is an initial, such as z or zh, or where the typing stopped.
			for size := 1; size <= len(reading) && strings.HasPrefix(text[at:], reading[:size]); size++ {
				isStart := size == 1 || size == 2 && reading[1] == 'h' || at+size == len(text)
				if size == len(reading) || short && i > 0 && isStart {
					next |= 1 << (at + size)
				}
			}
		}
	}
	return next
}

// idLikeness takes only the whole or the start, since ids are often random and would hold any short text.
func (s *sought) idLikeness(id string) likeness {
	switch key := match.Key(id); {
	case s.key == "" || s.exact || !strings.HasPrefix(key, s.key):
		return unlike
	case key == s.key:
		return same
	default:
		return hasWords
	}
}
