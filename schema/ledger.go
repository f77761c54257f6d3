package schema

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// VersionRange holds the versions from First to Last, both included.
type VersionRange struct{ First, Last uint64 }

// Verdicts is what the sink has noted of the source's deletes.
type Verdicts struct {
	// Purges are the evident ones.
	Purges []VersionRange
	// Transactions are the others that took several messages.
	Transactions []Transaction
	Clears       []Clear
}

// Transaction is one delete in the source. All its rows count as old as its
// newest, so that it is a purge as a whole or not at all.
type Transaction struct {
	VersionRange
	NewestMid int64
}

// Ledger decides which deletes hide anything. Deletes are stored as they were
// logged and judged when read, so a verdict that comes late rewrites nothing.
// A Ledger is immutable.
type Ledger struct {
	decisions []*Decision
	policy    *Policy

	// Both are sorted and disjoint.
	purges       []VersionRange
	transactions []Transaction
	releases     *Releases
	// answers are the accepts, rejects and unhides that stand, newest first.
	answers []*Decision
	clears  map[timelinePart][]Clear
	hides   map[hiddenPart][]*Decision
}

// NewLedger combines the operators' decisions with the sink's verdicts, which may be nil.
func NewLedger(decisions []*Decision, verdicts *Verdicts) *Ledger {
	verdicts = cmp.Or(verdicts, new(Verdicts))
	l := &Ledger{
		decisions: decisions, policy: NewPolicy(decisions), releases: NewReleases(decisions), purges: JoinRanges(verdicts.Purges),
		transactions: slices.SortedFunc(slices.Values(verdicts.Transactions), func(a, b Transaction) int { return cmp.Compare(a.First, b.First) }),
		clears:       map[timelinePart][]Clear{}, hides: map[hiddenPart][]*Decision{},
	}
	revokedAt := RevokedAt(decisions)
	for _, d := range InOrder(OfKind(decisions, Decision_UNHIDE, Decision_ACCEPT, Decision_REJECT, Decision_HIDE)) {
		switch {
		case revokedAt[d.Id] != 0:
		case d.Kind == Decision_HIDE:
			part := hiddenPart{d.User, d.Conversation, d.Mid}
			l.hides[part] = append(l.hides[part], d)
		default:
			l.answers = append(l.answers, d)
		}
	}
	slices.Reverse(l.answers)
	for _, c := range verdicts.Clears {
		if l.Hides(c.NewestMid, c.Version, c.DeletedAt) {
			part := timelinePart{c.User, c.Conv}
			l.clears[part] = append(l.clears[part], c)
		}
	}
	return l
}

// OfKind returns the decisions of some kinds.
func OfKind(decisions []*Decision, kinds ...Decision_Kind) []*Decision {
	return slices.DeleteFunc(slices.Clone(decisions), func(d *Decision) bool { return !slices.Contains(kinds, d.Kind) })
}

// RevokedAt returns, by id, when decisions were first revoked, by the source's clock.
func RevokedAt(decisions []*Decision) map[string]int64 {
	times := map[string]int64{}
	for _, d := range decisions {
		if at, known := times[d.Lifts]; d.Kind == Decision_REVOKE && (!known || d.Until < at) {
			times[d.Lifts] = max(d.Until, 1)
		}
	}
	return times
}

// JoinRanges returns ranges that cover the same versions, and are sorted and disjoint.
func JoinRanges(ranges []VersionRange) (joined []VersionRange) {
	byFirst := func(a, b VersionRange) int { return cmp.Compare(a.First, b.First) }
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
func (l *Ledger) Decisions() []*Decision { return l.decisions }

// Answers returns the accepts, rejects and unhides that stand, newest first.
func (l *Ledger) Answers() []*Decision { return l.answers }

// Removals says what retention and erasure have removed by a moment.
func (l *Ledger) Removals(now time.Time) Removals { return l.policy.At(now) }

// Hides reports whether a stored row is a delete that hides. A release comes
// first, then the operators' last answer, then whether it is an evident purge.
func (l *Ledger) Hides(mid int64, version uint64, deletedAt int64) bool {
	if deletedAt == 0 {
		return false
	}
	if transaction := l.TransactionOf(version); transaction != nil {
		mid = transaction.NewestMid
	}
	if l.Released(mid, deletedAt) {
		return false
	}
	evident := l.Purged(version)
	if answer := l.Answer(evident, mid, deletedAt); answer != nil {
		return answer.Kind == Decision_REJECT
	}
	return !evident
}

// HidesAll reports whether Hides surely holds for all deletes of one moment
// that lie in a range of versions and are no older than a mid.
func (l *Ledger) HidesAll(oldestMid int64, versions VersionRange, deletedAt int64) bool {
	if deletedAt == 0 || l.anyPurged(versions) {
		return false
	}
	if transaction := l.TransactionOf(versions.First); transaction != nil && versions.Last <= transaction.Last {
		return l.Hides(oldestMid, versions.First, deletedAt)
	}
	return !l.Released(oldestMid, deletedAt) && !slices.ContainsFunc(l.answers, func(d *Decision) bool {
		return d.Kind != Decision_REJECT && d.covers(false, oldestMid, deletedAt)
	})
}

// Answer returns the operators' last word on a delete, or nil.
func (l *Ledger) Answer(evident bool, mid, deletedAt int64) *Decision {
	for _, d := range l.answers {
		if d.covers(evident, mid, deletedAt) {
			return d
		}
	}
	return nil
}

// covers goes by the source's time, which stays the same when a log is read again.
func (d *Decision) covers(evident bool, mid, deletedAt int64) bool {
	switch {
	case deletedAt < d.From || deletedAt >= d.Until:
		return false
	case d.Kind == Decision_UNHIDE:
		return true
	case d.Evident || evident:
		return d.Evident == evident
	default:
		return AgeAt(mid, deletedAt).Milliseconds() >= d.Period
	}
}

// Purged reports whether the delete with this version is part of an evident purge.
func (l *Ledger) Purged(version uint64) bool { return l.anyPurged(VersionRange{version, version}) }

func (l *Ledger) anyPurged(versions VersionRange) bool {
	i := sort.Search(len(l.purges), func(i int) bool { return l.purges[i].Last >= versions.First })
	return i < len(l.purges) && l.purges[i].First <= versions.Last
}

// TransactionOf returns the deliberate delete of several messages that a version is part of, or nil.
func (l *Ledger) TransactionOf(version uint64) *Transaction {
	return l.TransactionIn(VersionRange{version, version})
}

// TransactionIn returns the first such delete that has a version in a range, or nil.
func (l *Ledger) TransactionIn(versions VersionRange) *Transaction {
	i := sort.Search(len(l.transactions), func(i int) bool { return l.transactions[i].Last >= versions.First })
	if i == len(l.transactions) || versions.Last < l.transactions[i].First {
		return nil
	}
	return &l.transactions[i]
}

// Released reports whether a message had been declared free to purge when it was deleted.
func (l *Ledger) Released(mid, deletedAt int64) bool { return l.releases.Cover(mid, deletedAt) }
