package schema

// Current picks, from everything stored under one mid, the version that counts:
// the newest placeholder, else the newest of all. It is nil while no content
// is known. Hidden means that a later, deliberate delete removed it.
func (l *Ledger) Current(stored []*Body) (current *Body, hidden bool) {
	var deletion *Body
	for _, body := range stored {
		switch {
		case body.DeletedAt != 0:
			if deletion == nil || body.Version > deletion.Version {
				deletion = body
			}
		case current == nil || body.outranks(current):
			current = body
		}
	}
	if current == nil || deletion == nil {
		return current, false
	}
	return current, deletion.Version > current.Version && l.Hides(deletion.Mid, deletion.Version, deletion.DeletedAt)
}

func (b *Body) outranks(other *Body) bool {
	switch {
	case IsPlaceholder(b.ContentType) != IsPlaceholder(other.ContentType):
		return IsPlaceholder(b.ContentType)
	case b.Version != other.Version:
		return b.Version > other.Version
	default:
		// Imports share a version; every reader must still agree.
		return b.winsTie(other)
	}
}

// Grant is what a timeline's rows for one mid let their owner read.
type Grant int

// The grants, from the least.
const (
	GrantsNothing Grant = iota
	GrantsPlaceholder
	GrantsMessage
)

// Grant judges everything stored under one mid in one timeline, whose body is
// kept under home. A message has at most two rows that count, its delivery and its recall, and the newest
// version of each stands. Once a recall was delivered, the original is never
// granted again, even if the placeholder's body is late or lost.
func (l *Ledger) Grant(stored []*Delivery, home uint64) Grant {
	var delivery, recall *Delivery
	for _, row := range stored {
		newest := &delivery
		if IsPlaceholder(row.ContentType) {
			newest = &recall
		}
		if *newest == nil || row.Version > (*newest).Version {
			*newest = row
		}
	}
	stands := func(row *Delivery) bool {
		return row != nil && !l.Hides(row.Mid, row.Version, row.DeletedAt) && !l.Cleared(row, home)
	}
	switch {
	case !stands(delivery) && !stands(recall):
		return GrantsNothing
	case recall != nil:
		return GrantsPlaceholder
	default:
		return GrantsMessage
	}
}

// Covers reports whether the grant lets its holder read body.
func (g Grant) Covers(body *Body) bool {
	return g == GrantsMessage || g == GrantsPlaceholder && IsPlaceholder(body.ContentType)
}
