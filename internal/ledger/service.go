// Package ledger makes and lists the operators' decisions, and keeps their copies outside
// ClickHouse: in the stream, and in the embedded engine's data folder.
package ledger

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/removal"
	"wfarchive/internal/conversation"
	"wfarchive/internal/fault"
	"wfarchive/internal/people"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

const (
	streamTimeout = time.Minute
	// holdTimeout is how long a hold, which is already in force, waits for the stream.
	holdTimeout = 10 * time.Second
)

// errNotCopied is what Decide returns for a hold that is in the archive but not yet in the stream.
var errNotCopied = errors.New("the stream does not answer")

// Service takes requests, from any number of goroutines. Its caller has written each to the audit log.
type Service struct {
	Archive *archive.Archive
	// Stream is nil if none is set.
	Stream *Stream
	// Actor is who decides.
	Actor string
}

// Stream lets requests use the stream in turn.
type Stream struct {
	// Open is called for each use, so that a hold can be placed while the stream is down.
	Open func(context.Context) (stream.Reader, error)
	turn sync.Mutex
}

// use does nothing on a nil Stream.
func (s *Stream) use(ctx context.Context, timeout time.Duration, work func(context.Context, stream.Reader) error) error {
	if s == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	s.turn.Lock()
	defer s.turn.Unlock()
	opened, err := s.Open(ctx)
	if err != nil {
		return err
	}
	return work(ctx, opened)
}

// Action is one kind of request.
type Action func(Service, context.Context, Request) (*Outcome, error)

// Outcome says what a request did, or would do if it were confirmed.
type Outcome struct {
	// Decision has no id until it is Decided.
	Decision Entry `json:"decision"`
	Decided  bool  `json:"decided"`
	// About is whom and what the request's names stood for.
	About []people.Party `json:"about,omitempty"`
	// Removes is what the decision removes at once, and Held what holds keep from an erasure.
	Removes removal.Tally `json:"removes"`
	Held    removal.Tally `json:"held"`
	// SourceKeeps, after an accepted purge, is the setting under which the next one needs no answer.
	SourceKeeps string `json:"sourceKeeps,omitempty"`
	// Notes are what the operator should know besides.
	Notes []string `json:"notes,omitempty"`
	// NoteCodes names each of them, for saying it in another language.
	NoteCodes []string `json:"noteCodes,omitempty"`
}

func (o *Outcome) note(code, format string, args ...any) {
	o.Notes, o.NoteCodes = append(o.Notes, fmt.Sprintf(format, args...)), append(o.NoteCodes, code)
}

// Decide gives a decision its id and adds it to the ledger, in the stream first: a sink copies
// it from there if ClickHouse fails now or is rebuilt later. A hold cannot wait for the
// stream, so it goes to ClickHouse first. The decisions of a copy stay in it.
func (s Service) Decide(ctx context.Context, decision *schema.Decision) error {
	decision.Id = time.Now().UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:6])
	decision.Actor = s.Actor
	toStream := func(ctx context.Context, to stream.Reader) error { return publish(ctx, s.Archive, to, decision) }
	if decision.Kind != schema.Decision_HOLD {
		if err := s.Stream.use(ctx, streamTimeout, toStream); err != nil {
			return err
		}
		return s.Archive.Record(ctx, decision)
	}
	if err := s.Archive.Record(ctx, decision); err != nil {
		return err
	}
	if err := s.Stream.use(ctx, holdTimeout, toStream); err != nil {
		return fmt.Errorf("%w (%w)", errNotCopied, err)
	}
	return nil
}

// Sync comes before any request that can remove, as a rebuilt database may still lack a hold.
func (s Service) Sync(ctx context.Context) error {
	return s.Stream.use(ctx, streamTimeout, func(ctx context.Context, with stream.Reader) error { return Sync(ctx, s.Archive, with) })
}

const (
	day = 24 * time.Hour
	// A year counts its share of leap days, and the sum is rounded up to a day.
	year          = 365*day + day/4
	longestPeriod = 200 * year

	maxIDBytes     = 512
	maxReasonBytes = 2000
)

// Request is what an operator asks for, on the command line or in the admin API.
type Request struct {
	// A request names a person or a conversation, by id or by name. Only a hide may name both.
	User string `json:"user,omitempty"`
	conversation.Name

	// Period is for setting retention, and Hold is the id of a hold to lift.
	Period string `json:"period,omitempty"`
	Hold   string `json:"hold,omitempty"`
	Reason string `json:"reason,omitempty"`
	// ID names a purge to answer, or a decision to revoke. From and To narrow an answer to some of the deletes.
	ID   string    `json:"id,omitempty"`
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// Mid is a message to hide. Before narrows an answer or a hide to the messages sent earlier.
	Mid    json.Number `json:"mid,omitempty"`
	Before time.Time   `json:"before,omitzero"`
	// Yes confirms a change that removes messages.
	Yes bool `json:"yes"`
	// Preview decides nothing, even where no confirmation is needed. It is for periods, holds and erasures.
	Preview bool `json:"preview,omitempty"`
}

