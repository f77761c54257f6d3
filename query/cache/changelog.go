package cache

import (
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/schema"
)

const (
	maxTouches       = 8
	maxConversations = 100_000
	// Another node's poll may be a little ahead of this one's.
	maxLead = 2 * time.Second
)

type touch struct {
	mids schema.MidRange
	at   int64
}

// changeLog knows every change after knownSince. To stay small it widens ranges
// and forgets the oldest, either of which only costs a read.
type changeLog struct {
	mu         sync.RWMutex
	knownSince int64
	touched    map[uint64][]touch
}

func newChangeLog(knownSince int64) *changeLog {
	return &changeLog{knownSince: knownSince, touched: map[uint64][]touch{}}
}

func (l *changeLog) record(spans []archive.Span, at int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, span := range spans {
		touches := l.touched[span.Conv]
		touches = append(touches, touch{span.Mids, at})
		if len(touches) > maxTouches {
			touches = mergeClosest(touches)
		}
		l.touched[span.Conv] = touches
	}
	for len(l.touched) > maxConversations {
		l.forgetThrough(l.knownSince + (at-l.knownSince+1)/2)
	}
}

// mergeClosest joins the two touches that make the narrowest range, so that a
// run of new messages never spreads over old ones.
func mergeClosest(touches []touch) []touch {
	var keep, drop int
	var joined touch
	narrowest := uint64(math.MaxUint64)
	for i, a := range touches {
		for j, b := range touches[:i] {
			mids := a.mids.Join(b.mids)
			if width := uint64(mids.To - mids.From); width <= narrowest {
				keep, drop, joined, narrowest = j, i, touch{mids, max(a.at, b.at)}, width
			}
		}
	}
	touches[keep] = joined
	return slices.Delete(touches, drop, drop+1)
}

// forget drops, about once a minute, the changes that are older than any entry.
func (l *changeLog) forget(now int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if oldest := now - maxLife.Microseconds(); oldest-l.knownSince > time.Minute.Microseconds() {
		l.forgetThrough(oldest)
	}
}

func (l *changeLog) forgetThrough(knownSince int64) {
	l.knownSince = knownSince
	for conv, touches := range l.touched {
		l.touched[conv] = slices.DeleteFunc(touches, func(t touch) bool { return t.at <= knownSince })
	}
	maps.DeleteFunc(l.touched, func(_ uint64, touches []touch) bool { return len(touches) == 0 })
}

// Changed returns the narrowest part of a span that holds all that may have
// been written to it since stamp. It is the zero range if nothing was.
func (v *View) Changed(span archive.Span, stamp int64) schema.MidRange {
	if v.log == nil || stamp > v.Stamp+maxLead.Microseconds() {
		return span.Mids
	}
	v.log.mu.RLock()
	defer v.log.mu.RUnlock()
	if stamp < v.log.knownSince {
		return span.Mids
	}
	changed := schema.MidRange{From: span.Mids.To, To: span.Mids.From}
	for _, t := range v.log.touched[span.Conv] {
		if t.at > stamp && t.mids.To > span.Mids.From && t.mids.From < span.Mids.To {
			changed.From = min(changed.From, max(t.mids.From, span.Mids.From))
			changed.To = max(changed.To, min(t.mids.To, span.Mids.To))
		}
	}
	if changed.Empty() {
		return schema.MidRange{}
	}
	return changed
}

// Intact returns how much of a span, read at stamp, still holds: from its top
// down to the first change if descending, else from its bottom up.
func (v *View) Intact(span archive.Span, stamp int64, descending bool) schema.MidRange {
	switch changed := v.Changed(span, stamp); {
	case changed == schema.MidRange{}:
		return span.Mids
	case descending:
		return schema.MidRange{From: changed.To, To: span.Mids.To}
	default:
		return schema.MidRange{From: span.Mids.From, To: changed.From}
	}
}

// Unchanged reports whether nothing in the spans was written since stamp.
func (v *View) Unchanged(stamp int64, spans ...archive.Span) bool {
	return !slices.ContainsFunc(spans, func(span archive.Span) bool { return v.Intact(span, stamp, true) != span.Mids })
}
