// Package lifecycle turns an operator's requests for retention, holds and
// erasure into decisions, and sees that what they remove leaves the files.
package lifecycle

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/removal"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

// maxSkew is how far the two clocks may differ when they bound an erasure.
const maxSkew = time.Minute

// Desk takes requests. Its caller has written each to the audit log.
type Desk struct {
	Archive *archive.Archive
	// Decide gives a decision its id, and adds it to the ledger.
	Decide func(context.Context, *schema.Decision) error
	// Sync gives the archive the decisions that only the stream has. It is nil with no stream.
	Sync func(context.Context) error
	// IsCopy reports whether decisions stay out of the stream. It is nil with no stream.
	IsCopy func(context.Context) (bool, error)
}

// ErrNotCopied is what Decide returns for a hold that is in the archive but not yet in the stream.
var ErrNotCopied = errors.New("the stream does not answer")

// sync comes before any request that can remove, as a rebuilt database may still lack a hold.
func (d Desk) sync(ctx context.Context) error {
	if d.Sync == nil {
		return nil
	}
	return d.Sync(ctx)
}

// Action is one kind of request.
type Action func(Desk, context.Context, Request) (*Outcome, error)

// Outcome says what a request did, or would do if it were confirmed.
type Outcome struct {
	// Decision has no id until it is Decided.
	Decision Entry `json:"decision"`
	Decided  bool  `json:"decided"`
	// Removes is what the decision removes at once, and Held what holds keep from an erasure.
	Removes removal.Tally `json:"removes"`
	Held    removal.Tally `json:"held"`
	// SourceKeeps, after an accepted purge, is the setting under which the next one needs no answer.
	SourceKeeps string `json:"sourceKeeps,omitempty"`
	// Notes are what the operator should know besides.
	Notes []string `json:"notes,omitempty"`
}

// SetRetention gives a conversation, or all that have none, a period.
func (d Desk) SetRetention(ctx context.Context, r Request) (*Outcome, error) {
	decision, err := r.decision(schema.Decision_RETAIN)
	if err != nil {
		return nil, err
	}
	period, err := ParsePeriod(r.Period)
	if err != nil {
		return nil, err
	}
	decision.Period = period.Milliseconds()
	return d.changePeriod(ctx, decision, r)
}

// ClearRetention takes a period away.
func (d Desk) ClearRetention(ctx context.Context, r Request) (*Outcome, error) {
	decision, err := r.decision(schema.Decision_CLEAR)
	if err != nil {
		return nil, err
	}
	return d.changePeriod(ctx, decision, r)
}

func (d Desk) changePeriod(ctx context.Context, decision *schema.Decision, r Request) (*Outcome, error) {
	if r.User != "" {
		return nil, fault.Refusef("retention is by conversation: to keep a user's messages, place a hold")
	}
	if err := d.sync(ctx); err != nil {
		return nil, err
	}
	p, err := d.propose(ctx, decision)
	if err != nil {
		return nil, err
	}
	if decision.Kind == schema.Decision_CLEAR && p.before.Retention[decision.Conversation] == nil {
		return nil, fault.Refusef("no period is set for %s", subjectOf(decision))
	}
	if decision.Kind == schema.Decision_RETAIN && decision.Conversation != "" {
		d.noteUnknown(ctx, p)
	}
	// A shorter period that finds nothing today still removes messages later.
	was, becomes := p.before.Period(decision.Conversation), p.after.Period(decision.Conversation)
	if becomes == 0 || was != 0 && was <= becomes {
		return d.conclude(ctx, p, true)
	}
	if err := d.weigh(ctx, p); err != nil {
		return nil, err
	}
	return d.conclude(ctx, p, r.Yes)
}

