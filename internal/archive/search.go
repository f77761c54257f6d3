package archive

import (
	"context"
	"slices"
	"strings"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/content"
	"wfarchive/internal/match"
	"wfarchive/schema"
)

// One column, folded_key, serves users and auditors:
//
//	a plain text      match.Key(searchable key)
//	any other body    match.Key(searchable key), keyEnd, match.Key(the text that only auditors search)
//
// SQL on it only nominates rows, since a key has lost spaces and accents. Package match judges them.

// keyEnd draws nothing, so no key holds it.
const keyEnd = "\x1f"

// maxSought is how many characters of a key are looked for. It keeps the longest query under ClickHouse's limit.
const maxSought = 64

// auditorsOnly gives the text of a body that follows, or is not in, its searchable key.
func auditorsOnly(b *schema.Body) string {
	text := content.Read(b.Data).SearchText()
	if text == b.SearchableKey {
		return ""
	}
	return strings.TrimPrefix(text, b.SearchableKey+"\n")
}

// SearchText is all that auditors and watch words find a body by. No user's search may use it.
func SearchText(b *schema.Body) string {
	more := auditorsOnly(b)
	if more == "" || b.SearchableKey == "" {
		return b.SearchableKey + more
	}
	return b.SearchableKey + "\n" + more
}

// FoldedKey derives the column folded_key. A change to what it gives needs a migration.
func FoldedKey(b *schema.Body) string {
	if more := auditorsOnly(b); more != "" {
		return match.Key(b.SearchableKey) + keyEnd + match.Key(more)
	}
	return match.Key(b.SearchableKey)
}

// Sought is the part of a word that the indexes are asked for. It is empty for a word such as "--".
func Sought(word string) []rune {
	key := []rune(match.Key(word))
	return key[:min(len(key), maxSought)]
}

func position(column, text string) string {
	return "position(" + column + ", " + clickhouse.Text(text) + ")"
}

func contains(column, text string) string { return position(column, text) + " > 0" }

// TextFields is BodyFields for a reader that needs only SearchText: it leaves out the payloads that add nothing to it.
var TextFields = BodyHeadFields + ", if(" + contains("folded_key", keyEnd) + ", data, ''), searchable_key"

// KeyMayHold gives SQL that is true for every body whose searchable key holds a word. It uses no index.
func KeyMayHold(word string) string {
	sought := string(Sought(word))
	if sought == "" {
		return contains("searchable_key", word)
	}
	return contains("folded_key", sought) + " AND " + position("folded_key", keyEnd) + " NOT BETWEEN 1 AND " + position("folded_key", sought)
}

var likeSpecials = strings.NewReplacer(`\`, `_`, `%`, `_`)

// TextMayHold gives SQL, for the indexes, that is true for every body whose SearchText holds a word.
func TextMayHold(word string) string {
	sought := string(Sought(word))
	if sought == "" {
		return "(" + KeyMayHold(word) + " OR " + contains("folded_key", keyEnd) + ")"
	}
	// Only LIKE can use the indexes and means the same without them, but they misread an
	// escaped backslash and would lose hits. So its special characters match anything.
	like := "folded_key LIKE " + clickhouse.Text("%"+likeSpecials.Replace(sought)+"%")
	if strings.ContainsAny(sought, `\%_`) {
		return "(" + like + " AND " + contains("folded_key", sought) + ")"
	}
	return like
}

const watchedKey = "watched_words"

// WatchedWords returns the watch words that the active sink goes by.
func (a *Archive) WatchedWords(ctx context.Context) ([]string, error) {
	return LoadState[[]string](ctx, a, watchedKey)
}

// SetWatchedWords writes only a change.
func (a *Archive) SetWatchedWords(ctx context.Context, words []string) error {
	stored, err := a.WatchedWords(ctx)
	if err != nil || slices.Equal(stored, words) {
		return err
	}
	return a.SaveState(ctx, watchedKey, words)
}
