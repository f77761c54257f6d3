package history

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"slices"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/query/cache"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

const (
	// readAhead is the rows that a cached read fetches: a dozen pages for the price of one.
	readAhead  = 256
	maxWindows = 16
	rowSize    = 96
)

var windowTally = cache.NewTally("window")

type timelineKey struct {
	owner string
	shown schema.Conversation
}

func (k timelineKey) String() string {
	return fmt.Sprintf("t:%q:%s", k.owner, k.shown.AppendKey(nil))
}

func (k timelineKey) conv() uint64 {
	return schema.ConversationOf(k.owner, k.shown.Type, k.shown.Target, k.shown.Line).Hash()
}

// windows are the parts of one timeline that were read, oldest read first.
// They do not overlap, and are never changed.
type windows []window

func (ws windows) Size() int {
	size := 0
	for _, w := range ws {
		size += (1 + cap(w.Rows)) * rowSize
	}
	return size
}

func (ws windows) Empty() bool {
	return !slices.ContainsFunc(ws, func(w window) bool { return len(w.Rows) > 0 })
}

func (ws windows) Encode() ([]byte, error) {
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode(ws)
	return encoded.Bytes(), err
}

// with adds a window in place of whatever it overlaps. Slivers are the first to go.
func (ws windows) with(fresh window) windows {
	var kept windows
	for _, w := range ws {
		for _, side := range []schema.MidRange{{From: w.Mids.From, To: fresh.Mids.From}, {From: fresh.Mids.To, To: w.Mids.To}} {
			if part := w.within(side); !part.Mids.Empty() {
				if part.Mids != w.Mids {
					part.Rows = slices.Clone(part.Rows)
				}
				kept = append(kept, part)
			}
		}
	}
	for len(kept) >= maxWindows {
		smallest := slices.MinFunc(kept, func(a, b window) int { return min(len(a.Rows), readAhead/2) - min(len(b.Rows), readAhead/2) })
		kept = slices.DeleteFunc(kept, func(w window) bool { return w.Mids == smallest.Mids })
	}
	return append(kept, fresh)
}

// lead returns the window that a scan starts in, and how much of it still holds.
func (ws windows) lead(view *cache.View, key timelineKey, c schema.MidScan) (whole window, intact schema.MidRange, found bool) {
	for _, w := range ws {
		if w.Mids.Contains(c.First()) {
			intact = view.Intact(archive.Span{Conv: key.conv(), Mids: w.Mids.Overlap(c.MidRange)}, w.Stamp, c.Descending)
			return w, intact, intact.Contains(c.First())
		}
	}
	return window{}, intact, false
}

// cachedWindow returns the rows at the start of a scan through one conversation.
// If it must read them, it says whether it knows of no other reader.
func (r *Reading) cachedWindow(t *timeline, c schema.MidScan, read func(alone bool) (window, error)) (window, error) {
	shown, _ := t.single()
	key := timelineKey{t.owner, shown}
	known, _ := r.store.windows.GetIfPresent(key)
	local, intact, found := known.lead(r.view, key, c)
	if found {
		windowTally.Local.Inc()
		return local.within(intact), nil
	}
	owners := r.store.noteReader(key)
	var shared windows
	cache.Get(r.ctx, r.store.shared, r.view, []timelineKey{key}, func(_ timelineKey, value []byte) {
		if gob.NewDecoder(bytes.NewReader(value)).Decode(&shared) != nil {
			shared = nil
		}
	})
	if whole, intact, found := shared.lead(r.view, key, c); found {
		windowTally.Redis.Inc()
		r.store.windows.Set(key, known.with(whole))
		return whole.within(intact), nil
	}
	windowTally.Miss.Inc()
	if refreshed, ok, err := r.refreshWindow(t, local, owners); ok || err != nil {
		return refreshed.within(c.MidRange), err
	}
	fresh, err := read(len(owners) == 1)
	if err != nil {
		return window{}, err
	}
	r.store.windows.Set(key, known.with(fresh))
	cache.Put(r.store.shared, r.view, map[timelineKey]windows{key: shared.with(fresh)})
	return fresh, nil
}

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
		known := r.store.windows.Peek(key)
		for _, w := range known {
			if own := changedIn(w); !own.Empty() && own != w.Mids && own.Overlap(changed) == own {
				r.store.windows.Set(key, known.with(w.patched(rows[owner], own, r.view.Stamp).newest(maxWindowRows)))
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
