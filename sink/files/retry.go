package files

import (
	"maps"
	"slices"
	"sync"
	"time"

	"wfarchive/internal/media"
	"wfarchive/internal/media/fetch"
)

const (
	// After this many outages in a row, a prefix is asked for one file in each probeInterval.
	outagesInARow = 8
	probeInterval = 2 * time.Second
	lastingOutage = time.Minute
	// A file that fails this often, which takes two days, may be at fault itself. It is then tried daily.
	usualTries = 60
)

// secondChances space the tries of a file that is gone or refused, in case the store was set up wrongly for a while.
var secondChances = []time.Duration{time.Minute, time.Hour, 24 * time.Hour}

// after says when a file that failed is tried again. No outage is ever given up on.
func after(record media.Record, failure *fetch.Error) media.Record {
	var wait time.Duration
	switch {
	case failure.Kind == fetch.Outage && record.Tries >= usualTries:
		record = record.Become(media.Refused, failure.Reason)
		record.Tries, wait = usualTries, 24*time.Hour
	case failure.Kind == fetch.Outage:
		record = record.Become(media.Waiting, failure.Reason)
		wait = min(time.Second<<min(record.Tries-1, 12), time.Hour)
	default:
		state := media.Refused
		if failure.Kind == fetch.Gone {
			state = media.Gone
		}
		record = record.Become(state, failure.Reason)
		if int(record.Tries) > len(secondChances) {
			return record
		}
		wait = secondChances[record.Tries-1]
	}
	record.Due = time.Now().Add(wait).Unix()
	return record
}

// outage is a run of failures under one prefix.
type outage struct {
	failures       int
	since, probeAt time.Time
	reason         string
}

// outages spares a media store that is down, and the table, a try of every file in the backlog.
type outages struct {
	mu sync.Mutex
	of map[string]*outage
}

func newOutages() *outages { return &outages{of: map[string]*outage{}} }

func (o *outages) mayTry(prefix string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	run := o.of[prefix]
	if run == nil || run.failures < outagesInARow {
		return true
	}
	if time.Now().Before(run.probeAt) {
		return false
	}
	run.probeAt = time.Now().Add(probeInterval)
	return true
}

// note takes nil for a download that worked. Any answer about a file ends an outage.
func (o *outages) note(prefix string, failure *fetch.Error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if failure == nil || failure.Kind != fetch.Outage {
		delete(o.of, prefix)
		return
	}
	if o.of[prefix] == nil {
		o.of[prefix] = &outage{since: time.Now()}
	}
	o.of[prefix].failures++
	o.of[prefix].reason = failure.Reason
}

// lasting describes an outage that an operator should hear of, if there is one.
func (o *outages) lasting() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, prefix := range slices.Sorted(maps.Keys(o.of)) {
		if run := o.of[prefix]; run.failures >= outagesInARow && time.Since(run.since) > lastingOutage {
			return prefix + ": " + run.reason
		}
	}
	return ""
}
