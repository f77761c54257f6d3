package verify

import (
	"slices"

	"wfarchive/schema"
	"wfarchive/schema/rules"
)

// remover keeps what retention and erasure have removed out of the comparison.
// That includes what a later hold covers, which may be gone by then.
type remover struct {
	rules.Removals
	horizon int64
	summary *Summary
}

func newRemover(removals rules.Removals, summary *Summary) remover {
	return remover{removals, removals.Horizon(), summary}
}

// setAside judges a message by all that both sides know of it, and drops what is removed.
func (r remover) setAside(mid int64, m *message) {
	if mid >= r.horizon || r.horizon == 0 {
		return
	}
	facts := rules.MessageFacts{Mid: mid}
	for _, body := range m.bodies {
		facts.Learn(body)
	}
	for _, body := range m.storedBodies {
		facts.Learn(body.Body)
	}
	for _, note := range m.notes {
		note.Tell(&facts)
	}
	for _, row := range m.rows {
		facts.LearnRow(row)
	}
	for _, row := range m.storedRows {
		facts.LearnStoredRow(row.Delivery, row.Conv)
	}
	inSource := len(m.bodies) + len(m.rows)
	if r.MessageLapsed(facts) {
		m.bodies, m.storedBodies = nil, m.storedBodies[:0]
	}
	m.rows = slices.DeleteFunc(m.rows, func(row *schema.Delivery) bool { return r.RowLapsed(row, facts) })
	m.storedRows = slices.DeleteFunc(m.storedRows, func(row TimelineFingerprint) bool { return r.RowLapsed(row.Delivery, facts) })
	r.summary.Removed += int64(inSource - len(m.bodies) - len(m.rows))
}
