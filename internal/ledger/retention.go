package ledger

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/archive/removal"
	"wfarchive/internal/fault"
	"wfarchive/internal/people"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

// SetRetention gives a conversation, or all that have none, a period.
func (s Service) SetRetention(ctx context.Context, r Request) (*Outcome, error) {
	decision, err := r.decision(schema.Decision_RETAIN)
	if err != nil {
		return nil, err
	}
	period, err := ParsePeriod(r.Period)
	if err != nil {
		return nil, err
	}
	decision.Period = period.Milliseconds()
	return s.changePeriod(ctx, decision, r)
}

// ClearRetention takes a period away.
func (s Service) ClearRetention(ctx context.Context, r Request) (*Outcome, error) {
	decision, err := r.decision(schema.Decision_CLEAR)
	if err != nil {
		return nil, err
	}
	return s.changePeriod(ctx, decision, r)
}

func (s Service) changePeriod(ctx context.Context, decision *schema.Decision, r Request) (*Outcome, error) {
	if r.User != "" {
		return nil, fault.Refusef("retention is by conversation: to keep a user's messages, place a hold")
	}
	if err := s.Sync(ctx); err != nil {
		return nil, err
	}
	about, err := s.resolve(ctx, decision)
	if err != nil {
		return nil, err
	}
	p, err := s.propose(ctx, decision, about)
	if err != nil {
		return nil, err
	}
	if decision.Kind == schema.Decision_CLEAR && p.before.Retention[decision.Conversation] == nil {
		return nil, fault.Coded("no_such_period", nil, "no period is set for %s", subjectOf(decision))
	}
	// A shorter period that finds nothing today still removes messages later.
	was, becomes := p.before.Period(decision.Conversation), p.after.Period(decision.Conversation)
	if becomes == 0 || was != 0 && was <= becomes {
		return s.conclude(ctx, p, !r.Preview)
	}
	if err := s.preview(ctx, p); err != nil {
		return nil, err
	}
	return s.conclude(ctx, p, r.Yes && !r.Preview)
}

// AddHold stops all removal of a person's or a conversation's messages.
func (s Service) AddHold(ctx context.Context, r Request) (*Outcome, error) {
	decision, err := r.decision(schema.Decision_HOLD)
	if err != nil {
		return nil, err
	}
	if decision.User+decision.Conversation == "" {
		return nil, fault.Refusef("name the user, chat, group, channel or chatroom to hold")
	}
	about, err := s.resolve(ctx, decision)
	if err != nil {
		return nil, err
	}
	p := &proposal{Outcome: Outcome{About: about}, decision: decision}
	if outcome, err := s.conclude(ctx, p, !r.Preview); err != nil || r.Preview {
		return outcome, err
	}
	// The hold stands even if this fails.
	s.noteLate(ctx, p)
	return &p.Outcome, nil
}

// noteLate stops a removal that a new hold has overtaken, and says what the hold comes too late for.
func (s Service) noteLate(ctx context.Context, p *proposal) {
	if p.before.At(time.UnixMilli(p.decision.At)).Horizon() == 0 {
		return
	}
	switch stopped, err := removal.Stop(ctx, s.Archive); {
	case err != nil:
		p.note("removal_not_stopped", "If a removal is under way, it may finish the files that it has begun, as it could not be stopped: %v.", err)
	case stopped:
		p.note("removal_stopped", "A removal was under way. It was stopped, and starts again under this hold.")
	}
	p.note("hold_is_late", "Of what was already erased or past its period, the hold keeps only what has not left the tables yet, and only auditors see that.")
}

// LiftHold ends one hold, named by its id or by what it covers.
func (s Service) LiftHold(ctx context.Context, r Request) (*Outcome, error) {
	decision, err := r.decision(schema.Decision_LIFT)
	if err != nil {
		return nil, err
	}
	if err := s.Sync(ctx); err != nil {
		return nil, err
	}
	about, err := s.resolve(ctx, decision)
	if err != nil {
		return nil, err
	}
	policy, err := s.Archive.Policy(ctx)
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
		return nil, fault.Coded("no_such_hold", nil, "no such hold is in force: see `wfarchive hold list`")
	case len(holds) > 1:
		return nil, fault.Refusef("%d holds are on %s: name one by its id, from `wfarchive hold list`", len(holds), subjectOf(decision))
	}
	decision.Lifts, decision.User, decision.Conversation = holds[0].Id, holds[0].User, holds[0].Conversation
	p, err := s.propose(ctx, decision, about)
	if err == nil {
		err = s.preview(ctx, p)
	}
	if err != nil {
		return nil, err
	}
	return s.conclude(ctx, p, (r.Yes || p.Removes == removal.Tally{}) && !r.Preview)
}

