package rules

import (
	"slices"
	"time"

	"wfarchive/schema"
)

// ErasedNames says which of the directory's names and aliases erasures reach.
//
// An erasure reaches all that the id is ever called, not only up to its date: the
// source goes on holding the name, and dates it anew with each change to its row.
// Only someone who is given the id afterwards has names again.
type ErasedNames struct {
	policy *Policy
	// nextHolder is when each erased id was first given to someone new after its last erasure.
	nextHolder map[string]int64
}

// ErasedNames learns of next holders from some entries.
func (p *Policy) ErasedNames(known []*schema.Entry) ErasedNames {
	names := ErasedNames{policy: p, nextHolder: map[string]int64{}}
	for _, e := range known {
		erasures := p.Erasures[e.Id]
		if e.Kind != schema.Entry_USER || e.JoinedAt == 0 || len(erasures) == 0 {
			continue
		}
		began := schema.FirstMid(time.UnixMilli(e.JoinedAt))
		erased := slices.ContainsFunc(erasures, func(erasure Erasure) bool { return began < erasure.Below })
		if first, found := names.nextHolder[e.Id]; !erased && (!found || e.JoinedAt < first) {
			names.nextHolder[e.Id] = e.JoinedAt
		}
	}
	return names
}

// Due reports whether an entry holds an erased name, whatever holds there are.
func (n ErasedNames) Due(e *schema.Entry) bool {
	user := e.Named()
	if len(n.policy.Erasures[user]) == 0 {
		return false
	}
	since := e.ChangedAt
	if e.Kind != schema.Entry_USER {
		// The last holder's aliases stay in their rows, which go on changing.
		since = e.JoinedAt
	}
	began, found := n.nextHolder[user]
	return !found || since < began
}

// Exposed reports whether an entry's name goes, unless a hold keeps a message of its user.
func (n ErasedNames) Exposed(e *schema.Entry) bool {
	return n.Due(e) && !n.policy.People[e.Named()].InForce() && !n.policy.Convs[e.GroupName()].InForce()
}

// Without returns the entries, each without its name if that is Exposed.
func (n ErasedNames) Without(entries []*schema.Entry) []*schema.Entry {
	entries = slices.Clone(entries)
	for i, e := range entries {
		if n.Exposed(e) {
			entries[i] = e.Nameless()
		}
	}
	return entries
}
