package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"wfarchive/internal/conversation"
	"wfarchive/internal/deletes"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

// Entry is a decision as people read it.
type Entry struct {
	ID    string    `json:"id"`
	At    time.Time `json:"at"`
	Actor string    `json:"actor"`
	Kind  string    `json:"kind"`
	// Conversation is "type:target".
	User         string `json:"user,omitempty"`
	Conversation string `json:"conversation,omitempty"`
	Reason       string `json:"reason,omitempty"`
	Summary      string `json:"summary"`
	// From and Until are Unix times.
	Lifts  string `json:"lifts,omitempty"`
	Period int64  `json:"periodMillis,omitempty"`
	From   int64  `json:"fromMillis,omitempty"`
	Until  int64  `json:"untilMillis,omitempty"`
	// Stored is the whole decision, whatever fields it has, and is what a restore
	// reads. Only the list of the whole ledger gives it.
	Stored   json.RawMessage `json:"stored,omitempty"`
	Checksum string          `json:"checksum,omitempty"`
}

func entryOf(d *schema.Decision) Entry {
	return Entry{
		ID: d.Id, At: time.UnixMilli(d.At).UTC(), Actor: d.Actor, Kind: strings.ToLower(d.Kind.String()),
		User: d.User, Conversation: d.Conversation, Reason: d.Reason, Summary: summarize(d),
		Lifts: d.Lifts, Period: d.Period, From: d.From, Until: d.Until,
	}
}

func entriesOf(decisions []*schema.Decision) []Entry {
	entries := []Entry{}
	for _, decision := range rules.InOrder(decisions) {
		entries = append(entries, entryOf(decision))
	}
	return entries
}

func moment(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.RFC3339) }

func summarize(d *schema.Decision) string {
	switch d.Kind {
	case schema.Decision_RELEASE:
		return "release what was sent before " + moment(d.Until)
	case schema.Decision_UNHIDE:
		return "unhide what was deleted from " + moment(d.From) + " to " + moment(d.Until)
	case schema.Decision_RETAIN:
		return "keep " + subjectOf(d) + " " + formatPeriod(time.Duration(d.Period)*time.Millisecond)
	case schema.Decision_CLEAR:
		return "clear the period of " + subjectOf(d)
	case schema.Decision_HOLD:
		return "hold " + subjectOf(d)
	case schema.Decision_LIFT:
		return "lift hold " + d.Lifts + " on " + subjectOf(d)
	case schema.Decision_ERASE:
		return "erase " + subjectOf(d)
	case schema.Decision_PURGE:
		return "an evident purge began at " + moment(d.From)
	case schema.Decision_ACCEPT:
		return "show what " + d.Answers + " deleted from " + moment(d.From) + " to " + moment(d.Until)
	case schema.Decision_REJECT:
		return "hide what " + d.Answers + " deleted from " + moment(d.From) + " to " + moment(d.Until)
	case schema.Decision_HIDE:
		return summarizeHide(d)
	case schema.Decision_IMPORT:
		return fmt.Sprintf("import %d rows from %s", d.Rows, d.Source)
	case schema.Decision_REVOKE:
		return "revoke " + d.Lifts
	default:
		return "unknown to this release"
	}
}

func summarizeHide(d *schema.Decision) string {
	what, whom := subjectOf(&schema.Decision{Conversation: d.Conversation}), "everyone"
	switch {
	case d.Mid != 0:
		what = "message " + strconv.FormatInt(d.Mid, 10)
	case d.Until != 0:
		what += " up to " + moment(d.Until)
	}
	if d.User != "" {
		whom = subjectOf(d)
	}
	return "hide " + what + " from " + whom
}

func subjectOf(d *schema.Decision) string {
	if d.User != "" {
		return fmt.Sprintf("user %q", d.User)
	}
	if a, b, isChat := schema.ChatUsers(d.Conversation); isChat {
		return fmt.Sprintf("the chat of %q and %q", a, b)
	}
	number, target, named := strings.Cut(d.Conversation, ":")
	if !named {
		return "all conversations"
	}
	convType, _ := strconv.ParseInt(number, 10, 32)
	return fmt.Sprintf("%s %q", conversation.Kinds[int32(convType)], target)
}

// Ledger lists every decision, in the form that ParseLedger reads back.
func (s Service) Ledger(ctx context.Context) ([]Entry, error) {
	decisions, err := s.Archive.Decisions(ctx)
	if err != nil {
		return nil, err
	}
	return SavedEntries(decisions)
}

// Retention lists the periods in force.
func (s Service) Retention(ctx context.Context) ([]Entry, error) {
	policy, err := s.Archive.Policy(ctx)
	return entriesOf(slices.Collect(maps.Values(policy.Retention))), err
}

// Holds lists the holds in force.
func (s Service) Holds(ctx context.Context) ([]Entry, error) {
	policy, err := s.Archive.Policy(ctx)
	return entriesOf(policy.Holds), err
}

// Purges lists the source's purges, evident and suspected.
func (s Service) Purges(ctx context.Context) ([]deletes.Purge, error) {
	return deletes.List(ctx, s.Archive)
}
