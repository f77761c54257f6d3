// Package files holds the active sink's jobs that copy the files which messages
// name, and remove them with their messages. None of them delays a message.
package files

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"wfarchive/internal/arrival"
	"wfarchive/internal/media"
	"wfarchive/internal/media/fetch"
	"wfarchive/internal/stage"
	"wfarchive/schema"
)

const (
	// A job with nothing to do asks no server, so it may look often.
	lookInterval  = 100 * time.Millisecond
	countInterval = time.Second
	restFactor    = 10
	// Counting reads the whole table, and a busy archive always has new files.
	countRest = 30
)

// keeper is what the jobs share for one term of the sink.
type keeper struct {
	*media.Library
	fetcher *fetch.Fetcher
	lanes   []*lane
	outages *outages

	// finding is held from reading bodies to recording their files. A removal
	// waits for it once, and then knows of every file of the messages that went.
	finding sync.Mutex
	// copying is shared from reading a page of records to saving it. A removal takes
	// it whole, so it never deletes a file that is about to be recorded for another message.
	copying sync.RWMutex
	// preparing lets one job at a time label a new store, and clear what a crash left in it.
	preparing    sync.Mutex
	spoolCleared bool

	follower    arrival.Follower
	requeued    bool
	historyLeft atomic.Value
	// changed means that the counts are out of date.
	changed atomic.Bool
}

// Jobs returns the jobs for one term. Files are removed even where none is fetched any longer.
func Jobs(library *media.Library, limits fetch.Limits) []stage.Job {
	k := &keeper{Library: library, fetcher: fetch.New(library.From, limits), outages: newOutages()}
	k.historyLeft.Store(0.0)
	k.changed.Store(true)
	jobs := []stage.Job{
		{Name: "remove_files", Every: time.Second, Harm: "the files of removed messages are hidden, but not yet deleted", Run: (&remover{keeper: k}).step},
		{Name: "count_files", Every: countInterval, Rest: countRest, Harm: "the counts of files are out of date", Run: k.count},
	}
	if len(k.From) == 0 {
		return jobs
	}
	k.historyLeft.Store(1.0)
	k.follower = arrival.Follower{Archive: k.Archive, Key: "find_files", Read: k.find}
	// New files have a lane of their own, so that they do not wait behind years of history.
	recent := schema.FirstMid(time.Now().Add(-time.Hour))
	old, fresh := newLane(k, schema.MidRange{From: math.MinInt64, To: recent}), newLane(k, schema.MidRange{From: recent, To: math.MaxInt64})
	k.lanes = []*lane{old, fresh}
	return append(jobs,
		stage.Job{Name: "find_files", Every: arrival.Interval, Harm: "the files of new messages are not copied", Run: k.follow},
		stage.Job{Name: "copy_new_files", Every: lookInterval, Harm: "new files are not copied", Run: fresh.step},
		stage.Job{Name: "copy_old_files", Every: lookInterval, Harm: "older files are not copied", Run: old.step})
}

func (k *keeper) follow(ctx context.Context) error {
	if err := k.follower.Step(ctx, ""); err != nil {
		return err
	}
	if left := k.follower.HistoryLeft(); k.historyLeft.Swap(left) != left {
		k.changed.Store(true)
	}
	if k.requeued {
		return nil
	}
	// A new term may have other prefixes, or follow a repair of the media store.
	_, err := media.Requeue(ctx, k.Archive, "state IN ('outside', 'refused') OR state = 'waiting' AND tries > 0", func(record media.Record) (bool, error) {
		return k.fetcher.Of(record.URL) != "", nil
	})
	k.requeued = err == nil
	k.wakeAll()
	return err
}

func (k *keeper) find(ctx context.Context, condition string) error {
	k.finding.Lock()
	defer k.finding.Unlock()
	return media.EachNamed(ctx, k.Archive, condition, func(named []media.Record) error { return k.add(ctx, named) })
}

// add records files that were found. One that has been tried keeps its record, which is of a higher version.
func (k *keeper) add(ctx context.Context, named []media.Record) error {
	for i := range named {
		if k.From.Of(named[i].URL) == "" {
			named[i].State, named[i].Due = media.Outside, 0
		}
	}
	// An insert that fails may have been stored all the same.
	err := media.Save(ctx, k.Archive, named)
	for _, record := range named {
		k.changed.Store(true)
		for _, lane := range k.lanes {
			lane.wake(record.Mid)
		}
	}
	return err
}

func (k *keeper) wakeAll() {
	k.changed.Store(true)
	for _, lane := range k.lanes {
		lane.wake(lane.mids.From)
	}
}

func (k *keeper) count(ctx context.Context) error {
	if !k.changed.Swap(false) {
		return nil
	}
	err := media.Count(ctx, k.Archive, media.Summary{From: k.From.Strings(), HistoryLeft: k.historyLeft.Load().(float64), Outage: k.outages.lasting()})
	if err != nil {
		k.changed.Store(true)
	}
	return err
}
