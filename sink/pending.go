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
	// Every delete logged before sweptThrough has its sweep in the archive.
	sweptThrough atomic.Int64
	// joiningSince is nil between the passes of joinRecent.
	joiningSince atomic.Pointer[time.Time]

	// Only joinRecent uses the rest. lastPass is when its last good pass began.
	lastPass, lastLook time.Time
}

func (p *pendingRows) joinRecent(ctx context.Context) error {
	readThrough := p.sweptThrough.Load()
	if time.Since(p.lastLook) >= judgeInterval {
		progress, err := p.archive.Progress(ctx)
		if err != nil {
			return err
		}
		readThrough, p.lastLook = archive.Slowest(progress).ReadThrough, time.Now()
	}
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
	p.sweptThrough.Store(readThrough)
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
