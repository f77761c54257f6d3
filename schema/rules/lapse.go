package rules

import (
	"cmp"
	"slices"

	"wfarchive/schema"
)

// RowLapsed reports whether a timeline row was ever due while no hold covered it.
// Its user never sees it again, and the archive may lack it: a later hold keeps
// only what is still there, and for auditors alone. All that is removed has lapsed.
func (r Removals) RowLapsed(row *schema.Delivery, m MessageFacts) bool {
	return r.rowLapse(row, m) != never
}

// MessageLapsed is RowLapsed for a message. A row keeps it only until that row lapses.
func (r Removals) MessageLapsed(m MessageFacts) bool {
	if r.FollowsRows(m) && slices.ContainsFunc(m.Rows, func(row *schema.Delivery) bool { return !r.RowLapsed(row, m) }) {
		return false
	}
	holds := []Held{r.People[m.Sender], r.Convs[m.Conv]}
	for _, row := range m.Rows {
		var lapse int64
		for held := range r.keepers(row, m) {
			if held == nil {
				continue
			}
			if lapse == 0 {
				lapse = r.rowLapse(row, m)
			}
			holds = append(holds, held.placedBefore(lapse))
		}
	}
	m.LearnErasure(r.erasedAt(m.Sender, m.Mid))
	return r.lapse(m, m.Conv, holds...) != never
}

func (r Removals) rowLapse(row *schema.Delivery, m MessageFacts) int64 {
	m.Mid = row.Mid
	if at := r.erasedAt(m.Sender, m.Mid); at != 0 {
		m.LearnErasure(freeFrom(at, r.People[m.Sender], r.Convs[m.Conv]))
	}
	m.LearnErasure(r.erasedAt(row.User, m.Mid))
	conv := cmp.Or(row.Seen().Name(), m.Conv)
	if row.User == "" {
		return r.lapse(m, conv, append(slices.Collect(r.holdsOn(row, m)), r.Convs[conv])...)
	}
	return r.lapse(m, conv, r.People[row.User], r.Convs[conv])
}

// lapse returns the first moment at which something in conv was due and free of the holds, or never.
func (r Removals) lapse(m MessageFacts, conv string, holds ...Held) int64 {
	byErasure := freeFrom(cmp.Or(m.ErasedAt, never), holds...)
	history := r.periodsOf(conv)
	if m.Mid <= 0 || m.Mid >= max(history.endedBelow, r.Cutoff(conv)) {
		return byErasure
	}
	sent := schema.MidTime(m.Mid).UnixMilli()
	for _, term := range history.terms {
		if term.period == 0 {
			continue
		}
		if free := freeFrom(max(term.from, sent+term.period+1), holds...); free <= min(term.At, r.Now) {
			return min(free, byErasure)
		}
	}
	return byErasure
}

// freeFrom returns the first moment, from at on, that none of the holds covers.
func freeFrom(at int64, holds ...Held) int64 {
	for {
		free := at
		for _, held := range holds {
			free = held.freeFrom(free)
		}
		if free == at {
			return at
		}
		at = free
	}
}

func (h Held) placedBefore(at int64) Held {
	passed, _ := slices.BinarySearch(h, at)
	return h[:min(passed+passed%2, len(h))]
}
