package auditor

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/content"
	"wfarchive/internal/fault"
	"wfarchive/internal/match"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// terms is what a query asks of content. A message is selected if one of its versions meets all of them.
type terms struct {
	words match.Query
	// kinds are alternatives.
	kinds []content.Kind
}

func (q Query) terms() (terms, error) {
	words, err := match.Parse(q.Terms)
	if err != nil {
		return terms{}, err
	}
	t := terms{words: words.And(match.Phrase(q.Words))}
	for _, name := range strings.FieldsFunc(match.Fold(q.Kind), func(r rune) bool { return r == ',' || r == '、' || unicode.IsSpace(r) }) {
		t.kinds = append(t.kinds, content.Kind(name))
	}
	unknown := func(kind content.Kind) bool { return !slices.Contains(content.Kinds(), kind) }
	if q.Kind != "" && t.kinds == nil || slices.ContainsFunc(t.kinds, unknown) {
		return terms{}, fault.Refusef("kind must be one or more of these, with commas between: %s", strings.Trim(fmt.Sprint(content.Kinds()), "[]"))
	}
	return t, nil
}

// metBy has the last word on what condition lets through.
func (t terms) metBy(body *schema.Body) bool {
	return body.DeletedAt == 0 && t.ofKind(body) && (t.words.Empty() || t.words.Matches(archive.SearchText(body)))
}

// ofKind also takes a placeholder for what it replaced, of which it may be the only record.
func (t terms) ofKind(body *schema.Body) bool {
	if t.kinds == nil || slices.Contains(t.kinds, content.KindOf(body.ContentType)) {
		return true
	}
	original := content.Read(body.Data).Original
	return original != nil && slices.Contains(t.kinds, original.Content.Kind)
}

// condition gives SQL on bodies that holds for every version that meets the terms.
func (t terms) condition() string {
	conditions := []string{"true"}
	for _, alternatives := range t.words.Wanted() {
		tests := make([]string, len(alternatives))
		for i, word := range alternatives {
			tests[i] = archive.TextMayHold(word)
		}
		conditions = append(conditions, "("+strings.Join(tests, " OR ")+")")
	}
	if t.kinds != nil {
		conditions = append(conditions, t.kindCondition())
	}
	return strings.Join(conditions, " AND ")
}

func (t terms) kindCondition() string {
	// The unknown kind has every type that no other has, so with it the list is of what to leave out.
	unknown := slices.Contains(t.kinds, content.Unknown)
	var listed []int64
	for _, kind := range content.Kinds() {
		if slices.Contains(t.kinds, kind) != unknown {
			for _, contentType := range kind.Types() {
				listed = append(listed, int64(contentType))
			}
		}
	}
	return fmt.Sprintf("(content_type IN (%d, %d) OR has(%s, content_type) != %t)", wildfire.RecallType, wildfire.DeleteType, clickhouse.Array(listed), unknown)
}

// indexed reports whether the indexes of the text can narrow the search.
func (t terms) indexed() bool { return len(t.words.Wanted()) > 0 }

// indexSettings leave out the index that no word needs. The filter of single
// characters rules out little for a longer word, and costs more than the pairs do.
func (t terms) indexSettings() clickhouse.Settings {
	var single, longer bool
	for _, word := range slices.Concat(t.words.Wanted()...) {
		length := len(archive.Sought(word))
		single, longer = single || length == 1, longer || length > 1
	}
	switch {
	case !single:
		return clickhouse.Settings{"ignore_data_skipping_indices": "by_character"}
	case !longer:
		return clickhouse.Settings{"ignore_data_skipping_indices": "by_pair"}
	default:
		return nil
	}
}

// highlight locates some words in each of the message's versions.
func (m *Message) highlight(words match.Query) {
	m.Version.highlight(words, m.Flags...)
	for i := range m.Earlier {
		m.Earlier[i].highlight(words, m.Flags...)
	}
}

func (v *Version) highlight(words match.Query, flags ...string) {
	v.Matches = words.Spans(v.SearchableKey)
	for _, flag := range flags {
		words = words.And(match.Phrase(flag))
	}
	v.TextMatches = words.Spans(v.Text)
}