// Erase removes a user's timeline, and what they have sent.
func (s Service) Erase(ctx context.Context, r Request) (*Outcome, error) {
	decision, err := r.decision(schema.Decision_ERASE)
	if err != nil {
		return nil, err
	}
	if decision.User == "" {
		return nil, fault.Refusef("name the user to erase")
	}
	if err := s.Sync(ctx); err != nil {
		return nil, err
	}
	about, err := s.resolve(ctx, decision)
	if err != nil {
		return nil, err
	}
	if !about[0].From.IsZero() {
		return nil, fault.Coded("erasure_reaches_others", about[0], "an erasure of %s would also reach whoever had the id before: to erase them all, give the id %s", about[0].Label(), about[0].ID)
	}
	p, err := s.propose(ctx, decision, about)
	if err == nil {
		err = s.preview(ctx, p)
	}
	if err != nil {
		return nil, err
	}
	return s.conclude(ctx, p, r.Yes && !r.Preview)
}

// maxSkew is how far the two clocks may differ when they bound an erasure.
const maxSkew = time.Minute

// proposal is a decision that is not yet made, with the policy before and after it.
type proposal struct {
	Outcome
	decision      *schema.Decision
	before, after *rules.Policy
}

func (s Service) propose(ctx context.Context, decision *schema.Decision, about []people.Party) (*proposal, error) {
	before, err := s.date(ctx, decision, about)
	if err != nil {
		return nil, err
	}
	return &proposal{Outcome: Outcome{About: about}, decision: decision, before: before, after: before.With(decision)}, nil
}

// date puts a decision after those already made, whose policy it returns.
func (s Service) date(ctx context.Context, decision *schema.Decision, about []people.Party) (*rules.Policy, error) {
	made, err := s.Archive.Policy(ctx)
	if err != nil {
		return nil, err
	}
	now, err := s.Archive.Now(ctx)
	if err != nil {
		return nil, err
	}
	// What is due by a decision's time is removed for good, so the earlier clock gives it.
	decision.At = max(min(now.UnixMilli(), time.Now().UnixMilli()), made.Decided+1)
	if decision.Kind != schema.Decision_ERASE {
		return made, nil
	}
	if skew := time.Until(now).Abs(); skew > maxSkew {
		return nil, fault.Coded("clocks_differ", nil, "ClickHouse's clock is %s off this node's, and an erasure reaches up to now: set both right first", skew.Round(time.Second))
	}
	decision.Until = whileHeld(about, max(decision.At, now.UnixMilli())+1)
	return made, nil
}

// preview counts what a decision removes beyond the earlier ones, and what holds keep from an erasure.
func (s Service) preview(ctx context.Context, p *proposal) (err error) {
	at := time.UnixMilli(p.after.Decided)
	p.Removes, p.Held, err = removal.Preview(ctx, s.Archive, p.before.At(at), p.after.At(at), p.decision)
	return err
}

func (s Service) conclude(ctx context.Context, p *proposal, decide bool) (*Outcome, error) {
	var uncopied error
	if decide {
		// Dated anew, so that a hold placed while the rows were counted comes first.
		var err error
		if p.before, err = s.date(ctx, p.decision, p.About); err != nil {
			return nil, err
		}
		uncopied = s.Decide(ctx, p.decision)
		if uncopied != nil && !errors.Is(uncopied, errNotCopied) {
			return nil, uncopied
		}
	}
	s.noteReach(ctx, &p.Outcome, decide, uncopied)
	p.noteParties(p.decision)
	p.Decision, p.Decided = entryOf(p.decision), decide
	return &p.Outcome, nil
}

// noteReach says which other archives obey a decision, where an operator might expect otherwise.
func (s Service) noteReach(ctx context.Context, o *Outcome, decided bool, uncopied error) {
	if s.Stream == nil {
		return
	}
	switch isCopy, unknown := IsCopy(ctx, s.Archive); {
	case unknown != nil:
		o.note("reach_unknown", "Whether the stream gets this decision is unknown (%v): see `wfarchive status`.", unknown)
	case isCopy:
		o.note("reaches_only_copy", "This archive is a copy: its decisions reach no other, and a rebuild loses them. If it is the real archive now, run `wfarchive promote`.")
	case uncopied != nil:
		o.note("hold_not_copied", "The hold is in force in this archive, but %v. The sink copies it there later.", uncopied)
	case !decided:
		o.note("reaches_all_archives", "It would apply to every archive that is fed from this stream, not only to this one.")
	}
}
