package rules

import (
	"cmp"

	"wfarchive/schema"
)

// MessageFacts is what is known of one message. No single event tells it all.
type MessageFacts struct {
	Mid int64
	// Conv is the Name of the body's conversation. It and Sender are empty if unknown.
	Conv, Sender string
	// ErasedAt is when its sender's erasure reached the message, or 0.
	ErasedAt int64
	// SparedAt is the last Ending at which a timeline row that is gone held the message, or 0.
	SparedAt int64
	// Rows are its timeline rows; those of the policy's Readers are enough, unless it FollowsRows.
	Rows []*schema.Delivery
	// Stays are those of the policy's HeldPeople in its super group, if it has one.
	Stays []Stay
	// Partial means that more events may follow. Whatever they could save is then not removed.
	Partial bool
}

// Learn adds what a version of the body tells.
func (m *MessageFacts) Learn(body *schema.Body) {
	m.Conv, m.Sender = cmp.Or(body.Conversation().Name(), m.Conv), cmp.Or(body.Sender, m.Sender)
}

// LearnRow adds a timeline row.
func (m *MessageFacts) LearnRow(row *schema.Delivery) {
	m.Rows = append(m.Rows, row)
	if m.Conv == "" && row.Resolved() {
		m.Conv = row.Conversation().Name()
	}
}

// LearnStoredRow adds a row that knows its body's conversation only by a hash.
// The one that it is shown in will not do: a multicast is shown in many.
func (m *MessageFacts) LearnStoredRow(row *schema.Delivery, conv uint64) {
	m.LearnRow(row)
	if m.Conv == "" {
		filedUnder, _ := row.ConversationWithHash(conv, m.Sender)
		m.Conv = filedUnder.Name()
	}
}

// LearnErasure keeps the earliest time at which an erasure is known to have reached the message.
func (m *MessageFacts) LearnErasure(at int64) {
	if at != 0 && (m.ErasedAt == 0 || at < m.ErasedAt) {
		m.ErasedAt = at
	}
}
