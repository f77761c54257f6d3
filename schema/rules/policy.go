package rules

import (
	"cmp"
	"math"
	"slices"
	"time"

	"wfarchive/schema"
)

// never is later than any moment. Moments are Unix milliseconds.
const never = math.MaxInt64

// Policy is the decisions on retention, holds and erasure, filed by whom or what
// they name, so that a verdict costs the same however many there are. It is immutable.
type Policy struct {
	// Retention holds the RETAIN decisions in force, by conversation. "" stands for all others.
	Retention map[string]*schema.Decision
	// Erasures holds each user's, in order of time.
	Erasures map[string][]Erasure
	// Holds are the HOLD decisions in force, oldest first.
	Holds []*schema.Decision
	// People and Convs say when each was held.
	People, Convs map[string]Held
	// Readers are those whose timeline rows can keep a body: the users of the
	// holds on people and chats that are in force, or that spare.
	Readers []string
	// ChatSingled is set if any private chat is Singled.
	ChatSingled bool
	// Decided is the time of the last decision, Count their number, and Placed
	// that of the holds among them.
	Decided       int64
	Count, Placed int

	decisions []*schema.Decision
	// periods has each conversation that ever had one of its own, and "" for all others.
	periods map[string]*periods
	// lengthened holds, in order, the moments at which a period gave way to a longer one.
	lengthened                    []int64
	erasedBelow, endedBelow       int64
	shortest                      time.Duration
	readerHeld, convHeld, sparing bool
}

// Erasure was decided at a time, and covers the mids below a bound.
type Erasure struct{ At, Below int64 }

// Held lists the moments at which a person or a conversation came under a hold
// and was free of all again, in turn. At those moments themselves it is free.
type Held []int64

// InForce reports whether a hold is in force now.
func (h Held) InForce() bool { return len(h)%2 == 1 }

// freeFrom returns the first moment, from at on, that no hold covers.
func (h Held) freeFrom(at int64) int64 {
	switch passed, _ := slices.BinarySearch(h, at); {
	case passed%2 == 0:
		return at
	case passed == len(h):
		return never
	default:
		return h[passed]
	}
}

func (h Held) covers(at int64) bool { return h.freeFrom(at) != at }

// periods is the history of one conversation's period. The last term is in force.
type periods struct {
	terms []term
	// endedBelow is the highest Below of the terms.
	endedBelow int64
}

// term is a time with one period, in milliseconds. 0 is for ever.
type term struct {
	from, period int64
	Ending
}

// Ending says that a period ended At a moment. If a longer one followed, Below
// is the mid below which it had made messages due.
type Ending struct{ At, Below int64 }

// NewPolicy follows the decisions in the order of their times, however they are listed.
func NewPolicy(decisions []*schema.Decision) *Policy {
	p := &Policy{
		Retention: map[string]*schema.Decision{}, Erasures: map[string][]Erasure{}, People: map[string]Held{}, Convs: map[string]Held{},
		periods: map[string]*periods{"": {terms: []term{{Ending: Ending{At: never}}}}},
	}
	holds := holdBook{inForce: map[string]*schema.Decision{}, depth: map[[2]string]int{}}
	// cleared holds the conversations that follow the general period again.
	cleared := map[string]bool{}
	for _, d := range InOrder(decisions) {
		if !InPolicy(d) {
			continue
		}
		// No two share a moment, so that each is clearly before or after a hold.
		at := max(d.At, p.Decided+1)
		switch d.Kind {
		case schema.Decision_RETAIN, schema.Decision_CLEAR:
			p.changePeriod(d, at, cleared)
		case schema.Decision_HOLD:
			p.Holds = append(p.Holds, d)
			p.Placed++
			first := holds.place(d)
			if first {
				p.toggle(d, at)
			}
		case schema.Decision_LIFT:
			hold, last := holds.lift(d.Lifts)
			if last {
				p.toggle(hold, at)
			}
		case schema.Decision_ERASE:
			below := schema.FirstMid(time.UnixMilli(d.Until))
			p.Erasures[d.User] = append(p.Erasures[d.User], Erasure{at, below})
			p.erasedBelow = max(p.erasedBelow, below)
		}
		p.decisions = append(p.decisions, d)
		p.Decided = at
		p.Count++
	}
	p.Holds = slices.DeleteFunc(p.Holds, func(hold *schema.Decision) bool { return holds.inForce[hold.Id] == nil })
	p.summarize()
	return p
}

// InPolicy reports whether a decision is one that a Policy follows.
func InPolicy(d *schema.Decision) bool {
	return slices.Contains([]schema.Decision_Kind{schema.Decision_RETAIN, schema.Decision_CLEAR, schema.Decision_HOLD, schema.Decision_LIFT, schema.Decision_ERASE}, d.Kind)
}

// With returns the policy after one more decision.
func (p *Policy) With(decision *schema.Decision) *Policy {
	return NewPolicy(append(slices.Clip(p.decisions), decision))
}

