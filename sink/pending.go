package sink

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/pending"
	"wfarchive/internal/stage"
)

const (
	// An event's counterpart nearly always comes within this time. The others
	// are looked for less often.
	usualWait = time.Minute
	forEver   = time.Duration(math.MaxInt64)
)

// pendingRows joins events that arrived apart from what names their conversation.
type pendingRows struct {
	archive *archive.Archive
	recent  *pending.Recent
	// joiningSince is nil between the passes of joinRecent.
	joiningSince atomic.Pointer[time.Time]

	// lastPass is when the last good pass of joinRecent began, or nil.
	lastPass atomic.Pointer[time.Time]
}

func (p *pendingRows) joinRecent(ctx context.Context) error {
	began := time.Now()
	age, last := forEver, p.lastPass.Load()
	if last != nil {
		age = began.Sub(*last) + usualWait
	}
	if last == nil || p.recent.StoredWithin(age) {
		p.joiningSince.Store(&began)
		defer p.joiningSince.Store(nil)
		if err := pending.Resolve(ctx, p.archive, age); err != nil {
			return err
		}
	}
	p.lastPass.Store(&began)
	return nil
}

// awaitPass returns once joinRecent has seen all that is stored by now.
func (p *pendingRows) awaitPass(ctx context.Context) error {
	asked := time.Now()
	for stage.Sleep(ctx, joinInterval/4) {
		if last := p.lastPass.Load(); last != nil && last.After(asked) {
			return nil
		}
	}
	return ctx.Err()
}

// joinUrgent steps in while a pass of joinRecent takes long.
func (p *pendingRows) joinUrgent(ctx context.Context) error {
	if since := p.joiningSince.Load(); since == nil || time.Since(*since) < joinInterval {
		return nil
	}
	return p.recent.ResolveUrgent(ctx)
}

func (p *pendingRows) joinAll(ctx context.Context) error {
	return pending.ResolveAll(ctx, p.archive)
}
