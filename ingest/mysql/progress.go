package mysql

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"wfarchive/ingest/mysql/binlog"
	"wfarchive/internal/stage"
)

// logEnd says that every commit before a time lies before a point.
type logEnd struct {
	binlog.Point
	millis int64
}

// progress is what a follower knows of how far it has come.
type progress struct {
	// The only field that the probing goroutine touches.
	latest atomic.Pointer[logEnd]
	// The probe at the last report, and the oldest that the reading has yet to pass.
	reported, awaited *logEnd
	lastCommit        int64
	readThrough       int64

	offered        string
	offeredVersion uint64
	// Whether the last report had to repeat an earlier position.
	repeating bool
}

// probeEnd reads the clock first, so that the end covers all commits before it.
func (f *follower) probeEnd() (*logEnd, error) {
	ctx, cancel := context.WithTimeout(f.ctx, f.source.timeout)
	defer cancel()
	rows, err := query(ctx, f.source.db, "SELECT "+clockExpression+", @@"+f.srv.identityVariable()+"; "+f.srv.statusStatement())
	switch {
	case err != nil:
		return nil, fmt.Errorf("find the end of the binary log: %w", err)
	case len(rows) != 2 || rows[0][1] != f.srv.identity():
		return nil, errOtherServer
	}
	return &logEnd{Point: pointOf(rows[1]), millis: int64(number(rows[0][0]))}, nil
}

func (f *follower) probe() error {
	end, err := f.probeEnd()
	if err != nil {
		return err
	}
	if last := f.latest.Swap(end); last != nil && end.Before(last.Point) {
		return binlog.ErrLogReset
	}
	return nil
}

func (f *follower) keepProbing() (err error) {
	for err == nil && stage.Sleep(f.ctx, binlog.Pulse) {
		err = f.probe()
	}
	return err
}

// report is called at every boundary, and does its work once for each probe or heartbeat.
// If a probe found the log ending at offset 500 at 12:00:00.1, then passing 500 means
// that every commit before 12:00:00.1 has been read. A busy reader never passes the
// latest probe, so it keeps an older one as awaited until it has passed that.
func (f *follower) report(idle bool) {
	latest := f.latest.Load()
	if due := latest != f.reported || idle || f.repeating && f.canResumeHere(); !due {
		return
	}
	f.reported = latest
	// A session can set its own time, so no commit counts as later than the clock.
	f.readThrough = max(f.readThrough, min(f.lastCommit, latest.millis))
	for _, end := range []*logEnd{f.awaited, latest} {
		if end != nil && !f.at.Before(end.Point) {
			f.readThrough, f.awaited = max(f.readThrough, end.millis), nil
		}
	}
	if f.awaited == nil {
		f.awaited = latest
	}
	f.repeating = !f.canResumeHere()
	if !f.repeating {
		here := position{Server: f.srv.identity(), Point: f.at, Created: f.created, GTIDs: f.gtids.Text(), Columns: f.orders.grouped()}
		here.Prepared = slices.Sorted(maps.Keys(f.prepared))
		f.offered, f.offeredVersion = here.String(), f.version
	}
	f.log.Reached(f.offered, f.offeredVersion, time.UnixMilli(f.readThrough))
}

func (f *follower) canResumeHere() bool {
	for _, buffered := range f.prepared {
		if !buffered.empty() {
			return false
		}
	}
	return f.at.Offset <= binlog.LastStartOffset
}