// AddHold stops all removal of a person's or a conversation's messages.
func (d Desk) AddHold(ctx context.Context, r Request) (*Outcome, error) {
	decision, err := r.decision(schema.Decision_HOLD)
	if err != nil {
		return nil, err
	}
	if decision.User+decision.Conversation == "" {
		return nil, fault.Refusef("name the user, chat, group, channel or chatroom to hold")
	}
	p := &proposal{decision: decision}
	if _, err := d.conclude(ctx, p, true); err != nil {
		return nil, err
	}
	// The hold stands even if these fail.
	d.noteLate(ctx, p)
	d.noteUnknown(ctx, p)
	if outline, _ := d.Archive.ContentHints(ctx); outline.SuperGroups && decision.User != "" {
		p.Notes = append(p.Notes, "A super group records no recipients: to keep what this user received in one, hold that group too.")
	}
	return &p.Outcome, nil
}

// noteLate stops a removal that a new hold has overtaken, and says what the hold comes too late for.
func (d Desk) noteLate(ctx context.Context, p *proposal) {
	if p.before.At(time.UnixMilli(p.decision.At)).Horizon() == 0 {
		return
	}
	switch stopped, err := removal.Stop(ctx, d.Archive); {
	case err != nil:
		p.Notes = append(p.Notes, "If a removal is under way, it may finish the files that it has begun, as it could not be stopped: "+err.Error()+".")
	case stopped:
		p.Notes = append(p.Notes, "A removal was under way. It was stopped, and starts again under this hold.")
	}
	p.Notes = append(p.Notes, "Of what was already erased or past its period, the hold keeps only what has not left the tables yet, and only auditors see that.")
}

// noteUnknown keeps a misspelt id from passing for a decision that took effect.
func (d Desk) noteUnknown(ctx context.Context, p *proposal) {
	if found, err := d.Archive.Knows(ctx, p.decision.User, p.decision.Conversation); err == nil && !found {
		p.Notes = append(p.Notes, "The archive has nothing of "+subjectOf(p.decision)+" yet: check the spelling.")
	}
}

// LiftHold ends one hold, named by its id or by what it covers.
func (d Desk) LiftHold(ctx context.Context, r Request) (*Outcome, error) {
	decision, err := r.decision(schema.Decision_LIFT)
	if err != nil {
		return nil, err
	}
	if err := d.sync(ctx); err != nil {
		return nil, err
	}
	policy, err := d.Archive.Policy(ctx)
	if err != nil {
		return nil, err
	}
	id, named := strings.TrimSpace(r.Hold), decision.User+decision.Conversation != ""
	holds := slices.DeleteFunc(slices.Clone(policy.Holds), func(hold *schema.Decision) bool {
		return id != "" && hold.Id != id || named && (hold.User != decision.User || hold.Conversation != decision.Conversation)
	})
	switch {
	case id == "" && !named:
		return nil, fault.Refusef("name the hold by its id, or by its user or conversation")
	case len(holds) == 0:
		return nil, fault.Refusef("no such hold is in force: see `wfarchive hold list`")
	case len(holds) > 1:
		return nil, fault.Refusef("%d holds are on %s: name one by its id, from `wfarchive hold list`", len(holds), subjectOf(decision))
	}
	decision.Lifts, decision.User, decision.Conversation = holds[0].Id, holds[0].User, holds[0].Conversation
	p, err := d.propose(ctx, decision)
	if err == nil {
		err = d.weigh(ctx, p)
	}
	if err != nil {
		return nil, err
	}
	return d.conclude(ctx, p, r.Yes || p.Removes == removal.Tally{})
}

// Erase removes a user's timeline, and what they have sent.
func (d Desk) Erase(ctx context.Context, r Request) (*Outcome, error) {
	decision, err := r.decision(schema.Decision_ERASE)
	if err != nil {
		return nil, err
	}
	if decision.User == "" {
		return nil, fault.Refusef("name the user to erase")
	}
	if err := d.sync(ctx); err != nil {
		return nil, err
	}
	p, err := d.propose(ctx, decision)
	if err == nil {
		err = d.weigh(ctx, p)
	}
	if err != nil {
		return nil, err
	}
	if p.Removes == (removal.Tally{}) && p.Held == (removal.Tally{}) && p.before.Erasures[decision.User] == nil {
		d.noteUnknown(ctx, p)
	}
	return d.conclude(ctx, p, r.Yes)
}

