// Package auditor reads the archive as an auditor does: across all users, with
// earlier versions and with what users can no longer see. It never shows what
// retention or an erasure has removed. Callers write the audit log first.
package auditor

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/conversation"
	"wfarchive/internal/fault"
	"wfarchive/internal/im"
	"wfarchive/internal/media"
	"wfarchive/internal/wording"
)

const (
	// maxText is the longest phrase or id, in characters.
	maxText = 256
	// DefaultLimit is the size of a page, and MaxLimit the most that may be asked for.
	DefaultLimit = 50
	MaxLimit     = 500
)

// The ways in which a person takes part in a message.
const (
	Sent     = "sent"
	Received = "received"
)

// Query selects messages. Whatever is unset selects all.
type Query struct {
	// Terms is what match.Parse reads, and Words one literal phrase. One version must meet both, and Kind.
	Terms string `json:"query,omitempty"`
	Words string `json:"words,omitempty"`
	// Kind lists alternatives, with commas between.
	Kind   string `json:"kind,omitempty"`
	Sender string `json:"sender,omitempty"`
	User   string `json:"user,omitempty"`
	// Direction is Sent, Received, or empty for both.
	Direction string `json:"direction,omitempty"`
	conversation.Name
	// From is included, and To is not.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// Flagged keeps only the messages that hold a watch word.
	Flagged bool `json:"flagged,omitempty"`
	// Review keeps, of those, only the Reviewed or the Unreviewed.
	Review string `json:"review,omitempty"`
	// Language is that of the words that describe the messages.
	Language wording.Language `json:"language,omitempty"`
}

// Check returns a Refusal if the query is wrong in itself.
func (q Query) Check() error {
	for name, text := range map[string]string{
		"words": q.Words, "sender": q.Sender, "user": q.User, "chat": q.Chat, "group": q.Group, "channel": q.Channel, "chatroom": q.Chatroom,
	} {
		switch {
		case text != "" && strings.TrimSpace(text) == "":
			return fault.Refusef("%s is blank: fill it in or leave it out", name)
		case !utf8.ValidString(text) || utf8.RuneCountInString(text) > maxText:
			return fault.Refusef("%s must be UTF-8, of at most %d characters", name, maxText)
		}
	}
	switch {
	case !slices.Contains([]string{"", Sent, Received}, strings.ToLower(q.Direction)):
		return fault.Refusef("direction must be sent or received; leave it out for both")
	case q.Direction != "" && q.User == "":
		return fault.Refusef("a direction needs a user")
	case q.Review != "" && (!q.Flagged || q.Review != Reviewed && q.Review != Unreviewed):
		return fault.Refusef("review must be reviewed or unreviewed, and goes only with flagged")
	case q.From.UTC().Year() > 9999 || q.To.UTC().Year() > 9999:
		return fault.Refusef("from and to must be before the year 10000 in UTC: leave to out for no bound")
	case !q.To.IsZero() && !q.From.Before(q.To):
		return fault.Refusef("from must be before to, which is not included: for one day, give the next day as to")
	}
	if _, err := q.terms(); err != nil {
		return err
	}
	_, err := q.Parse()
	return err
}

// Mid is text in JSON, because JavaScript would round the number. It reads either.
type Mid int64

// MarshalText writes the digits.
func (m Mid) MarshalText() ([]byte, error) { return strconv.AppendInt(nil, int64(m), 10), nil }

// UnmarshalJSON takes null and "" as zero.
func (m *Mid) UnmarshalJSON(text []byte) error {
	digits := strings.Trim(string(text), `"`)
	if digits == "" || digits == "null" {
		return nil
	}
	mid, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return fault.Refusef("a mid or cursor must be a whole number")
	}
	*m = Mid(mid)
	return nil
}

// Reader is safe for concurrent use.
type Reader struct {
	Archive *archive.Archive
	// Files opens the kept files. Without it, they are only described.
	Files *media.Library
	// IM says who is in the super groups that the directory lacks. It may be nil.
	IM *im.Client
	// CountedKeys, if set, is how many candidates one part of a count covers.
	CountedKeys int
}

// each runs a query whose text may hold a keyword, with any further settings.
func (r *Reader) each(ctx context.Context, query string, further clickhouse.Settings, scan func(clickhouse.Rows) error, tables ...clickhouse.Table) error {
	// The indexes only choose granules, and before reading starts. For a rare word that is the fastest way.
	settings := clickhouse.Settings{"query_plan_direct_read_from_text_index": 0, "use_skip_indexes_on_data_read": 0}
	maps.Copy(settings, further)
	return r.Archive.EachUnlogged(ctx, settings, scan, query, tables...)
}

// byKey suits a query that the primary key narrows to a few granules.
var byKey = clickhouse.Settings{"use_skip_indexes": 0}
