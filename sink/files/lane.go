package files

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/media"
	"wfarchive/internal/media/store"
	"wfarchive/schema"
)

const (
	pageSize = 500
	workers  = 4
	// pageTime is how long a page begins downloads. Its results are saved, and a removal gets its turn, after it.
	pageTime = 3 * time.Second
	never    = math.MaxInt64
)

// lane copies the files of one range of mids, in rounds. A round walks through the records that are due,
// oldest first, since those are the next to be cleared. Between rounds it asks no server anything.
type lane struct {
	*keeper
	mids schema.MidRange

	mu sync.Mutex
	// wakeFrom is the lowest mid with a record that no round has met.
	wakeFrom int64

	// cursor is nil between rounds.
	cursor *store.Ref
	// whole is set if this round covers the lane, as one that retries must.
	whole bool
	// retryAt is the Unix second from which a record is due again.
	retryAt int64
	// pausedUntil slows a round while the media store is down.
	pausedUntil time.Time
}

func newLane(k *keeper, mids schema.MidRange) *lane {
	return &lane{keeper: k, mids: mids, wakeFrom: never}
}

func (l *lane) wake(mid int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if mid >= l.mids.From && mid < l.mids.To {
		l.wakeFrom = min(l.wakeFrom, mid)
	}
}

func (l *lane) beginRound() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.whole = time.Now().Unix() >= l.retryAt
	if l.whole {
		l.wakeFrom = l.mids.From
	}
	if l.wakeFrom != never {
		l.cursor, l.wakeFrom = &store.Ref{Mid: l.wakeFrom}, never
	}
}

// step copies one page.
func (l *lane) step(ctx context.Context) error {
	if l.cursor == nil {
		l.beginRound()
	}
	if l.cursor == nil || time.Now().Before(l.pausedUntil) {
		return nil
	}
	l.copying.RLock()
	defer l.copying.RUnlock()
	due := fmt.Sprintf("mid < %d AND due BETWEEN 1 AND %d", l.mids.To, time.Now().Unix())
	page, err := media.Next(ctx, l.Archive, *l.cursor, due, pageSize)
	if err != nil {
		return err
	}
	if len(page) == 0 {
		return l.endRound(ctx)
	}
	reached, err := l.copyPage(ctx, page)
	if err == nil {
		l.cursor = &reached
	}
	return err
}

func (l *lane) endRound(ctx context.Context) error {
	if l.whole {
		began := time.Now()
		due, err := clickhouse.One[int64](ctx, l.Archive,
			"SELECT minOrDefault(due) FROM message_files FINAL WHERE due > 0 AND "+clickhouse.Within("mid", l.mids.From, l.mids.To))
		if err != nil {
			return err
		}
		// A whole round reads the table as that query did, so it rests accordingly.
		l.retryAt = max(due, time.Now().Add(time.Second+restFactor*time.Since(began)).Unix())
		if due == 0 {
			l.retryAt = never
		}
	}
	l.cursor = nil
	return nil
}

// copyPage returns the last record that it reached. It saves what was done, even if it fails.
func (l *lane) copyPage(ctx context.Context, page []media.Record) (reached store.Ref, err error) {
	c, err := l.newCopier(ctx)
	if err != nil {
		return reached, err
	}
	// All these messages have arrived, so one download serves each that names the URL.
	sharing := map[string][]media.Record{}
	for _, record := range page {
		sharing[record.URL] = append(sharing[record.URL], record)
	}
	results, began := make([][]media.Record, len(page)), time.Now()
	downloads, downloading := errgroup.WithContext(ctx)
	downloads.SetLimit(workers)
	for i, record := range page {
		if i > 0 && (time.Since(began) > pageTime || downloading.Err() != nil) {
			break
		}
		reached = record.Ref
		if records := sharing[record.URL]; records[0].Ref == record.Ref {
			downloads.Go(func() (err error) {
				results[i], err = c.copy(downloading, records)
				return err
			})
		}
	}
	err = downloads.Wait()
	changed := slices.Concat(results...)
	// Those passed over in an outage stay due.
	if c.passedOver.Load() {
		l.retryAt = min(l.retryAt, time.Now().Add(probeInterval).Unix())
		if !slices.ContainsFunc(changed, func(r media.Record) bool { return r.State != media.Waiting }) {
			l.pausedUntil = time.Now().Add(probeInterval)
		}
	}
	return reached, errors.Join(err, l.save(ctx, changed))
}

func (l *lane) save(ctx context.Context, changed []media.Record) error {
	if len(changed) == 0 {
		return nil
	}
	for _, record := range changed {
		if record.Due != 0 {
			l.retryAt = min(l.retryAt, record.Due)
		}
	}
	defer l.changed.Store(true)
	return media.Save(ctx, l.Archive, changed)
}
