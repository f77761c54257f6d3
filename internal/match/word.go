package match

import (
	"iter"
	"sort"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// word is one literal word or phrase.
type word struct {
	written string
	// key is empty for a word of nothing but what Key leaves out, which is looked for as written.
	key string
	// pieces are the folded word, cut between digits and around runs of accents.
	pieces []piece
}

type piece struct {
	text string
	// afterDigit lets separators come first, and accents lets its characters come in any order.
	afterDigit, accents bool
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func newWord(written string) word {
	w := word{written: written, key: Key(written)}
	var last rune
	for rest := Fold(written); rest != ""; {
		if beyond := strings.TrimLeftFunc(rest, isSeparator); isDigit(last) && beyond != "" && isDigit(rune(beyond[0])) {
			rest = beyond
		}
		r, size := utf8.DecodeRuneInString(rest)
		next := piece{afterDigit: isDigit(last) && isDigit(r), accents: isAccent(r)}
		if len(w.pieces) == 0 || next.afterDigit || next.accents != isAccent(last) {
			w.pieces = append(w.pieces, next)
		}
		w.pieces[len(w.pieces)-1].text += rest[:size]
		last, rest = r, rest[size:]
	}
	return w
}

// cut removes the word from the start of a folded text.
func (w word) cut(folded string) (rest string, found bool) {
	for _, p := range w.pieces {
		if p.afterDigit {
			folded = strings.TrimLeftFunc(folded, isSeparator)
		}
		if len(folded) < len(p.text) {
			return "", false
		}
		head := folded[:len(p.text)]
		if head != p.text && (!p.accents || norm.NFD.String(head) != norm.NFD.String(p.text)) {
			return "", false
		}
		folded = folded[len(p.text):]
	}
	return folded, true
}

// stretch is a range of bytes.
type stretch struct{ start, end int }

// subject is a text that is being searched.
type subject struct {
	written, folded string
	// foldedAt and writtenAt say where each character that draws something starts, and where the text ends.
	foldedAt, writtenAt []int
}

func newSubject(text string) *subject { return &subject{written: text, folded: Fold(text)} }

func (s *subject) holds(w word) bool {
	if w.key == "" {
		return strings.Contains(s.written, w.written)
	}
	for range s.findFolded(w) {
		return true
	}
	return false
}

// find gives the places of a word in the written text. A character that folds to several is given whole.
func (s *subject) find(w word) iter.Seq[stretch] {
	if w.key == "" {
		return s.findAsWritten(w)
	}
	return func(yield func(stretch) bool) {
		for place := range s.findFolded(w) {
			s.locate()
			first, after := sort.SearchInts(s.foldedAt, place.start+1)-1, sort.SearchInts(s.foldedAt, place.end)
			if !yield(stretch{s.writtenAt[first], s.writtenAt[after]}) {
				return
			}
		}
	}
}

func (s *subject) findAsWritten(w word) iter.Seq[stretch] {
	return func(yield func(stretch) bool) {
		for from := 0; ; {
			i := strings.Index(s.written[from:], w.written)
			if i < 0 || !yield(stretch{from + i, from + i + len(w.written)}) {
				return
			}
			from += i + len(w.written)
		}
	}
}

func (s *subject) findFolded(w word) iter.Seq[stretch] {
	return func(yield func(stretch) bool) {
		for from := 0; ; {
			i := strings.Index(s.folded[from:], w.pieces[0].text)
			if i < 0 {
				return
			}
			start := from + i
			rest, found := w.cut(s.folded[start:])
			end := len(s.folded) - len(rest)
			switch {
			case !found || s.splitsLetter(start) || s.splitsLetter(end):
				from = start + 1
			case !yield(stretch{start, end}):
				return
			default:
				from = end
			}
		}
	}
}

// splitsLetter reports whether a place in the folded text lies inside what was written as one letter.
// Folding takes é and 각 apart, so that they equal their other spellings, but e and 가 must not find them.
func (s *subject) splitsLetter(at int) bool {
	if at == len(s.folded) || norm.NFC.PropertiesString(s.folded[at:]).BoundaryBefore() {
		return false
	}
	s.locate()
	return s.foldedAt[sort.SearchInts(s.foldedAt, at)] != at
}

func (s *subject) locate() {
	if s.foldedAt != nil {
		return
	}
	folded := 0
	for at, r := range s.written {
		size := utf8.RuneLen(r)
		if changed := formsOf(r); changed != nil {
			size = len(changed[foldedForm])
		}
		if size > 0 {
			s.foldedAt, s.writtenAt = append(s.foldedAt, folded), append(s.writtenAt, at)
		}
		folded += size
	}
	s.foldedAt, s.writtenAt = append(s.foldedAt, folded), append(s.writtenAt, len(s.written))
}