var idField = regexp.MustCompile(`(?i)^(user|chat|group|channel|chatroom|hold|id|mid)$`)

// CheckJSON refuses an id that is blank or null, which would otherwise mean all conversations.
func (Request) CheckJSON(body []byte) error {
	var fields map[string]any
	if err := json.Unmarshal(body, &fields); err != nil {
		return err
	}
	for name, value := range fields {
		if id, _ := value.(string); idField.MatchString(name) && strings.TrimSpace(id) == "" {
			return fault.Refusef("%s holds no id: give one as a string, or leave the field out", name)
		}
	}
	return nil
}

// decision starts a Decision about whom or what the request names.
func (r Request) decision(kind schema.Decision_Kind) (*schema.Decision, error) {
	named, err := r.Parse()
	if err != nil {
		return nil, err
	}
	d := &schema.Decision{Kind: kind, User: strings.TrimSpace(r.User), Conversation: named.Name(), Reason: strings.TrimSpace(r.Reason)}
	switch {
	case d.User != "" && d.Conversation != "" && kind != schema.Decision_HIDE:
		return nil, fault.Refusef("name one user, chat, group, channel or chatroom, not several")
	case len(d.User)+len(d.Conversation) > maxIDBytes || len(d.Reason) > maxReasonBytes:
		return nil, fault.Coded("too_long", nil, "an id may have %d bytes, and a reason %d", maxIDBytes, maxReasonBytes)
	case !utf8.ValidString(d.User) || !utf8.ValidString(d.Conversation) || !utf8.ValidString(d.Reason):
		return nil, fault.Refusef("write ids and reasons in UTF-8")
	case r.Period != "" && kind != schema.Decision_RETAIN, r.Hold != "" && kind != schema.Decision_LIFT:
		return nil, fault.Refusef("a period is only for setting retention, and a hold's id only for lifting it")
	}
	answer := kind == schema.Decision_ACCEPT || kind == schema.Decision_REJECT
	for field, misplaced := range map[string]bool{
		"id": r.ID != "" && !answer && kind != schema.Decision_REVOKE, "mid": r.Mid != "" && kind != schema.Decision_HIDE,
		"from": !r.From.IsZero() && !answer, "to": !r.To.IsZero() && !answer, "before": !r.Before.IsZero() && !answer && kind != schema.Decision_HIDE,
		"preview": r.Preview && (answer || kind == schema.Decision_HIDE || kind == schema.Decision_REVOKE),
	} {
		if misplaced {
			return nil, fault.Refusef("this request takes no %s: leave the field out", field)
		}
	}
	return d, nil
}

var (
	periodForm = regexp.MustCompile(`^(\d{1,10}) ?([a-z]+)$`)
	// There is no "m": taking months for minutes would remove nearly everything.
	periodUnits = map[string]time.Duration{"second": time.Second, "hour": time.Hour, "day": day, "week": 7 * day, "year": year}
)

// ParsePeriod reads a retention period. For ever is 0.
func ParsePeriod(text string) (time.Duration, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	if lower == "forever" || lower == "for ever" {
		return 0, nil
	}
	if match := periodForm.FindStringSubmatch(lower); match != nil {
		count, _ := strconv.ParseInt(match[1], 10, 64)
		for name, unit := range periodUnits {
			if match[2] != name[:1] && match[2] != name && match[2] != name+"s" || count == 0 || count > int64(longestPeriod/unit) {
				continue
			}
			grain := min(unit, day)
			return (time.Duration(count)*unit + grain - 1).Truncate(grain), nil
		}
	}
	return 0, fault.Coded("bad_period", nil, "%.40q is not a period: write forever, or a number of hours, days, weeks or years, as 90d or 7y, up to 200y", text)
}

func formatPeriod(period time.Duration) string {
	switch {
	case period == 0:
		return "for ever"
	case period%day == 0:
		return fmt.Sprintf("for %dd", period/day)
	case period%time.Hour == 0:
		return fmt.Sprintf("for %dh", period/time.Hour)
	default:
		return fmt.Sprintf("for %ds", period/time.Second)
	}
}
