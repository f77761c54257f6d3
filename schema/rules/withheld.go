package rules

import (
	"slices"
	"time"

	"wfarchive/schema"
)

// Clear is a delete that left its owner nothing of a conversation in the source.
// While it hides, it hides the rows that were purged before it too.
type Clear struct {
	// User is empty for a super group.
	User string
	// Conv is the Hash of the conversation that the user sees, or 0 for their whole timeline.
	Conv uint64
	// NewestMid is the newest row that the delete took.
	NewestMid int64
	Version   uint64
	DeletedAt int64
	// Partial means that the source kept rows that show in the conversation but name another, as a multicast's do.
	Partial bool
}

type timelinePart struct {
	user string
	conv uint64
}

// Cleared reports whether a clear hides a timeline row, whose body is kept under filedUnder.
// It spares a row that the source has written since, as a restore or an import does.
func (r *Rules) Cleared(row *schema.Delivery, filedUnder uint64) bool {
	if len(r.clears) == 0 {
		return false
	}
	seen := row.Seen().Hash()
	reaches := func(c Clear) bool {
		return row.Mid <= c.NewestMid && (row.DeletedAt != 0 || row.Version <= c.Version && (filedUnder == seen || !c.Partial))
	}
	return slices.ContainsFunc(r.clears[timelinePart{row.User, seen}], reaches) || slices.ContainsFunc(r.clears[timelinePart{row.User, 0}], reaches)
}

// OpenTo returns the mids that a user may be shown. Wildfire lets a destroyed
// id be created again, and all that came before was another person's.
func (r *Rules) OpenTo(user string) schema.MidRange {
	at, destroyed := r.destroyed[user]
	if !destroyed {
		return schema.AllMids
	}
	return schema.MidRange{From: schema.FirstMid(time.UnixMilli(at + 1)), To: schema.AllMids.To}
}

// HidesUndeleted reports whether any row can be hidden with no delete of its own.
func (r *Rules) HidesUndeleted() bool { return len(r.clears)+len(r.hides) > 0 }

// hiddenPart is what one HIDE decision names.
type hiddenPart struct {
	user, conv string
	mid        int64
}

// Withheld reports whether an operator has hidden a message from a user, who
// sees it in conv. With no user, it asks whether it is hidden from everyone.
func (r *Rules) Withheld(user string, conv schema.Conversation, mid int64) bool {
	if len(r.hides) == 0 {
		return false
	}
	name := conv.Name()
	reaches := func(d *schema.Decision) bool { return d.Mid != 0 || mid < schema.FirstMid(time.UnixMilli(d.Until)) }
	parts := []hiddenPart{{mid: mid}, {conv: name}, {user: user, mid: mid}, {user: user, conv: name}, {user: user}}
	return slices.ContainsFunc(parts, func(part hiddenPart) bool { return slices.ContainsFunc(r.hides[part], reaches) })
}
