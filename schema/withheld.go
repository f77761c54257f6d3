package schema

import (
	"slices"
	"time"
)

// Clear is a delete that left its owner nothing of a conversation in the source.
// While it hides, it hides the rows that were purged before it too.
type Clear struct {
	// User is empty for a super group.
	User string
	// Conv is the Hash of the bodies' conversation, or 0 for the user's whole timeline.
	Conv uint64
	// Mids ends with the newest row that the delete took.
	Mids      MidRange
	Version   uint64
	DeletedAt int64
}

type timelinePart struct {
	user string
	conv uint64
}

// Cleared reports whether a clear hides a timeline row, whose body is kept under
// conv. It spares a row that the source has written since, as a restore or an import does.
func (l *Ledger) Cleared(user string, conv uint64, row *Delivery) bool {
	return l.ClearedAll(user, conv, OnlyMid(row.Mid), row.Version, row.DeletedAt)
}

// ClearedAll reports whether one clear hides all rows in a range that have at most some version.
func (l *Ledger) ClearedAll(user string, conv uint64, mids MidRange, version uint64, deletedAt int64) bool {
	if len(l.clears) == 0 {
		return false
	}
	reaches := func(c Clear) bool { return c.Mids.Overlap(mids) == mids && (version <= c.Version || deletedAt != 0) }
	return slices.ContainsFunc(l.clears[timelinePart{user, conv}], reaches) || slices.ContainsFunc(l.clears[timelinePart{user, 0}], reaches)
}

// HidesUndeleted reports whether any row can be hidden with no delete of its own.
func (l *Ledger) HidesUndeleted() bool { return len(l.clears)+len(l.hides) > 0 }

// hiddenPart is what one HIDE decision names.
type hiddenPart struct {
	user, conv string
	mid        int64
}

// Withheld reports whether an operator has hidden a message from a user, who
// sees it in conv. With no user, it asks whether it is hidden from everyone.
func (l *Ledger) Withheld(user string, conv Conversation, mid int64) bool {
	if len(l.hides) == 0 {
		return false
	}
	name := conv.Name()
	reaches := func(d *Decision) bool { return d.Mid != 0 || mid < FirstMid(time.UnixMilli(d.Until)) }
	parts := []hiddenPart{{mid: mid}, {conv: name}, {user: user, mid: mid}, {user: user, conv: name}, {user: user}}
	return slices.ContainsFunc(parts, func(part hiddenPart) bool { return slices.ContainsFunc(l.hides[part], reaches) })
}
