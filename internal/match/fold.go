// Package match finds words in text as people expect: it folds text, reads
// queries and lists of watch words, and says where a text holds them.
package match

import (
	_ "embed"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

// Fold gives the form of a text that ignores case, width, what draws nothing, and whether
// Chinese is traditional or simplified. It is for comparing, not for showing.
//
// Each character folds by itself, whatever its neighbours. So Fold(a+b) is Fold(a)+Fold(b),
// and what a text holds as written it also holds when both are folded.
func Fold(text string) string { return convert(text, foldedForm) }

// Key is Fold without spaces, dashes and accents, and is what the archive stores and indexes.
// A text can hold a word only if its key holds the word's key. A change here needs a migration.
func Key(text string) string { return convert(text, keyForm) }

const (
	foldedForm = iota
	keyForm
)

// forms holds what one character becomes.
type forms [2]string

func convert(text string, form int) string {
	var converted strings.Builder
	copied := 0
	for at, r := range text {
		changed := formsOf(r)
		if changed == nil {
			continue
		}
		if copied == 0 {
			converted.Grow(len(text))
		}
		converted.WriteString(text[copied:at])
		converted.WriteString(changed[form])
		_, size := utf8.DecodeRuneInString(text[at:])
		copied = at + size
	}
	if copied == 0 {
		return text
	}
	converted.WriteString(text[copied:])
	return converted.String()
}

const pageSize = 256

// page has nil for a character that stays as it is.
type page [pageSize]*forms

// pages are worked out when first met, so a command that folds little starts at once.
var pages [(unicode.MaxRune + 1) / pageSize]atomic.Pointer[page]

func formsOf(r rune) *forms {
	known := pages[r/pageSize].Load()
	if known == nil {
		known = newPage(r - r%pageSize)
		pages[r/pageSize].Store(known)
	}
	return known[r%pageSize]
}

// assigned pins the version of Unicode, so that a newer Go folds as the stored keys were folded.
var assigned = rangetable.Assigned("15.0.0")

func newPage(first rune) *page {
	p, caseless := new(page), cases.Fold()
	for i := range p {
		r := first + rune(i)
		if !unicode.Is(assigned, r) {
			continue
		}
		folded := norm.NFKD.String(caseless.String(norm.NFKD.String(string(r))))
		folded = strings.Map(simplest, folded)
		key := strings.Map(keyed, folded)
		// A byte that is not UTF-8 reads as RuneError, and is replaced by it.
		if folded != string(r) || key != folded || r == utf8.RuneError {
			p[i] = &forms{foldedForm: folded, keyForm: key}
		}
	}
	return p
}

// simplest joins what Unicode's own folding leaves apart, and gives -1 for what is left out.
func simplest(r rune) rune {
	const dotAbove = '\u0307'
	switch {
	case drawsNothing(r):
		return -1
	// Turkish pairs I with ı, and İ, which has come apart into i and a dot, with i.
	case r == dotAbove:
		return -1
	case r == 'ı':
		return 'i'
	// The library swaps the cases of Cherokee.
	case unicode.Is(unicode.Cherokee, r):
		return unicode.ToUpper(r)
	case unicode.Is(unicode.Han, r):
		if standard, listed := hanForms()[r]; listed {
			return standard
		}
	}
	return r
}

func keyed(r rune) rune {
	if isSeparator(r) || isAccent(r) {
		return -1
	}
	return r
}

func drawsNothing(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) &&
		!unicode.In(r, unicode.White_Space, unicode.Prepended_Concatenation_Mark)
}

// isSeparator reports whether a folded character may stand between the digits of one number.
func isSeparator(r rune) bool {
	const minusSign = '−'
	return r == ' ' || r == minusSign || unicode.Is(unicode.Pd, r) && unicode.Is(assigned, r)
}

// isAccent is true for the marks of Latin, Greek and Cyrillic letters, which keyboards type in either order.
func isAccent(r rune) bool { return '\u0300' <= r && r <= '\u036f' }

//go:embed han.txt
var hanTable string

var hanForms = sync.OnceValue(func() map[rune]rune {
	standard := map[rune]rune{}
	for line := range strings.Lines(hanTable) {
		if group := []rune(strings.TrimSpace(line)); group[0] != '#' {
			for _, form := range group[1:] {
				standard[form] = group[0]
			}
		}
	}
	return standard
})
