package history

import (
	"fmt"
	"slices"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// A new message outdates the same few mids for every member of its group. The
// first member to ask reads them again for the others too.
//
//	Ann and Bob each have a window of mids 1 to 500, and message 480 arrives.
//	Ann asks: one query reads mid 480 of both timelines, and patches both windows.
//	Bob asks: his window holds, and no timeline is read.

const (
	// maxReaders is how many of a conversation's latest readers are served together.
	maxReaders = 64
	// A change of more rows than this, in one timeline or in all, is read afresh by each reader.
	maxRefreshedRows, maxRefreshedTotal = readAhead / 4, 4096
	// maxWindowRows stops a window from growing with its conversation.
	maxWindowRows = 2 * readAhead
	// refreshedFor lets even a busy conversation's windows lapse, like every other entry.
	refreshedFor = 5 * time.Minute
)

// readers own cached windows of one conversation, the latest last. They are never changed.
type readers []string

func (rs readers) Size() int   { return len(rs) * rowSize }
func (rs readers) Empty() bool { return false }

// noteReader returns the owners of the timelines that show a conversation as this one does.
func (s *Store) noteReader(key timelineKey) readers {
	if key.shown.Type == wildfire.Private || key.owner == "" {
		return readers{key.owner}
	}
	others, _ := s.readers.GetIfPresent(key.shown)
	others = slices.DeleteFunc(slices.Clone(others), func(owner string) bool { return owner == key.owner })
	others = append(others[max(len(others)+1-maxReaders, 0):], key.owner)
	s.readers.Set(key.shown, others)
	return others
}

// refreshWindow reads only what has changed in a window, if that is little.
func (r *Reading) refreshWindow(t *timeline, outdated window, owners readers) (refreshed window, ok bool, err error) {
	shown, _ := t.single()
	conv := timelineKey{t.owner, shown}.conv()
	changedIn := func(w window) schema.MidRange {
		if r.view.Stamp-w.FirstStamp > refreshedFor.Microseconds() {
			return w.Mids
		}
		return r.view.Changed(archive.Span{Conv: conv, Mids: w.Mids}, w.Stamp)
	}
	changed := changedIn(outdated)
	if t.chatroom || changed == outdated.Mids || len(outdated.within(changed).Rows) > maxRefreshedRows {
		return window{}, false, nil
	}
	rows, whole, err := r.readChanged(t, owners, changed)
	if err != nil || !whole {
		// Otherwise each of the others would read as much in vain.
		r.store.readers.Invalidate(shown)
		return window{}, false, err
	}
	for _, owner := range owners {
		key := timelineKey{owner, shown}
		entry, _ := r.store.windows.GetEntryQuietly(key)
		for _, w := range entry.Value {
			if own := changedIn(w); !own.Empty() && own != w.Mids && own.Overlap(changed) == own {
				r.store.windows.Set(key, entry.Value.with(w.patched(rows[owner], own, r.view.Stamp).newest(maxWindowRows)))
				break
			}
		}
	}
	return outdated.patched(rows[t.owner], changed, r.view.Stamp), true, nil
}

// readChanged returns the rows of several owners, ascending, unless they are too many.
func (r *Reading) readChanged(t *timeline, owners readers, changed schema.MidRange) (rows map[string][]Row, whole bool, err error) {
	type owned struct {
		owner string
		Row
	}
	var owner string
	names, scan := t.rowScanner(&owner)
	query := fmt.Sprintf("SELECT %s, user_id FROM timelines WHERE user_id IN %s AND %s LIMIT %d%s",
		names, clickhouse.List(slices.Sorted(slices.Values(owners)), clickhouse.Text), t.conditions(changed), maxRefreshedTotal, byMidIndex)
	found, err := shareRead(r, query, func(from clickhouse.Rows, row *owned) error {
		err := scan(from, &row.Row)
		row.owner = owner
		return err
	})
	rows = map[string][]Row{}
	for _, row := range found {
		rows[row.owner] = append(rows[row.owner], row.Row)
	}
	for _, own := range rows {
		slices.SortFunc(own, byMid)
	}
	return rows, len(found) < maxRefreshedTotal, err
}

// patched takes the rows within changed, the only part that is outdated, from a later read.
func (w window) patched(later []Row, changed schema.MidRange, stamp int64) window {
	return window{Mids: w.Mids, Stamp: stamp, FirstStamp: w.FirstStamp, Rows: slices.Concat(
		w.within(schema.MidRange{From: w.Mids.From, To: changed.From}).Rows,
		window{Mids: changed, Rows: later}.within(changed).Rows,
		w.within(schema.MidRange{From: changed.To, To: w.Mids.To}).Rows)}
}

// newest keeps about that many rows.
func (w window) newest(rows int) window {
	if len(w.Rows) <= rows {
		return w
	}
	return w.within(schema.MidRange{From: w.Rows[len(w.Rows)-rows].Mid, To: w.Mids.To})
}
