package match

import (
	"cmp"
	"slices"
	"unicode/utf16"
)

// maxSpans bounds the highlights of one text.
const maxSpans = 100

// Query says which words a text must hold, and which it must not. The zero Query matches every text.
type Query struct {
	// wanted holds groups of alternatives.
	wanted   [][]word
	unwanted []word
}

// Phrase returns the query for one literal phrase, or the zero Query for none.
func Phrase(phrase string) Query {
	if phrase == "" {
		return Query{}
	}
	return Query{wanted: [][]word{{newWord(phrase)}}}
}

// And returns the query that matches what both do.
func (q Query) And(other Query) Query {
	return Query{wanted: slices.Concat(q.wanted, other.wanted), unwanted: slices.Concat(q.unwanted, other.unwanted)}
}

// Empty reports whether the query names no word.
func (q Query) Empty() bool { return len(q.wanted) == 0 && len(q.unwanted) == 0 }

// Matches reports whether a text, as it was written, satisfies the query.
func (q Query) Matches(text string) bool {
	if q.Empty() {
		return true
	}
	s := newSubject(text)
	for _, alternatives := range q.wanted {
		if !slices.ContainsFunc(alternatives, s.holds) {
			return false
		}
	}
	return !slices.ContainsFunc(q.unwanted, s.holds)
}

// Wanted gives the words as written, in groups. A text that matches holds one word of each group.
func (q Query) Wanted() [][]string {
	groups := make([][]string, len(q.wanted))
	for i, alternatives := range q.wanted {
		for _, w := range alternatives {
			groups[i] = append(groups[i], w.written)
		}
	}
	return groups
}

// Span is a part of a text, from Start up to End, in UTF-16 code units: the
// string indexes of JavaScript, Java and Objective-C.
type Span struct {
	Start int `json:"start"`
	End   int `json:"end"`
}

// Spans gives the first places of the wanted words in a text, in order. Places that overlap become one.
func (q Query) Spans(text string) (spans []Span) {
	if len(q.wanted) == 0 {
		return nil
	}
	s := newSubject(text)
	var places []stretch
	for _, w := range slices.Concat(q.wanted...) {
		before := len(places)
		for place := range s.find(w) {
			places = append(places, place)
			if len(places)-before == maxSpans {
				break
			}
		}
	}
	slices.SortFunc(places, func(a, b stretch) int { return cmp.Compare(a.start, b.start) })

	var bytes, units int
	advance := func(to int) int {
		for _, r := range text[bytes:to] {
			units += utf16.RuneLen(r)
		}
		bytes = to
		return units
	}
	for _, place := range places {
		if place.start < bytes {
			spans[len(spans)-1].End = advance(max(place.end, bytes))
		} else {
			spans = append(spans, Span{Start: advance(place.start), End: advance(place.end)})
		}
	}
	return spans[:min(len(spans), maxSpans)]
}
