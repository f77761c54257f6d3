package history

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/query/cache"
	"wfarchive/schema"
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
