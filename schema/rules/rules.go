// Package rules says who sees what, and what is removed. It reads no table and no clock.
package rules

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"wfarchive/schema"
)

// Verdicts is what the sink has noted of the source's deletes.
type Verdicts struct {
	// Purges are the evident ones.
	Purges []schema.VersionRange
	// Transactions are the others that took several messages.
	Transactions []Transaction
	Clears       []Clear
	// Destroyed holds the last moment, in Unix milliseconds, at which each id was a destroyed user's.
	Destroyed map[string]int64
}

// Transaction is one delete in the source. All its rows count as old as its
// newest, so that it is a purge as a whole or not at all.
type Transaction struct {
	schema.VersionRange
	NewestMid int64
}

// Rules are the ledger and the verdicts together, and are immutable. Deletes are stored
// as they were logged and judged when read, so a verdict that comes late rewrites nothing.
type Rules struct {
	decisions []*schema.Decision
	policy    *Policy

	// Both are sorted and disjoint.
	purges       []schema.VersionRange
	transactions []Transaction
	releases     *Releases
	// answers are the accepts, rejects and unhides that stand, newest first.
	answers []*schema.Decision
	clears  map[timelinePart][]Clear
	hides   map[hiddenPart][]*schema.Decision
	// destroyed is that of the Verdicts.
	destroyed map[string]int64
}

// New combines the operators' decisions with the sink's verdicts, which may be nil.
func New(decisions []*schema.Decision, verdicts *Verdicts) *Rules {
	verdicts = cmp.Or(verdicts, new(Verdicts))
	r := &Rules{
		decisions: decisions, policy: NewPolicy(decisions), releases: NewReleases(decisions), purges: JoinRanges(verdicts.Purges),
		transactions: slices.SortedFunc(slices.Values(verdicts.Transactions), func(a, b Transaction) int { return cmp.Compare(a.First, b.First) }),
		clears:       map[timelinePart][]Clear{}, hides: map[hiddenPart][]*schema.Decision{}, destroyed: verdicts.Destroyed,
	}
	revokedAt := RevokedAt(decisions)
	for _, d := range InOrder(OfKind(decisions, schema.Decision_UNHIDE, schema.Decision_ACCEPT, schema.Decision_REJECT, schema.Decision_HIDE)) {
		switch {
		case revokedAt[d.Id] != 0:
		case d.Kind == schema.Decision_HIDE:
			part := hiddenPart{d.User, d.Conversation, d.Mid}
			r.hides[part] = append(r.hides[part], d)
		default:
			r.answers = append(r.answers, d)
		}
	}
	slices.Reverse(r.answers)
	for _, c := range verdicts.Clears {
		if r.Hides(c.NewestMid, c.Version, c.DeletedAt) {
			part := timelinePart{c.User, c.Conv}
			r.clears[part] = append(r.clears[part], c)
		}
	}
	return r
}

// OfKind returns the decisions of some kinds.
func OfKind(decisions []*schema.Decision, kinds ...schema.Decision_Kind) []*schema.Decision {
	return slices.DeleteFunc(slices.Clone(decisions), func(d *schema.Decision) bool { return !slices.Contains(kinds, d.Kind) })
}

// RevokedAt returns, by id, when decisions were first revoked, by the source's clock.
func RevokedAt(decisions []*schema.Decision) map[string]int64 {
	times := map[string]int64{}
	for _, d := range decisions {
		if at, known := times[d.Lifts]; d.Kind == schema.Decision_REVOKE && (!known || d.Until < at) {
			times[d.Lifts] = max(d.Until, 1)
		}
	}
	return times
}

// JoinRanges returns ranges that cover the same versions, and are sorted and disjoint.
func JoinRanges(ranges []schema.VersionRange) (joined []schema.VersionRange) {
	byFirst := func(a, b schema.VersionRange) int { return cmp.Compare(a.First, b.First) }
	for _, next := range slices.SortedFunc(slices.Values(ranges), byFirst) {
		if last := len(joined) - 1; last >= 0 && next.First <= joined[last].Last {
			joined[last].Last = max(joined[last].Last, next.Last)
		} else {
			joined = append(joined, next)
		}
	}
	return joined
}

