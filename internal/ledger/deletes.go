package ledger

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/deletes"
	"wfarchive/internal/fault"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

// AcceptPurge says that a purge was one, so that its deletes hide nothing.
func (s Service) AcceptPurge(ctx context.Context, r Request) (*Outcome, error) {
	return s.answer(ctx, schema.Decision_ACCEPT, r)
}

// RejectPurge says that its deletes were meant to hide.
func (s Service) RejectPurge(ctx context.Context, r Request) (*Outcome, error) {
	return s.answer(ctx, schema.Decision_REJECT, r)
}

func (s Service) answer(ctx context.Context, kind schema.Decision_Kind, r Request) (*Outcome, error) {
	asked, err := r.decision(kind)
	if err != nil {
		return nil, err
	}
	if asked.User+asked.Conversation != "" {
		return nil, fault.Refusef("a purge is answered by its id, not by a user or a conversation")
	}
	if err := s.Sync(ctx); err != nil {
		return nil, err
	}
	purge, err := s.findPurge(ctx, strings.TrimSpace(r.ID))
	if err != nil {
		return nil, err
	}
	decision := purge.Answer(kind, r.From, r.To, r.Before)
	decision.Reason = asked.Reason
	switch {
	case decision.From >= decision.Until:
		return nil, fault.Refusef("%s ran from %s to %s, which is outside the times given", purge.ID, moment(purge.From.UnixMilli()), moment(purge.Until.UnixMilli()))
	case decision.Evident && !r.Before.IsZero():
		return nil, fault.Refusef("an evident purge is answered for whole transactions: narrow it by the times of its deletes")
	}
	outcome, err := s.decideOnDeletes(ctx, decision)
	if err != nil {
		return nil, err
	}
	if days := time.Duration(decision.Period) * time.Millisecond / day; kind == schema.Decision_ACCEPT && !decision.Evident && days > 0 {
		outcome.SourceKeeps = fmt.Sprintf("%dd", days)
		outcome.note("set_source_keeps",
			"If the source is always purged at this age, set source_keeps to %s where ingest runs, and such deletes need no answer.", outcome.SourceKeeps)
	}
	// The sink would do this too, a moment later.
	return outcome, deletes.Review(ctx, s.Archive)
}

// findPurge takes no id for the only purge that is suspected.
func (s Service) findPurge(ctx context.Context, id string) (deletes.Purge, error) {
	purges, err := deletes.List(ctx, s.Archive)
	if err != nil {
		return deletes.Purge{}, err
	}
	found := slices.DeleteFunc(purges, func(p deletes.Purge) bool { return p.ID != id && (id != "" || p.State != deletes.Suspected) })
	switch {
	case len(found) == 1:
		return found[0], nil
	case id != "":
		return deletes.Purge{}, fault.Coded("no_such_purge", nil, "there is no purge %.60q: see `wfarchive deletes list`", id)
	default:
		return deletes.Purge{}, fault.Refusef("%d purges are suspected: name one by its id, from `wfarchive deletes list`", len(found))
	}
}

// Hide takes from users' view what the source no longer has, and so cannot delete. Auditors still see it.
func (s Service) Hide(ctx context.Context, r Request) (*Outcome, error) {
	decision, err := r.decision(schema.Decision_HIDE)
	if err != nil {
		return nil, err
	}
	if r.Mid != "" {
		if decision.Mid, err = r.Mid.Int64(); err != nil || decision.Mid <= 0 {
			return nil, fault.Refusef("%.40q is not a mid: take it from a search or an export", r.Mid)
		}
	}
	about, err := s.resolve(ctx, decision)
	if err != nil {
		return nil, err
	}
	a, b, isChat := schema.ChatUsers(decision.Conversation)
	switch {
	case decision.Mid == 0 && decision.User+decision.Conversation == "":
		return nil, fault.Refusef("name a message by its mid, a conversation, or a user")
	case decision.Mid != 0 && (decision.Conversation != "" || !r.Before.IsZero()):
		return nil, fault.Refusef("a mid names its message alone: leave out the conversation and the date")
	case isChat && decision.User != "" && decision.User != a && decision.User != b:
		return nil, fault.Refusef("user %q is not in that chat", decision.User)
	case r.Before.After(time.Now()):
		return nil, fault.Refusef("the date is in the future: only messages that were sent can be hidden")
	}
	if decision.Mid == 0 {
		decision.Until = time.Now().UnixMilli() + 1
		if !r.Before.IsZero() {
			decision.Until = r.Before.UnixMilli()
		}
		decision.Until = whileHeld(about, decision.Until)
	} else if found, err := s.Archive.HasMessage(ctx, decision.Mid); err != nil {
		return nil, err
	} else if !found {
		return nil, fault.Refusef("the archive has no message %d: check that no tool rounded the number", decision.Mid)
	}
	outcome, err := s.decideOnDeletes(ctx, decision)
	if err != nil {
		return nil, err
	}
	outcome.About = about
	outcome.noteParties(decision)
	return outcome, nil
}

