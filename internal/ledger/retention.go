package ledger

import (
	"context"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/archive/removal"
	"wfarchive/internal/fault"
	"wfarchive/schema"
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
	p, err := s.propose(ctx, decision)
	if err != nil {
		return nil, err
	}
	if decision.Kind == schema.Decision_CLEAR && p.before.Retention[decision.Conversation] == nil {
		return nil, fault.Refusef("no period is set for %s", subjectOf(decision))
	}
	if decision.Kind == schema.Decision_RETAIN && decision.Conversation != "" {
		s.noteUnknown(ctx, p)
	}
	// A shorter period that finds nothing today still removes messages later.
	was, becomes := p.before.Period(decision.Conversation), p.after.Period(decision.Conversation)
	if becomes == 0 || was != 0 && was <= becomes {
		return s.conclude(ctx, p, true)
	}
	if err := s.preview(ctx, p); err != nil {
		return nil, err
	}
	return s.conclude(ctx, p, r.Yes)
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
	p := &proposal{decision: decision}
	if _, err := s.conclude(ctx, p, true); err != nil {
		return nil, err
	}
	// The hold stands even if these fail.
	s.noteLate(ctx, p)
	s.noteUnknown(ctx, p)
	if hints, _ := s.Archive.ContentHints(ctx); hints.SuperGroups && decision.User != "" {
		p.Notes = append(p.Notes, "A super group records no recipients: to keep what this user received in one, hold that group too.")
	}
	return &p.Outcome, nil
}

// noteLate stops a removal that a new hold has overtaken, and says what the hold comes too late for.
func (s Service) noteLate(ctx context.Context, p *proposal) {
	if p.before.At(time.UnixMilli(p.decision.At)).Horizon() == 0 {
		return
	}
	switch stopped, err := removal.Stop(ctx, s.Archive); {
	case err != nil:
		p.Notes = append(p.Notes, "If a removal is under way, it may finish the files that it has begun, as it could not be stopped: "+err.Error()+".")
	case stopped:
		p.Notes = append(p.Notes, "A removal was under way. It was stopped, and starts again under this hold.")
	}
	p.Notes = append(p.Notes, "Of what was already erased or past its period, the hold keeps only what has not left the tables yet, and only auditors see that.")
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
		return nil, fault.Refusef("no such hold is in force: see `wfarchive hold list`")
	case len(holds) > 1:
		return nil, fault.Refusef("%d holds are on %s: name one by its id, from `wfarchive hold list`", len(holds), subjectOf(decision))
	}
	decision.Lifts, decision.User, decision.Conversation = holds[0].Id, holds[0].User, holds[0].Conversation
	p, err := s.propose(ctx, decision)
	if err == nil {
		err = s.preview(ctx, p)
	}
	if err != nil {
		return nil, err
	}
	return s.conclude(ctx, p, r.Yes || p.Removes == removal.Tally{})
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
	p, err := s.propose(ctx, decision)
	if err == nil {
		err = s.preview(ctx, p)
	}
	if err != nil {
		return nil, err
	}
	if p.Removes == (removal.Tally{}) && p.Held == (removal.Tally{}) && p.before.Erasures[decision.User] == nil {
		s.noteUnknown(ctx, p)
	}
	return s.conclude(ctx, p, r.Yes)
}
