package rules

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"

	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// Removals judges messages and timeline rows at one moment. There is one rule:
// a thing goes once it is due and no hold in force now covers it.
//
// It is due if an erasure covers it, or it is past its period. A longer period
// brings nothing back, so it also stays due once the period has ended, unless a
// hold covered it at that moment: then it is spared, and only the new period counts.
//
// Say all is kept for 30 days, Bob is held in March, the period becomes 7 years
// in April, and the hold is lifted in May. What was 30 days old in April stays
// due, and no replay stores it again. What Bob had of it is spared.
type Removals struct {
	*Policy
	// Now is in Unix milliseconds.
	Now int64
}

// Cutoff returns the mid below which the period in force makes a conversation's messages due.
func (r Removals) Cutoff(conv string) int64 { return r.cutoffOf(r.Period(conv)) }

func (r Removals) cutoffOf(period time.Duration) int64 {
	if period == 0 {
		return 0
	}
	return schema.FirstMid(time.UnixMilli(r.Now).Add(-period))
}

// PastEveryPeriod reports whether a mid is due in whichever conversation it may be.
func (r Removals) PastEveryPeriod(mid int64) bool {
	for _, cutoff := range r.Cutoffs() {
		if mid >= cutoff {
			return false
		}
	}
	return true
}

// Cutoffs gives the Cutoff of each Singled conversation, and of "" for all others.
func (r Removals) Cutoffs() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for conv := range r.periods {
			if !yield(conv, r.Cutoff(conv)) {
				return
			}
		}
	}
}

// Endings returns those that reach above a conversation's Cutoff, newest first.
// The first that a mid is Below is the one that counts for it.
func (r Removals) Endings(conv string) (endings []Ending) {
	history, reached := r.periodsOf(conv), r.Cutoff(conv)
	for i := len(history.terms) - 1; reached < history.endedBelow; i-- {
		if ending := history.terms[i].Ending; ending.Below > reached {
			endings = append(endings, ending)
			reached = ending.Below
		}
	}
	return endings
}

// endedAt returns when the period ended that alone makes a mid due, or 0.
func (r Removals) endedAt(conv string, mid int64) int64 {
	if mid <= 0 || mid >= r.periodsOf(conv).endedBelow || mid < r.Cutoff(conv) {
		return 0
	}
	endings := r.Endings(conv)
	return endings[slices.IndexFunc(endings, func(e Ending) bool { return mid < e.Below })].At
}

// Horizon is the mid from which on nothing is removed. It is 0 if nothing is at all.
func (r Removals) Horizon() int64 { return max(r.erasedBelow, r.RetentionHorizon()) }

// RetentionHorizon is the Horizon of the periods alone.
func (r Removals) RetentionHorizon() int64 { return max(r.endedBelow, r.cutoffOf(r.shortest)) }

// erasedAt returns when the first erasure of a user that covers mid was decided, or 0.
func (r Removals) erasedAt(user string, mid int64) int64 {
	for _, erasure := range r.Erasures[user] {
		if mid < erasure.Below {
			return erasure.At
		}
	}
	return 0
}

func (r Removals) erased(m MessageFacts, person string) bool {
	return m.ErasedAt != 0 || r.erasedAt(person, m.Mid) != 0
}

// exposed reports whether something in conv, of person, goes unless another's hold keeps it.
func (r Removals) exposed(m MessageFacts, conv, person string) bool {
	ofPerson, ofConv := r.People[person], r.Convs[conv]
	unsure := conv == "" && m.Partial
	switch {
	case ofPerson.InForce() || ofConv.InForce() || unsure && (r.convHeld || r.sparing):
		return false
	case r.erased(m, person):
		return true
	case unsure && len(r.periods) > 1:
		return false
	case 0 < m.Mid && m.Mid < r.Cutoff(conv):
		return true
	}
	ended := r.endedAt(conv, m.Mid)
	return ended != 0 && !ofPerson.covers(ended) && !ofConv.covers(ended)
}

// Exposed reports whether only a timeline row can keep the message.
func (r Removals) Exposed(m MessageFacts) bool { return r.exposed(m, m.Conv, m.Sender) }

// WithErasure fills in ErasedAt from the sender, which lets the rows of other
// people follow the body. A hold on the sender or the conversation holds that off.
func (r Removals) WithErasure(m MessageFacts) MessageFacts {
	if m.ErasedAt == 0 && r.erased(m, m.Sender) && r.Exposed(m) {
		m.ErasedAt = r.Decided
	}
	return m
}

// WithSparing fills in SparedAt from the timeline rows, which may go before the body.
func (r Removals) WithSparing(m MessageFacts) MessageFacts {
	if ended := r.endedAt(m.Conv, m.Mid); ended != 0 && r.heldByRow(m, ended) {
		m.SparedAt = ended
	}
	return m
}

// Message reports whether a message is removed, with all its versions.
func (r Removals) Message(m MessageFacts) bool {
	if !r.Exposed(m) || m.Partial && r.readerHeld || r.heldByRow(m, r.Decided+1) || r.keptByAnotherChat(m) {
		return false
	}
	ended := r.endedAt(m.Conv, m.Mid)
	if ended == 0 || r.erased(m, m.Sender) {
		return true
	}
	mayBeSpared := m.Partial && r.sparing
	return !mayBeSpared && r.WithSparing(m).SparedAt != ended
}

// Row reports whether a timeline row is removed. With no facts, it
// judges the row by its own user, conversation and age.
func (r Removals) Row(row *schema.Delivery, m MessageFacts) bool {
	m.Mid = row.Mid
	conv := cmp.Or(row.Seen().Name(), m.Conv)
	if !row.Resolved() && m.Partial && r.FollowsRows(m) {
		// The body's conversation does not tell which chat shows this row.
		conv = ""
	}
	m = r.WithErasure(m)
	return r.exposed(m, conv, row.User) && (row.User != "" || !r.keptForMember(row, m))
}

// FollowsRows reports whether the body stays for as long as any of its timeline rows.
// A multicast is stored under "sender|sender", and a robot's reply under three ids,
// but each is shown in chats that may have other periods.
func (r Removals) FollowsRows(m MessageFacts) bool {
	a, b, isChat := schema.ChatUsers(m.Conv)
	return r.ChatSingled && isChat && (a == b || strings.Contains(b, wildfire.PairSeparator))
}

func (r Removals) keptByAnotherChat(m MessageFacts) bool {
	if !r.FollowsRows(m) || r.erased(m, m.Sender) {
		return false
	}
	return m.Partial || slices.ContainsFunc(m.Rows, func(row *schema.Delivery) bool { return !r.Row(row, m) })
}

func (r Removals) heldByRow(m MessageFacts, at int64) bool {
	return slices.ContainsFunc(m.Rows, func(row *schema.Delivery) bool {
		for held := range r.keepers(row, m) {
			if held.covers(at) {
				return true
			}
		}
		return false
	})
}

// keepers gives the holds through which a row keeps its body. A chat also
// shows multicasts, whose bodies are kept elsewhere.
func (r Removals) keepers(row *schema.Delivery, m MessageFacts) iter.Seq[Held] {
	return func(yield func(Held) bool) {
		if row.ConvType == wildfire.Private && len(r.Convs) > 0 && !yield(r.Convs[row.Seen().Name()]) {
			return
		}
		r.holdsOn(row, m)(yield)
	}
}
