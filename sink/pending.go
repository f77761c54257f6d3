package sink

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"wfarchive/internal/archive"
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
	// joiningSince is nil between the passes of joinRecent.
	joiningSince atomic.Pointer[time.Time]

	// lastPass is when the last good pass of joinRecent began.
	lastPass time.Time
}

func (p *pendingRows) joinRecent(ctx context.Context) error {
	began := time.Now()
	age := min(began.Sub(p.lastPass), forEver-usualWait) + usualWait
	if p.lastPass.IsZero() || p.archive.LeftUnplaced(age) {
		p.joiningSince.Store(&began)
		defer p.joiningSince.Store(nil)
		if err := p.archive.Settle(ctx, age); err != nil {
			return err
		}
	}
	p.lastPass = began
	return nil
}

// joinUrgent steps in while a pass of joinRecent takes long.
func (p *pendingRows) joinUrgent(ctx context.Context) error {
	if since := p.joiningSince.Load(); since == nil || time.Since(*since) < joinInterval {
		return nil
	}
	return p.archive.SettleUrgent(ctx)
}

func (p *pendingRows) joinAll(ctx context.Context) error {
	if err := p.archive.Settle(ctx, forEver); err != nil {
		return err
	}
	return p.archive.MoveLooseBodies(ctx, 0)
}
