package ledger

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"wfarchive/internal/conversation"
	"wfarchive/internal/deletes"
	"wfarchive/internal/people"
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
	// Names are those that its user or conversation had then. A saved ledger has none.
	Names []people.Called `json:"names,omitempty"`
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
	if d.Conversation == "" {
		return "all conversations"
	}
	named := conversationOf(d.Conversation)
	return fmt.Sprintf("%s %q", conversation.Kinds[named.Type], named.Target)
}

// Ledger lists every decision, in the form that ParseLedger reads back.
func (s Service) Ledger(ctx context.Context) ([]Entry, error) {
	decisions, err := s.Archive.Decisions(ctx)
	if err != nil {
		return nil, err
	}
	return SavedEntries(decisions)
}

// History is Ledger for people: with names, and without the stored form.
func (s Service) History(ctx context.Context) ([]Entry, error) {
	decisions, err := s.Archive.Decisions(ctx)
	if err != nil {
		return nil, err
	}
	return s.named(ctx, entriesOf(decisions))
}

// Retention lists the periods in force.
func (s Service) Retention(ctx context.Context) ([]Entry, error) {
	policy, err := s.Archive.Policy(ctx)
	if err != nil {
		return nil, err
	}
	return s.named(ctx, entriesOf(slices.Collect(maps.Values(policy.Retention))))
}

// Holds lists the holds in force.
func (s Service) Holds(ctx context.Context) ([]Entry, error) {
	policy, err := s.Archive.Policy(ctx)
	if err != nil {
		return nil, err
	}
	return s.named(ctx, entriesOf(policy.Holds))
}

// Purges lists the source's purges, evident and suspected.
func (s Service) Purges(ctx context.Context) ([]deletes.Purge, error) {
	return deletes.List(ctx, s.Archive)
}

var errDamaged = errors.New("it is not a whole decision")

// SavedEntries gives the decisions in order, in the form that ParseLedger reads back.
func SavedEntries(decisions []*schema.Decision) ([]Entry, error) {
	entries := []Entry{}
	for _, decision := range rules.InOrder(decisions) {
		stored, err := protojson.Marshal(decision)
		if err != nil {
			return nil, fmt.Errorf("encode decision %s: %w", decision.Id, err)
		}
		entry := entryOf(decision)
		entry.Stored, entry.Checksum = stored, checksumOf(decision)
		entries = append(entries, entry)
	}
	return entries, nil
}

// checksumOf covers the values and not their JSON, so a file may be laid out anew.
func checksumOf(decision *schema.Decision) string {
	// A decision that has been through protojson always encodes.
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(decision)
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(encoded))
}

// ParseLedger reads what `wfarchive ledger --json` printed, in any release. It refuses a
// damaged entry, since a lost field can widen a decision: a period with no conversation is for all.
func ParseLedger(text []byte) ([]*schema.Decision, error) {
	var entries []Entry
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &entries); err != nil {
		return nil, err
	}
	decisions := make([]*schema.Decision, len(entries))
	for i, entry := range entries {
		var err error
		if decisions[i], err = entry.decision(); err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
	}
	return decisions, nil
}

func (e Entry) decision() (*schema.Decision, error) {
	shown := e.shownFields()
	if e.Stored == nil && e.Checksum == "" {
		if !hasRequiredFields(shown) || !bearsOut(shown, e.Summary) {
			return nil, errDamaged
		}
		return shown, nil
	}
	stored := new(schema.Decision)
	if err := protojson.Unmarshal(e.Stored, stored); err != nil {
		return nil, fmt.Errorf("it is damaged, or a newer release saved it (%w)", err)
	}
	// What is obeyed must also be what a person reads in the file.
	if checksumOf(stored) != e.Checksum || !proto.Equal(shown, entryOf(stored).shownFields()) {
		return nil, errDamaged
	}
	return stored, nil
}

// The rest reads the first format, which has no stored form. It never gains a kind or a field.

func (e Entry) shownFields() *schema.Decision {
	return &schema.Decision{
		Id: e.ID, At: e.At.UnixMilli(), Actor: e.Actor, Kind: schema.Decision_Kind(schema.Decision_Kind_value[strings.ToUpper(e.Kind)]),
		User: e.User, Conversation: e.Conversation, Reason: e.Reason, Lifts: e.Lifts, Period: e.Period, From: e.From, Until: e.Until,
	}
}

func hasRequiredFields(d *schema.Decision) bool {
	if d.Id == "" || d.At <= 0 {
		return false
	}
	switch d.Kind {
	case schema.Decision_RELEASE, schema.Decision_UNHIDE:
		return d.Until != 0
	case schema.Decision_RETAIN, schema.Decision_CLEAR:
		return true
	case schema.Decision_HOLD:
		return cmp.Or(d.User, d.Conversation) != ""
	case schema.Decision_LIFT:
		return d.Lifts != ""
	case schema.Decision_ERASE:
		return d.User != "" && d.Until != 0
	default:
		return false
	}
}

// summaryValue finds a quoted id, a hold's id, a time or a period.
var summaryValue = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\b\d{8}-\d{6}-\w+|\b\d{4}-\d\d-\d\dT[\d:]+Z|\b\d+[dhs]\b`)

// bearsOut reports whether the fields hold each value that the summary names. The
// first format has no other check, and the words between the values do not matter.
func bearsOut(d *schema.Decision, summary string) bool {
	_, target, _ := strings.Cut(d.Conversation, ":")
	a, b, _ := schema.ChatUsers(d.Conversation)
	values := []string{strconv.Quote(d.User), strconv.Quote(target), strconv.Quote(a), strconv.Quote(b), d.Lifts}
	for _, millis := range []int64{d.From, d.Until} {
		values = append(values, time.UnixMilli(millis).UTC().Format(time.RFC3339))
	}
	for suffix, unit := range map[string]time.Duration{"d": 24 * time.Hour, "h": time.Hour, "s": time.Second} {
		if d.Period%unit.Milliseconds() == 0 {
			values = append(values, fmt.Sprint(d.Period/unit.Milliseconds(), suffix))
		}
	}
	for _, named := range summaryValue.FindAllString(summary, -1) {
		if !slices.Contains(values, named) {
			return false
		}
	}
	return summary != ""
}
