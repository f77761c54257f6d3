package ledger

import (
	"context"
	"maps"
	"slices"
)

// Listing is one list of decisions, oldest first.
type Listing func(Service, context.Context) ([]Entry, error)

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
