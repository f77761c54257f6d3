package deletes

import (
	"slices"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/schema"
	"wfarchive/schema/rules"
	"wfarchive/schema/wildfire"
)

const (
	// MongoDB logs one deleteMany as many transactions, less than this apart.
	burstPause = 250 * time.Millisecond
	// A row that was sent this long before a delete was there, whatever version a later copy gave it.
	surelyWritten = time.Minute
)

// timeline works out which of one owner's deletes are clears. It is given those
// deletes in order, and then every row that the owner has.
type timeline struct {
	owner      archive.Owner
	inForce    *rules.Rules
	departures []departure
	bursts     []*burst
}

// departure is a row of the table departures.
type departure struct {
	table            string
	emptied, version uint64
	day, newestMid   int64
}

// burst is the owner's part of a transaction, or in MongoDB of a deleteMany.
type burst struct {
	transaction *rules.Transaction
	versions    schema.VersionRange
	lastAt      int64
	// convs is by the hash of the conversation that the owner sees.
	convs map[uint64]*taken
	whole taken
}

// taken is what a burst deleted of a conversation, or of the whole timeline.
type taken struct {
	oldest, newest int64
	// The source still had a row of the conversation afterwards, or one that only shows there.
	left, leftShown bool
}

func newTimeline(owner archive.Owner, inForce *rules.Rules, departures []departure) *timeline {
	table := wildfire.UserTable.Table(wildfire.TimelineShard(owner.User))
	if owner.User == "" {
		table = wildfire.GroupTable.Table(wildfire.TimelineShard(owner.SuperGroup))
	}
	elsewhere := func(d departure) bool { return d.table != "" && d.table != table }
	return &timeline{owner: owner, inForce: inForce, departures: slices.DeleteFunc(slices.Clone(departures), elsewhere)}
}

func (t *timeline) addDelete(row *schema.Delivery, _ uint64) {
	transaction := t.inForce.TransactionOf(row.Version)
	if transaction == nil && row.RowRef == 0 {
		return
	}
	if len(t.bursts) == 0 || !t.bursts[len(t.bursts)-1].goesOn(transaction, row.DeletedAt) {
		t.bursts = append(t.bursts, &burst{transaction: transaction, versions: schema.VersionRange{First: row.Version}, convs: map[uint64]*taken{}})
	}
	b, seen := t.bursts[len(t.bursts)-1], row.Seen().Hash()
	if b.convs[seen] == nil {
		b.convs[seen] = new(taken)
	}
	b.versions.Last, b.lastAt = row.Version, row.DeletedAt
	b.convs[seen].add(row.Mid)
	b.whole.add(row.Mid)
}

func (b *burst) goesOn(transaction *rules.Transaction, at int64) bool {
	return transaction == b.transaction && (transaction != nil || at-b.lastAt <= burstPause.Milliseconds())
}

func (t *taken) add(mid int64) {
	if t.newest == 0 {
		t.oldest = mid
	}
	t.oldest, t.newest = min(t.oldest, mid), max(t.newest, mid)
}

func (t *taken) several() bool { return t.oldest < t.newest }

// keepBursts drops those that cannot be clears, or ended before some versions, and reports whether any is left.
func (t *timeline) keepBursts(versions schema.VersionRange) bool {
	t.bursts = slices.DeleteFunc(t.bursts, func(b *burst) bool {
		return b.versions.Last < versions.First || !b.whole.several() || !t.inForce.Hides(b.whole.newest, b.versions.Last, b.lastAt)
	})
	return len(t.bursts) > 0
}

func (t *timeline) addRow(row *schema.Delivery, home uint64) {
	seen := row.Seen().Hash()
	for _, b := range t.bursts {
		left := t.outlived(row, b)
		b.whole.left = b.whole.left || left
		if conv := b.convs[seen]; conv != nil {
			conv.left = conv.left || left && home == seen
			conv.leftShown = conv.leftShown || left
		}
	}
}

// outlived reports whether the source still had a row after a burst.
func (t *timeline) outlived(row *schema.Delivery, b *burst) bool {
	age := schema.AgeAt(row.Mid, b.lastAt)
	switch {
	case row.DeletedAt != 0:
		return row.Version > b.versions.Last && age > 0
	case row.Version > b.versions.Last && age < surelyWritten, row.Version == schema.ImportedVersion:
		return false
	case row.Mid < schema.FirstMid(time.UnixMilli(b.lastAt).AddDate(0, -wildfire.KeepsMonths, 0)):
		return false
	case row.RowRef != 0 && t.inForce.Released(row.Mid, b.lastAt):
		// The deletes of a released purge of MongoDB are not looked up.
		return false
	}
	return !slices.ContainsFunc(t.departures, func(d departure) bool {
		// A day's expiry is one row, which may be of later that day.
		before := d.version < b.versions.Last || d.emptied == 0 && d.day <= archive.DayOf(b.lastAt)
		return before && row.Version < d.version && row.Mid <= d.newestMid
	})
}

func (t *timeline) clears() (clears []rules.Clear) {
	for _, b := range t.bursts {
		parts := b.convs
		if destroyed := t.owner.User != "" && len(b.convs) > 1 && !b.whole.left; destroyed {
			parts = map[uint64]*taken{0: &b.whole}
		}
		for conv, part := range parts {
			if part.several() && !part.left {
				clears = append(clears, rules.Clear{
					User: t.owner.User, Conv: conv, NewestMid: part.newest, Version: b.versions.Last, DeletedAt: b.lastAt, Partial: part.leftShown,
				})
			}
		}
	}
	return clears
}