// InOrder returns the decisions from the oldest on.
func InOrder(decisions []*schema.Decision) []*schema.Decision {
	return slices.SortedFunc(slices.Values(decisions), func(a, b *schema.Decision) int {
		if a.At != b.At {
			return cmp.Compare(a.At, b.At)
		}
		return cmp.Compare(a.Id, b.Id)
	})
}

// holdBook follows holds that overlap.
type holdBook struct {
	inForce map[string]*schema.Decision
	// depth counts those in force on each user and conversation.
	depth map[[2]string]int
}

func (b holdBook) place(hold *schema.Decision) (first bool) {
	subject := [2]string{hold.User, hold.Conversation}
	b.inForce[hold.Id] = hold
	b.depth[subject]++
	return b.depth[subject] == 1
}

func (b holdBook) lift(id string) (hold *schema.Decision, last bool) {
	hold = b.inForce[id]
	if hold == nil {
		return nil, false
	}
	subject := [2]string{hold.User, hold.Conversation}
	delete(b.inForce, id)
	b.depth[subject]--
	return hold, b.depth[subject] == 0
}

func (p *Policy) toggle(hold *schema.Decision, at int64) {
	if hold.User != "" {
		p.People[hold.User] = append(p.People[hold.User], at)
	} else {
		p.Convs[hold.Conversation] = append(p.Convs[hold.Conversation], at)
	}
}

func (p *Policy) changePeriod(d *schema.Decision, at int64, cleared map[string]bool) {
	conv := d.Conversation
	if p.periods[conv] == nil {
		general := p.periods[""]
		p.periods[conv] = &periods{terms: slices.Clone(general.terms), endedBelow: general.endedBelow}
	}
	if d.Kind == schema.Decision_RETAIN {
		p.Retention[conv] = d
		delete(cleared, conv)
	} else {
		delete(p.Retention, conv)
		cleared[conv] = true
	}
	p.beginTerm(conv, at)
	if conv == "" {
		for follower := range cleared {
			p.beginTerm(follower, at)
		}
	}
}

func (p *Policy) beginTerm(conv string, at int64) {
	history, period := p.periods[conv], p.Period(conv).Milliseconds()
	last := &history.terms[len(history.terms)-1]
	if last.period == period {
		return
	}
	last.At = at
	if last.period != 0 && (period == 0 || period > last.period) {
		last.Below = schema.FirstMid(time.UnixMilli(at - last.period))
		history.endedBelow, p.endedBelow = max(history.endedBelow, last.Below), max(p.endedBelow, last.Below)
		p.lengthened = append(p.lengthened, at)
	}
	history.terms = append(history.terms, term{from: at, period: period, Ending: Ending{At: never}})
}

// summarize works out once what verdicts ask of the policy as a whole.
func (p *Policy) summarize() {
	for conv := range p.Retention {
		if period := p.Period(conv); period > 0 && (p.shortest == 0 || period < p.shortest) {
			p.shortest = period
		}
	}
	for conv := range p.periods {
		_, _, isChat := schema.ChatUsers(conv)
		p.ChatSingled = p.ChatSingled || isChat
	}
	note := func(held Held, readers ...string) {
		spares := p.Spares(held)
		if held.InForce() || spares {
			p.Readers = append(p.Readers, readers...)
		}
		p.sparing = p.sparing || spares
		p.readerHeld = p.readerHeld || held.InForce() && len(readers) > 0
	}
	for user, held := range p.People {
		note(held, user)
	}
	for conv, held := range p.Convs {
		if a, b, isChat := schema.ChatUsers(conv); isChat {
			note(held, a, b)
		} else {
			note(held)
		}
		p.convHeld = p.convHeld || held.InForce()
	}
}

// Spares reports whether any period was lengthened under these holds. Only then do they matter once lifted.
func (p *Policy) Spares(held Held) bool {
	for i := 0; i < len(held); i += 2 {
		next, _ := slices.BinarySearch(p.lengthened, held[i])
		if next < len(p.lengthened) && held.covers(p.lengthened[next]) {
			return true
		}
	}
	return false
}

func (p *Policy) periodsOf(conv string) *periods { return cmp.Or(p.periods[conv], p.periods[""]) }

// Period returns how long a conversation keeps its messages now, or 0 for ever.
func (p *Policy) Period(conv string) time.Duration {
	return time.Duration(cmp.Or(p.Retention[conv], p.Retention[""]).GetPeriod()) * time.Millisecond
}

// Shortest returns the shortest period in force, or 0 if all are for ever.
func (p *Policy) Shortest() time.Duration { return p.shortest }

// Singled reports whether a conversation has ever had a period of its own.
func (p *Policy) Singled(conv string) bool { return conv != "" && p.periods[conv] != nil }

// Particular reports whether a verdict can depend on more than one event's own
// person and age: on holds, or on periods that differ between conversations.
func (p *Policy) Particular() bool { return len(p.Holds) > 0 || p.sparing || len(p.periods) > 1 }

// At fixes the moment. A clock that is behind the last decision counts as at it.
func (p *Policy) At(now time.Time) Removals {
	return Removals{Policy: p, Now: max(now.UnixMilli(), p.Decided)}
}
