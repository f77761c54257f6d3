// Package cache keeps what was read from the archive, and decides whether it
// still holds. The decision rests on ClickHouse's changes table alone, so
// nothing that happens to Redis can make an answer wrong.
package cache

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"wfarchive/internal/archive"
	"wfarchive/internal/stage"
	"wfarchive/schema/rules"
)

const (
	pollInterval = 100 * time.Millisecond
	// A node that has had no request for idleAfter polls only often enough to vouch for the next.
	idleInterval = 500 * time.Millisecond
	idleAfter    = 2 * time.Second
	// A poll vouches for this long from its start, so every write shows within a second.
	vouchFor = 800 * time.Millisecond
	// The archive's id and the ledger's size are read again in each poll that starts this long after the last reading.
	identityInterval = 400 * time.Millisecond
)

// View is what a node knew of the archive at one poll. A request keeps one View.
type View struct {
	archive.ContentHints
	Rules *rules.Rules
	// Stamp is ClickHouse's time of the poll, in microseconds. Whatever is
	// read under this view is kept with it.
	Stamp int64

	archiveID   string
	ledgerSize  uint64
	lastRemoval string
	polled      time.Time
	log         *changeLog
}

// Vouches reports whether cached entries may be used and made under this view.
func (v *View) Vouches() bool { return v.log != nil }

// Feed follows the changes table.
type Feed struct {
	archive *archive.Archive
	latest  atomic.Pointer[View]
	// asked is set by each request, and cleared by each pause.
	asked atomic.Bool

	// Only the polling goroutine uses the rest.
	listed     map[int64]int
	identified time.Time
	lastAsked  time.Time
	maxStamp   int64
}

// Follow polls once, and then in the background until ctx ends.
func Follow(ctx context.Context, store *archive.Archive) *Feed {
	feed := &Feed{archive: store}
	err := feed.poll(ctx)
	go func() {
		for failing := false; feed.pause(ctx); err = feed.poll(ctx) {
			if err != nil && !failing {
				zerolog.Ctx(ctx).Warn().Err(err).Msg("not using the cache until the archive's changes can be read")
			}
			failing = err != nil
		}
	}()
	return feed
}

// pause waits until the next poll is due, and reports whether ctx is still live.
func (f *Feed) pause(ctx context.Context) bool {
	for began := time.Now(); stage.Sleep(ctx, pollInterval); {
		if f.asked.Swap(false) {
			f.lastAsked = time.Now()
		}
		if time.Since(f.lastAsked) < idleAfter || time.Since(began) >= idleInterval {
			return true
		}
	}
	return false
}

// Current returns the latest view, or nil if none is recent enough.
func (f *Feed) Current() *View {
	// Most requests only read the flag, and so do not contend for it.
	if !f.asked.Load() {
		f.asked.Store(true)
	}
	if view := f.latest.Load(); view != nil && time.Since(view.polled) < vouchFor {
		return view
	}
	return nil
}

// OnRemoval calls forget, until it succeeds, whenever rows have left the
// archive: outdated entries are never served, but would still hold the text.
// It does so again after lasting, for the requests that were under way.
func (f *Feed) OnRemoval(ctx context.Context, lasting time.Duration, forget func(*View) error) {
	known := f.latest.Load()
	go func() {
		var due []time.Time
		for stage.Sleep(ctx, pollInterval) {
			view, now := f.latest.Load(), time.Now()
			if view == nil {
				continue
			}
			if known != nil && view.lastRemoval != known.lastRemoval {
				due = []time.Time{now, now.Add(lasting + writeTimeout)}
			}
			known = view
			if len(due) > 0 && !now.Before(due[0]) && forget(view) == nil {
				due = due[1:]
			}
		}
	}()
}

// View returns the current view, or else one that is read now and vouches for nothing.
func (f *Feed) View(ctx context.Context) (*View, error) {
	if view := f.Current(); view != nil {
		return view, nil
	}
	return f.load(ctx)
}

func (f *Feed) load(ctx context.Context) (view *View, err error) {
	view = new(View)
	if view.Rules, err = f.archive.Rules(ctx); err != nil {
		return nil, err
	}
	view.ContentHints, err = f.archive.ContentHints(ctx)
	return view, err
}

// poll starts afresh after any failure: changes is not synced to disk, so a
// ClickHouse that went away may have lost some of it.
func (f *Feed) poll(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, archive.MaxChangeInterval)
	defer cancel()
	view, err := f.advance(ctx, f.latest.Load())
	if view == nil && err == nil {
		f.latest.Store(nil)
		view, err = f.restart(ctx)
	}
	f.latest.Store(view)
	if view != nil {
		f.maxStamp = max(f.maxStamp, view.Stamp)
	}
	return err
}

// restart returns a view that vouches for nothing read before it.
func (f *Feed) restart(ctx context.Context) (*View, error) {
	began := time.Now()
	now, _, err := f.list(ctx)
	if err != nil {
		return nil, err
	}
	// Counted first, so that what the load misses shows as growth.
	ledgerSize, err := f.archive.LedgerSize(ctx)
	if err != nil {
		return nil, err
	}
	view, err := f.load(ctx)
	if err != nil {
		return nil, err
	}
	view.ledgerSize = ledgerSize
	if view.archiveID, err = f.archive.ID(ctx); err != nil {
		return nil, err
	}
	if view.lastRemoval, err = f.archive.LastRemoval(ctx); err != nil {
		return nil, err
	}
	// Stamps from before a clock was set back stay below knownSince too.
	view.Stamp, view.polled, view.log = now, began, newChangeLog(max(now, f.maxStamp+1))
	return view, nil
}

// advance returns nil if the changes since last cannot all be known.
func (f *Feed) advance(ctx context.Context, last *View) (*View, error) {
	if last == nil {
		return nil, nil
	}
	view := *last
	view.polled = time.Now()
	if view.polled.Sub(f.identified) > identityInterval {
		f.identified = view.polled
		if id, err := f.archive.ID(ctx); err != nil || id != last.archiveID {
			return nil, err
		}
		// A writer may fail between adding to the ledger and announcing it.
		if size, err := f.archive.LedgerSize(ctx); err != nil || size != last.ledgerSize {
			return nil, err
		}
	}
	now, unseen, err := f.list(ctx)
	if err != nil || now <= last.Stamp || now-last.Stamp > archive.MaxChangeInterval.Microseconds() {
		return nil, err
	}
	everything := false
	err = f.archive.Changes(ctx, unseen, func(change archive.Change) {
		everything = everything || len(change.Spans) == 0
		for _, span := range change.Spans {
			view.Extend(span)
		}
		// Dating a change by the poll that met it also outdates whatever was
		// built from cached entries while its row was not yet visible.
		view.log.record(change.Spans, max(change.At, now))
	})
	if err != nil || everything {
		return nil, err
	}
	view.Stamp = now
	view.log.forget(now)
	return &view, nil
}

// list returns the times of the changes that the previous call did not list.
// It counts them, since two writes may share a microsecond.
func (f *Feed) list(ctx context.Context) (now int64, unseen []int64, err error) {
	now, recent, err := f.archive.RecentChanges(ctx)
	if err != nil {
		return 0, nil, err
	}
	listed := make(map[int64]int, len(recent))
	for _, at := range recent {
		if listed[at]++; listed[at] > f.listed[at] {
			unseen = append(unseen, at)
		}
	}
	f.listed = listed
	return now, unseen, nil
}
