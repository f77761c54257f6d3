package schema

import "cmp"

// Trace is what is known of one message. No single event tells it all.
type Trace struct {
	Mid int64
	// Conv is the Name of the body's conversation. It and Sender are empty if unknown.
	Conv, Sender string
	// ErasedAt is when its sender's erasure reached the message, or 0.
	ErasedAt int64
	// SparedAt is the last Ending at which a timeline row that is gone held the message, or 0.
	SparedAt int64
	// Rows are its timeline rows; those of the policy's Readers are enough.
	Rows []*Delivery
	// Partial means that more events may follow. Whatever they could save is then not removed.
	Partial bool
}

// Learn adds what a version of the body tells.
func (t *Trace) Learn(body *Body) {
	t.Conv, t.Sender = cmp.Or(body.Conversation().Name(), t.Conv), cmp.Or(body.Sender, t.Sender)
}

// LearnRow adds a timeline row.
func (t *Trace) LearnRow(row *Delivery) {
	if t.Rows = append(t.Rows, row); t.Conv == "" && row.Resolved() {
		t.Conv = row.Conversation().Name()
	}
}

// LearnStoredRow adds a row that knows its body's conversation only by a hash.
// The one that it is shown in will not do: a multicast is shown in many.
func (t *Trace) LearnStoredRow(row *Delivery, conv uint64) {
	if t.LearnRow(row); t.Conv == "" {
		home, _ := row.HomeWithHash(conv, t.Sender)
		t.Conv = home.Name()
	}
}

// LearnErasure keeps the earliest time at which an erasure is known to have reached the message.
func (t *Trace) LearnErasure(at int64) {
	if at != 0 && (t.ErasedAt == 0 || at < t.ErasedAt) {
		t.ErasedAt = at
	}
}

// Seen returns the conversation that a resolved row is shown in.
func (d *Delivery) Seen() Conversation {
	return ConversationOf(d.User, d.ConvType, d.ShownTarget, d.ConvLine)
}