// Decisions returns the operators' decisions, which the caller must not change.
func (r *Rules) Decisions() []*schema.Decision { return r.decisions }

// Answers returns the accepts, rejects and unhides that stand, newest first.
func (r *Rules) Answers() []*schema.Decision { return r.answers }

// Removals says what retention and erasure have removed by a moment.
func (r *Rules) Removals(now time.Time) Removals { return r.policy.At(now) }

// Hides reports whether a stored row is a delete that hides. A release comes
// first, then the operators' last answer, then whether it is an evident purge.
func (r *Rules) Hides(mid int64, version uint64, deletedAt int64) bool {
	if deletedAt == 0 {
		return false
	}
	if transaction := r.TransactionOf(version); transaction != nil {
		mid = transaction.NewestMid
	}
	if r.Released(mid, deletedAt) {
		return false
	}
	evident := r.Purged(version)
	if answer := r.Answer(evident, mid, deletedAt); answer != nil {
		return answer.Kind == schema.Decision_REJECT
	}
	return !evident
}

// HidesAll reports whether Hides surely holds for all deletes of one moment
// that lie in a range of versions and are no older than a mid.
func (r *Rules) HidesAll(oldestMid int64, versions schema.VersionRange, deletedAt int64) bool {
	if deletedAt == 0 || r.anyPurged(versions) {
		return false
	}
	if transaction := r.TransactionOf(versions.First); transaction != nil && versions.Last <= transaction.Last {
		return r.Hides(oldestMid, versions.First, deletedAt)
	}
	return !r.Released(oldestMid, deletedAt) && !slices.ContainsFunc(r.answers, func(d *schema.Decision) bool {
		return d.Kind != schema.Decision_REJECT && covers(d, false, oldestMid, deletedAt)
	})
}

// Answer returns the operators' last word on a delete, or nil.
func (r *Rules) Answer(evident bool, mid, deletedAt int64) *schema.Decision {
	for _, d := range r.answers {
		if covers(d, evident, mid, deletedAt) {
			return d
		}
	}
	return nil
}

// covers goes by the source's time, which stays the same when a log is read again.
func covers(d *schema.Decision, evident bool, mid, deletedAt int64) bool {
	switch {
	case deletedAt < d.From || deletedAt >= d.Until:
		return false
	case d.Kind == schema.Decision_UNHIDE:
		return true
	case d.Evident || evident:
		return d.Evident == evident
	default:
		return schema.AgeAt(mid, deletedAt).Milliseconds() >= d.Period
	}
}

// Purged reports whether the delete with this version is part of an evident purge.
func (r *Rules) Purged(version uint64) bool {
	return r.anyPurged(schema.VersionRange{First: version, Last: version})
}

func (r *Rules) anyPurged(versions schema.VersionRange) bool {
	i := sort.Search(len(r.purges), func(i int) bool { return r.purges[i].Last >= versions.First })
	return i < len(r.purges) && r.purges[i].First <= versions.Last
}

// TransactionOf returns the deliberate delete of several messages that a version is part of, or nil.
func (r *Rules) TransactionOf(version uint64) *Transaction {
	return r.TransactionIn(schema.VersionRange{First: version, Last: version})
}

// TransactionIn returns the first such delete that has a version in a range, or nil.
func (r *Rules) TransactionIn(versions schema.VersionRange) *Transaction {
	i := sort.Search(len(r.transactions), func(i int) bool { return r.transactions[i].Last >= versions.First })
	if i == len(r.transactions) || versions.Last < r.transactions[i].First {
		return nil
	}
	return &r.transactions[i]
}

// Released reports whether a message had been declared free to purge when it was deleted.
func (r *Rules) Released(mid, deletedAt int64) bool { return r.releases.Cover(mid, deletedAt) }

// Under returns a copy of the rules with a policy that was built apart, and
// once. The rules then need none of the decisions that are InPolicy.
func (r *Rules) Under(policy *Policy) *Rules {
	under := *r
	under.policy = policy
	return &under
}
