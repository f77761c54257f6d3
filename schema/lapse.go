package schema

import (
	"cmp"
	"slices"
)

// RowLapsed reports whether a timeline row was ever due while no hold covered it.
// Its user never sees it again, and the archive may lack it: a later hold keeps
// only what is still there, and for auditors alone. All that is removed has lapsed.
func (r Removals) RowLapsed(row *Delivery, t Trace) bool { return r.rowLapse(row, t) != never }

// MessageLapsed is RowLapsed for a message. A row keeps it only until that row lapses.
func (r Removals) MessageLapsed(t Trace) bool {
	holds := []Held{r.People[t.Sender], r.Convs[t.Conv]}
	for _, row := range t.Rows {
		if ofUser, ofChat := r.keepers(row); len(ofUser)+len(ofChat) > 0 {
			lapse := r.rowLapse(row, t)
			holds = append(holds, ofUser.placedBefore(lapse), ofChat.placedBefore(lapse))
		}
	}
	t.LearnErasure(r.erasedAt(t.Sender, t.Mid))
	return r.lapse(t, t.Conv, holds...) != never
}

func (r Removals) rowLapse(row *Delivery, t Trace) int64 {
	t.Mid = row.Mid
	if at := r.erasedAt(t.Sender, t.Mid); at != 0 {
		t.LearnErasure(freeFrom(at, r.People[t.Sender], r.Convs[t.Conv]))
	}
	t.LearnErasure(r.erasedAt(row.User, t.Mid))
	conv := cmp.Or(row.Seen().Name(), t.Conv)
	return r.lapse(t, conv, r.People[row.User], r.Convs[conv])
}

// lapse returns the first moment at which something in conv was due and free of the holds, or never.
func (r Removals) lapse(t Trace, conv string, holds ...Held) int64 {
	byErasure := freeFrom(cmp.Or(t.ErasedAt, never), holds...)
	history := r.periodsOf(conv)
	if t.Mid <= 0 || t.Mid >= max(history.endedBelow, r.Cutoff(conv)) {
		return byErasure
	}
	sent := MidTime(t.Mid).UnixMilli()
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