// proposal is a decision that is not yet made, with the policy before and after it.
type proposal struct {
	Outcome
	decision      *schema.Decision
	before, after *schema.Policy
}

func (d Desk) propose(ctx context.Context, decision *schema.Decision) (*proposal, error) {
	before, err := d.date(ctx, decision)
	if err != nil {
		return nil, err
	}
	return &proposal{decision: decision, before: before, after: before.With(decision)}, nil
}

// date puts a decision after those already made, whose policy it returns.
func (d Desk) date(ctx context.Context, decision *schema.Decision) (*schema.Policy, error) {
	made, err := d.Archive.Policy(ctx)
	if err != nil {
		return nil, err
	}
	now, err := d.Archive.Now(ctx)
	if err != nil {
		return nil, err
	}
	// What is due by a decision's time is removed for good, so the earlier clock gives it.
	decision.At = max(min(now.UnixMilli(), time.Now().UnixMilli()), made.Decided+1)
	if decision.Kind != schema.Decision_ERASE {
		return made, nil
	}
	if skew := time.Until(now).Abs(); skew > maxSkew {
		return nil, fault.Refusef("ClickHouse's clock is %s off this node's, and an erasure reaches up to now: set both right first", skew.Round(time.Second))
	}
	decision.Until = max(decision.At, now.UnixMilli()) + 1
	return made, nil
}

// weigh counts what a decision removes beyond the earlier ones, and what holds keep from an erasure.
func (d Desk) weigh(ctx context.Context, p *proposal) (err error) {
	at := time.UnixMilli(p.after.Decided)
	p.Removes, p.Held, err = removal.Preview(ctx, d.Archive, p.before.At(at), p.after.At(at), p.decision)
	return err
}

func (d Desk) conclude(ctx context.Context, p *proposal, decide bool) (*Outcome, error) {
	var uncopied error
	if decide {
		// Dated anew, so that a hold placed while the rows were counted comes first.
		var err error
		if p.before, err = d.date(ctx, p.decision); err != nil {
			return nil, err
		}
		uncopied = d.Decide(ctx, p.decision)
		if uncopied != nil && !errors.Is(uncopied, ErrNotCopied) {
			return nil, uncopied
		}
	}
	p.Notes = append(p.Notes, d.reach(ctx, decide, uncopied)...)
	p.Decision, p.Decided = entryOf(p.decision), decide
	return &p.Outcome, nil
}

// reach says which other archives obey a decision, where an operator might expect otherwise.
func (d Desk) reach(ctx context.Context, decided bool, uncopied error) []string {
	var isCopy bool
	var unknown error
	if d.IsCopy != nil {
		isCopy, unknown = d.IsCopy(ctx)
	}
	switch {
	case unknown != nil:
		return []string{"Whether the stream gets this decision is unknown (" + unknown.Error() + "): see `wfarchive status`."}
	case isCopy:
		return []string{"This archive is a copy: its decisions reach no other, and a rebuild loses them. If it is the real archive now, run `wfarchive promote`."}
	case uncopied != nil:
		return []string{"The hold is in force in this archive, but " + uncopied.Error() + ". The sink copies it there later."}
	case !decided && d.Sync != nil:
		return []string{"It would apply to every archive that is fed from this stream, not only to this one."}
	}
	return nil
}

// Listing is one list of decisions, oldest first.
type Listing func(Desk, context.Context) ([]Entry, error)

// Ledger lists every decision, in the form that ParseLedger reads back.
func (d Desk) Ledger(ctx context.Context) ([]Entry, error) {
	decisions, err := d.Archive.Decisions(ctx)
	if err != nil {
		return nil, err
	}
	return SavedEntries(decisions)
}

// Retention lists the periods in force.
func (d Desk) Retention(ctx context.Context) ([]Entry, error) {
	policy, err := d.Archive.Policy(ctx)
	return entriesOf(slices.Collect(maps.Values(policy.Retention))), err
}

// Holds lists the holds in force.
func (d Desk) Holds(ctx context.Context) ([]Entry, error) {
	policy, err := d.Archive.Policy(ctx)
	return entriesOf(policy.Holds), err
}
