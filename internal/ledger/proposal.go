package ledger

import (
	"context"
	"errors"
	"time"

	"wfarchive/internal/archive/removal"
	"wfarchive/internal/fault"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

// maxSkew is how far the two clocks may differ when they bound an erasure.
const maxSkew = time.Minute

// proposal is a decision that is not yet made, with the policy before and after it.
type proposal struct {
	Outcome
	decision      *schema.Decision
	before, after *rules.Policy
}

func (s Service) propose(ctx context.Context, decision *schema.Decision) (*proposal, error) {
	before, err := s.date(ctx, decision)
	if err != nil {
		return nil, err
	}
	return &proposal{decision: decision, before: before, after: before.With(decision)}, nil
}

// date puts a decision after those already made, whose policy it returns.
func (s Service) date(ctx context.Context, decision *schema.Decision) (*rules.Policy, error) {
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
		return nil, fault.Refusef("ClickHouse's clock is %s off this node's, and an erasure reaches up to now: set both right first", skew.Round(time.Second))
	}
	decision.Until = max(decision.At, now.UnixMilli()) + 1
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
		if p.before, err = s.date(ctx, p.decision); err != nil {
			return nil, err
		}
		uncopied = s.Decide(ctx, p.decision)
		if uncopied != nil && !errors.Is(uncopied, errNotCopied) {
			return nil, uncopied
		}
	}
	p.Notes = append(p.Notes, s.reach(ctx, decide, uncopied)...)
	p.Decision, p.Decided = entryOf(p.decision), decide
	return &p.Outcome, nil
}

// reach says which other archives obey a decision, where an operator might expect otherwise.
func (s Service) reach(ctx context.Context, decided bool, uncopied error) []string {
	if s.Stream == nil {
		return nil
	}
	switch isCopy, unknown := IsCopy(ctx, s.Archive); {
	case unknown != nil:
		return []string{"Whether the stream gets this decision is unknown (" + unknown.Error() + "): see `wfarchive status`."}
	case isCopy:
		return []string{"This archive is a copy: its decisions reach no other, and a rebuild loses them. If it is the real archive now, run `wfarchive promote`."}
	case uncopied != nil:
		return []string{"The hold is in force in this archive, but " + uncopied.Error() + ". The sink copies it there later."}
	case !decided:
		return []string{"It would apply to every archive that is fed from this stream, not only to this one."}
	}
	return nil
}

// noteUnknown keeps a misspelt id from passing for a decision that took effect.
func (s Service) noteUnknown(ctx context.Context, p *proposal) {
	if found, err := s.Archive.Knows(ctx, p.decision.User, p.decision.Conversation); err == nil && !found {
		p.Notes = append(p.Notes, "The archive has nothing of "+subjectOf(p.decision)+" yet: check the spelling.")
	}
}
