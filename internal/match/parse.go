package match

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"wfarchive/internal/fault"
)

// The limits of a query. MaxWord is in characters, and also bounds a watch word.
const (
	MaxWords = 100
	MaxWord  = 256
)

// mistake is a refusal with a code, by which the console words it.
func mistake(code, format string, args ...any) error {
	return &fault.Refusal{Code: code, Reason: fmt.Sprintf(format, args...)}
}

// token is a word, a phrase or an operator.
type token struct {
	text            string
	quoted, negated bool
}

func (t token) is(operator string) bool { return !t.quoted && !t.negated && t.text == operator }

// Parse reads a query: words that must all occur, `a OR b`, `-word` and `"a phrase"`.
// OR binds tighter than the space. AND and NOT are understood too. Its errors quote no word.
func Parse(query string) (Query, error) {
	if !utf8.ValidString(query) {
		return Query{}, mistake("query_not_utf8", "the query is not UTF-8")
	}
	tokens, err := tokenize(query)
	if err != nil {
		return Query{}, err
	}
	if slices.ContainsFunc(tokens, isOperator) && slices.ContainsFunc(tokens, hasLoneBracket) {
		return Query{}, mistake("query_brackets", `brackets do not group words: "a b OR c" means a, and also b or c; to search for a bracket, put it in quotes`)
	}
	var q Query
	for len(tokens) > 0 {
		var alternatives []token
		if alternatives, tokens, err = nextGroup(tokens); err != nil {
			return Query{}, err
		}
		if err := q.add(alternatives); err != nil {
			return Query{}, err
		}
		if len(tokens) > 1 && tokens[0].is("AND") {
			tokens = tokens[1:]
		}
	}
	if q.Empty() && query != "" {
		return Query{}, mistake("query_blank", "the query is blank: fill it in or leave it out")
	}
	return q, nil
}

func isOperator(t token) bool { return t.is("OR") || t.is("AND") || t.is("NOT") }

func hasLoneBracket(t token) bool {
	folded := Fold(t.text)
	return !t.quoted && strings.Count(folded, "(") != strings.Count(folded, ")")
}

// nextGroup takes one word, or several with OR between them.
func nextGroup(tokens []token) (alternatives, rest []token, err error) {
	for {
		negated := len(tokens) > 0 && tokens[0].is("NOT")
		if negated {
			tokens = tokens[1:]
		}
		if len(tokens) == 0 || isOperator(tokens[0]) {
			return nil, nil, mistake("query_operator", "OR and AND go between two words, and NOT before one: to search for them, put them in quotes")
		}
		next := tokens[0]
		next.negated = next.negated != negated
		alternatives, tokens = append(alternatives, next), tokens[1:]
		if len(tokens) == 0 || !tokens[0].is("OR") {
			return alternatives, tokens, nil
		}
		tokens = tokens[1:]
	}
}

func (q *Query) add(alternatives []token) error {
	var words []word
	for _, t := range alternatives {
		if t.negated && len(alternatives) > 1 {
			return mistake("query_negated_alternative", "OR cannot join a word that is left out: to leave out two words, write -a -b")
		}
		words = append(words, newWord(t.text))
	}
	if alternatives[0].negated {
		q.unwanted = append(q.unwanted, words...)
	} else {
		q.wanted = append(q.wanted, words)
	}
	return nil
}

// isBlank also covers what pasting from the web leaves behind.
func isBlank(r rune) bool { return unicode.IsSpace(r) || drawsNothing(r) }

func isMinus(r rune) bool { return strings.ContainsRune("-－−–", r) }

func tokenize(query string) (tokens []token, err error) {
	words := 0
	for {
		if query = strings.TrimLeftFunc(query, isBlank); query == "" {
			return tokens, nil
		}
		var t token
		if t, query, err = nextToken(query); err != nil {
			return nil, err
		}
		if !isOperator(t) {
			words++
		}
		switch {
		case words > MaxWords || len(tokens) > 3*MaxWords:
			return nil, mistake("query_too_many_words", "the query has over %d words: split it, or use watch words", MaxWords)
		case utf8.RuneCountInString(t.text) > MaxWord:
			return nil, mistake("query_long_word", "a word or phrase has over %d characters: search for a part of it", MaxWord)
		}
		tokens = append(tokens, t)
	}
}

func nextToken(query string) (t token, rest string, err error) {
	if first, size := utf8.DecodeRuneInString(query); isMinus(first) {
		t.negated, query = true, query[size:]
	}
	if t.text, rest, t.quoted, err = cutQuoted(query); t.quoted {
		return t, rest, err
	}
	end := strings.IndexFunc(query, func(r rune) bool { return unicode.IsSpace(r) || closers(r) != "" })
	if end < 0 {
		end = len(query)
	}
	t.text, rest = query[:end], query[end:]
	switch t.text {
	case "":
		return t, "", mistake("query_lone_minus", `a minus must touch the word that it leaves out: to search for a minus, write "-"`)
	case "ＯＲ", "|", "｜":
		t.text = "OR"
	}
	return t, rest, nil
}

// closers gives the marks that may end a phrase which begins with r. A Chinese
// keyboard gives “ and ” by turns, so they often come the wrong way round.
func closers(r rune) string {
	const double = `"“”＂„`
	switch {
	case strings.ContainsRune(double, r):
		return double
	case r == '「':
		return "」"
	case r == '『':
		return "』"
	}
	return ""
}

// cutQuoted takes a phrase in quotes from the start of a text. A doubled mark stands for itself.
func cutQuoted(text string) (phrase, rest string, quoted bool, err error) {
	opener, size := utf8.DecodeRuneInString(text)
	ends := closers(opener)
	if ends == "" {
		return "", text, false, nil
	}
	var inside strings.Builder
	for rest = text[size:]; ; {
		at := strings.IndexAny(rest, ends)
		if at < 0 {
			return "", "", true, mistake("query_open_quote", `a quotation mark is not closed: close it, or double it inside a phrase, as in "a 5"" disk"`)
		}
		_, size = utf8.DecodeRuneInString(rest[at:])
		mark := rest[at : at+size]
		inside.WriteString(rest[:at])
		var doubled bool
		if rest, doubled = strings.CutPrefix(rest[at+size:], mark); !doubled {
			break
		}
		inside.WriteString(mark)
	}
	if inside.Len() == 0 {
		return "", "", true, mistake("query_empty_quotes", "a pair of quotation marks is empty: fill it in or leave it out")
	}
	return inside.String(), rest, true, nil
}

// Quote writes a literal phrase as a query.
func Quote(phrase string) string {
	return "「" + strings.ReplaceAll(phrase, "」", "」」") + "」"
}
