package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"wfarchive/internal/dev/bench/result"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/stage"
)

const (
	// Rates of live writes, in rows a second.
	latencyRate, backgroundRate = 5000, 1000
	// leastPace is the share of its rate that the source must have taken for a judged run to count.
	leastPace = 0.9

	liveWarmUp, latencyTime = 3 * time.Second, 10 * time.Second
	sampleGap, lookGap      = 40 * time.Millisecond, 15 * time.Millisecond
)

// live is chat traffic on a new MySQL, followed into an archive.
type live struct {
	pipeline
	began time.Time
	// stop ends the traffic, and fails if it fell short of its rate.
	stop func() error
}

func (l *lab) startLive(ctx context.Context, clickhouseURL string, rowsASecond int, onCommit func(sim.Commit)) (traffic live, err error) {
	mysql, err := keptMySQL.start(ctx)
	if err != nil {
		return traffic, err
	}
	l.closeLater(mysql.Close)
	site, err := l.openSite(ctx, mysql.URL())
	if err != nil {
		return traffic, err
	}
	if traffic.pipeline, err = l.startPipeline(ctx, l.newInstall(ctx, clickhouseURL).With("SOURCE_URL", mysql.URL())); err != nil {
		return traffic, err
	}
	workload := l.workload(0)
	workload.Seed, workload.RowsPerSecond, workload.OnCommit = l.Seed+2, rowsASecond, onCommit
	writing, stopWriting := context.WithCancel(ctx)
	var writer errgroup.Group
	traffic.began = time.Now()
	writer.Go(func() error { return site.Run(writing, workload) })
	traffic.stop = sync.OnceValue(func() error {
		reached := float64(site.Written().Total()) / time.Since(traffic.began).Seconds()
		stopWriting()
		if err := writer.Wait(); err != nil || l.Scale < 1 || reached >= leastPace*float64(rowsASecond) {
			return err
		}
		return fmt.Errorf("the source took only %.0f of %d rows a second", reached, rowsASecond)
	})
	l.cleanups = append(l.cleanups, func() { _ = traffic.stop() }) // A measure that succeeds has already asked.
	stage.Sleep(ctx, l.scaledTime(liveWarmUp))
	return traffic, ctx.Err()
}

// finish stops the traffic, and compares what it wrote with the archive.
func (t live) finish(ctx context.Context) error {
	if err := t.stop(); err != nil {
		return err
	}
	if _, err := t.catchUp(ctx); err != nil {
		return err
	}
	return command(ctx, t.Install, "verify", "--from", t.began.Add(-time.Second).Format(time.RFC3339))
}

// measureLatency samples messages by the clock, and looks for each on its own,
// so that a stall adds slow samples rather than hiding them.
func (l *lab) measureLatency(ctx context.Context) ([]result.Figure, error) {
	url, err := l.newDatabase(ctx)
	if err != nil {
		return nil, err
	}
	var wanted atomic.Bool
	commits, pace := make(chan sim.Commit, 1), l.scaled(latencyRate, 200)
	traffic, err := l.startLive(ctx, url, pace, func(commit sim.Commit) {
		if wanted.CompareAndSwap(true, false) {
			commits <- commit
		}
	})
	if err != nil {
		return nil, err
	}
	query, err := l.startCachedQuery(ctx, traffic.Install)
	if err != nil {
		return nil, err
	}
	sample := func(duration time.Duration) (delays result.Series, err error) {
		lookers, looking := errgroup.WithContext(ctx)
		var noting sync.Mutex
		for began := time.Now(); time.Since(began) < duration && stage.Sleep(looking, sampleGap); {
			wanted.Store(true)
			select {
			case commit := <-commits:
				lookers.Go(func() error {
					err := l.awaitVisible(looking, query.URL(), commit)
					delay := time.Since(commit.At)
					noting.Lock()
					defer noting.Unlock()
					delays = append(delays, milliseconds(delay))
					return err
				})
			case <-time.After(10 * time.Second):
				return nil, errors.Join(errors.New("the traffic has stopped"), lookers.Wait(), traffic.stop())
			}
		}
		err = errors.Join(lookers.Wait(), ctx.Err())
		return delays, err
	}
	if _, err := sample(l.scaledTime(liveWarmUp)); err != nil {
		return nil, err
	}
	var medians result.Series
	tails, err := l.repeat("commit to visible, p99 ms", func(int) (float64, error) {
		delays, err := sample(l.scaledTime(latencyTime))
		if err != nil {
			return 0, err
		}
		medians = append(medians, delays.Median())
		return delays.Quantile(0.99), nil
	})
	if err == nil {
		err = traffic.finish(ctx)
	}
	name := fmt.Sprintf("Commit to visible through the API at %d rows/s", pace)
	return []result.Figure{{Name: name + ", p99", Unit: "ms", Ours: tails, AtMost: 400}, {Name: name + ", p50", Unit: "ms", Ours: medians}}, err
}

// awaitVisible asks again and again, so the caches hold the answer from before the message.
func (l *lab) awaitVisible(ctx context.Context, url string, commit sim.Commit) error {
	request := probe{Type: commit.Conversation.Type, Target: commit.Conversation.Target, Mid: commit.Mid}.pageAt()
	request.Limit = 1
	look := l.pageCall(url, commit.Sender, request)
	return until(ctx, "a message to show", lookGap, 30*time.Second, func() (bool, error) {
		page, err := look.page(ctx)
		return slices.Contains(page.mids, commit.Mid), err
	})
}

// measureGrowth gives both archives the same live ingest, so that only their size differs.
func (l *lab) measureGrowth(ctx context.Context) ([]result.Figure, error) {
	var times [2]result.Series
	for i, open := range []func(context.Context) (loaded, error){l.referenceArchive, l.grownArchive} {
		release := l.scope()
		a, err := open(ctx)
		if err != nil {
			return nil, err
		}
		query, err := l.startUncachedQuery(ctx, a)
		if err != nil {
			return nil, err
		}
		traffic, err := l.startLive(ctx, a.URL(), l.scaled(backgroundRate, 100), nil)
		if err != nil {
			return nil, err
		}
		// Many requests make each repeat outlast the rhythm of inserts and merges.
		medians, err := l.timePages(ctx, a.Probes, 2*requestsARepeat, probe.pageAt, query.URL())
		if err := errors.Join(err, traffic.stop()); err != nil {
			return nil, err
		}
		times[i] = medians[0]
		release()
	}
	return []result.Figure{{
		Name: "Uncached page on 10× the history, during live ingest", Unit: "ms", Ours: times[1],
		Against: "the same page at 1×", Theirs: times[0], AtMost: 1.5,
	}}, nil
}