// Revoke ends a release, or undoes an unhide or a hide.
func (s Service) Revoke(ctx context.Context, r Request) (*Outcome, error) {
	decision, err := r.decision(schema.Decision_REVOKE)
	if err != nil {
		return nil, err
	}
	if err := s.Sync(ctx); err != nil {
		return nil, err
	}
	made, err := s.Archive.Decisions(ctx)
	if err != nil {
		return nil, err
	}
	decision.Lifts = strings.TrimSpace(r.ID)
	revocable := rules.OfKind(made, schema.Decision_RELEASE, schema.Decision_UNHIDE, schema.Decision_HIDE, schema.Decision_IMPORT)
	i := slices.IndexFunc(revocable, func(d *schema.Decision) bool { return d.Id == decision.Lifts })
	switch {
	case i < 0 || decision.User+decision.Conversation != "":
		return nil, fault.Refusef("name a release, an unhide, a hide or an import by its id, from `wfarchive ledger`; a purge is answered with `wfarchive deletes`")
	case rules.RevokedAt(made)[decision.Lifts] != 0:
		return nil, fault.Coded("already_revoked", nil, "%s is already revoked", decision.Lifts)
	}
	// Deletes are dated by the source's clock.
	if decision.Until, err = s.Archive.LoggedThrough(ctx); err != nil {
		return nil, err
	}
	outcome, err := s.decideOnDeletes(ctx, decision)
	if err == nil && revocable[i].Kind == schema.Decision_RELEASE {
		outcome.note("release_revoked", "What was deleted under the release stays in view. Do not run its script: later deletes are judged as usual.")
	}
	return outcome, err
}

// decideOnDeletes dates a decision after every earlier answer, since the last one counts.
func (s Service) decideOnDeletes(ctx context.Context, decision *schema.Decision) (*Outcome, error) {
	inForce, err := s.Archive.Rules(ctx)
	if err != nil {
		return nil, err
	}
	decision.At = time.Now().UnixMilli()
	if answers := inForce.Answers(); len(answers) > 0 {
		decision.At = max(decision.At, answers[0].At+1)
	}
	if err := s.Decide(ctx, decision); err != nil {
		return nil, err
	}
	return &Outcome{Decision: entryOf(decision), Decided: true}, nil
}

// Unhide reverses the deletes logged from one time up to another, as far as the
// archive has come, and returns how many rows they had hidden. It decides only if asked to.
func (s Service) Unhide(ctx context.Context, from, until time.Time, decide bool) (hidden int64, outcome *Outcome, err error) {
	// Any clock but the source's could excuse deletes that are yet to come.
	end, err := s.Archive.LoggedThrough(ctx)
	if err != nil {
		return 0, nil, err
	}
	if !until.IsZero() {
		end = min(end, until.UnixMilli())
	}
	if from.UnixMilli() >= end {
		return 0, nil, fault.Refusef("--from must be before --to, and before %s, which the archive has reached by the source's clock", moment(end))
	}
	if hidden, err = s.Archive.CountHidden(ctx, from.UnixMilli(), end); err != nil || !decide {
		return hidden, nil, err
	}
	outcome, err = s.decideOnDeletes(ctx, &schema.Decision{Kind: schema.Decision_UNHIDE, From: from.UnixMilli(), Until: end})
	return hidden, outcome, err
}
