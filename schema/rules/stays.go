package rules

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"wfarchive/schema"
)

// Stay is a time that a user spent in a group, as the mids that were sent in it.
type Stay struct {
	Group, User string
	Mids        schema.MidRange
}

// Sign is a message that tells where a user stood.
type Sign struct {
	Mid  int64
	Kind SignKind
}

// SignKind is what a Sign tells.
type SignKind int

// The kinds. A notice belongs to the stay that it begins or ends, so a hold keeps its own evidence.
const (
	Joined SignKind = iota
	Spoke
	Left
	// Dismissed ends a stay, and unlike Left does not show that there was one.
	Dismissed
)

// Membership is all that is known of one user in one group.
//
// The directory is exact from the user's last joining on. Before that it may lack stays, since
// Wildfire keeps one row for a member and none for a dismissed group. Messages fill those in, and
// where they leave the start open, it is the earliest possible: a group's first members get no notice.
//
//	Bob spoke in January, quit in February, and was added again in April. The directory was copied in May.
//	Recorded:  April on
//	Signs:     Spoke, Left, Joined
//	Stays:     the beginning to February, and April on
//
// Signs only add to what is recorded, so a forged notice takes none of that out of a hold.
type Membership struct {
	Group, User string
	// Recorded are the stays in the directory, oldest first.
	Recorded []schema.MidRange
	Signs    []Sign
	// Out means that the user is known to be no member now, so a stay that nothing ends lasts to its last sign.
	Out bool
	// Sharing are the times in which the group let members read what came before them.
	Sharing []schema.MidRange
}

// Readable returns the Stays, each from the beginning on if the group shared its history meanwhile.
func (m Membership) Readable() []Stay {
	stays := m.Stays()
	for i, stay := range stays {
		if slices.ContainsFunc(m.Sharing, func(sharing schema.MidRange) bool { return !sharing.Overlap(stay.Mids).Empty() }) {
			stays[i].Mids.From = 0
		}
	}
	return stays
}

// Stays returns them oldest first, with no overlap.
func (m Membership) Stays() (stays []Stay) {
	ranges := m.inferred()
	if len(m.Recorded) > 0 {
		unrecorded := schema.MidRange{To: m.Recorded[len(m.Recorded)-1].From}
		for i := range ranges {
			ranges[i] = ranges[i].Overlap(unrecorded)
		}
		ranges = append(ranges, m.Recorded...)
	}
	for _, mids := range JoinMids(ranges) {
		stays = append(stays, Stay{Group: m.Group, User: m.User, Mids: mids})
	}
	return stays
}

// inferred gives the stays that the signs show.
func (m Membership) inferred() (ranges []schema.MidRange) {
	signs := slices.Clone(m.Signs)
	for _, recorded := range m.Recorded {
		signs = append(signs, Sign{recorded.From, Joined}, Sign{recorded.To - 1, Left})
	}
	slices.SortFunc(signs, func(a, b Sign) int { return cmp.Or(cmp.Compare(a.Mid, b.Mid), cmp.Compare(a.Kind, b.Kind)) })
	// While the user is out, from is where a stay could have begun at the earliest.
	var from int64
	var in bool
	for _, sign := range signs {
		switch sign.Kind {
		case Joined, Spoke:
			if !in && (sign.Kind == Joined || len(ranges) > 0) {
				from = sign.Mid
			}
			in = true
		case Left, Dismissed:
			if in || sign.Kind == Left {
				ranges = append(ranges, schema.MidRange{From: from, To: sign.Mid + 1})
			}
			in, from = false, sign.Mid+1
		}
	}
	switch {
	case in && m.Out:
		ranges = append(ranges, schema.MidRange{From: from, To: signs[len(signs)-1].Mid + 1})
	case in:
		ranges = append(ranges, schema.MidRange{From: from, To: math.MaxInt64})
	}
	return ranges
}

// JoinMids returns ranges that cover the same mids, and are sorted, apart and not empty.
func JoinMids(ranges []schema.MidRange) (joined []schema.MidRange) {
	byStart := func(a, b schema.MidRange) int { return cmp.Compare(a.From, b.From) }
	for _, next := range slices.SortedFunc(slices.Values(ranges), byStart) {
		switch last := len(joined) - 1; {
		case next.Empty():
		case last >= 0 && next.From <= joined[last].To:
			joined[last] = joined[last].Join(next)
		default:
			joined = append(joined, next)
		}
	}
	return joined
}

// HeldPeople returns the Readers whose stays can keep a super group's messages.
func (p *Policy) HeldPeople() []string {
	return slices.DeleteFunc(slices.Clone(p.Readers), func(user string) bool { return p.People[user] == nil })
}

// holdsOn gives the holds on those for whom a timeline row stands: its user, or the members of its super group.
func (r Removals) holdsOn(row *schema.Delivery, m MessageFacts) iter.Seq[Held] {
	return func(yield func(Held) bool) {
		if row.User != "" {
			yield(r.People[row.User])
			return
		}
		for _, stay := range m.Stays {
			if stay.Mids.Contains(row.Mid) && !yield(r.People[stay.User]) {
				return
			}
		}
	}
}

// keptForMember reports whether a super group's row, which is due, stays for someone who received it.
func (r Removals) keptForMember(row *schema.Delivery, m MessageFacts) bool {
	if m.Partial && len(r.Readers) > 0 {
		return true
	}
	ended := r.endedAt(row.Seen().Name(), row.Mid)
	for held := range r.holdsOn(row, m) {
		if held.InForce() || m.ErasedAt == 0 && held.covers(ended) {
			return true
		}
	}
	return false
}

// KeptByStays is the rule for all of one super group's rows at once. It returns
// the mids that a hold in force on a member keeps, and those that one has spared.
func (r Removals) KeptByStays(conv string, stays []Stay) (held, spared []schema.MidRange) {
	endings, cutoff := r.Endings(conv), r.Cutoff(conv)
	for _, stay := range stays {
		holds := r.People[stay.User]
		if holds.InForce() {
			held = append(held, stay.Mids)
		}
		from := cutoff
		for _, ending := range endings {
			if holds.covers(ending.At) {
				spared = append(spared, stay.Mids.Overlap(schema.MidRange{From: from, To: ending.Below}))
			}
			from = ending.Below
		}
	}
	return JoinMids(held), JoinMids(spared)
}
