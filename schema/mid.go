package schema

import (
	"math"
	"time"
)

// A mid is milliseconds since 2018-01-01 in Beijing, then 6 bits of node and 15
// bits of counter.
const (
	midEpochMillis = 1514736000000
	midTimeShift   = 21
)

// FirstMid returns the lowest mid of t's millisecond. Times that no mid can
// hold give 0 or the largest int64, so any date works as a bound.
func FirstMid(t time.Time) int64 {
	millis := t.UnixMilli() - midEpochMillis
	if millis > math.MaxInt64>>midTimeShift {
		return math.MaxInt64
	}
	return max(millis, 0) << midTimeShift
}

// MidTime returns when a message was sent, in UTC. The rows' own timestamps
// are in zones that the database does not record.
func MidTime(mid int64) time.Time {
	return time.UnixMilli(mid>>midTimeShift + midEpochMillis).UTC()
}

// MidRange holds the mids from From up to, but not including, To.
type MidRange struct{ From, To int64 }

// AllMids also covers mids that Wildfire never writes, so that no row is
// passed over in silence.
var AllMids = MidRange{From: math.MinInt64, To: math.MaxInt64}

// Contains reports whether mid lies in the range.
func (r MidRange) Contains(mid int64) bool { return r.From <= mid && mid < r.To }

// OnlyMid returns the range that holds one mid.
func OnlyMid(mid int64) MidRange { return MidRange{From: mid, To: mid + 1} }

// Empty reports whether the range holds no mid.
func (r MidRange) Empty() bool { return r.From >= r.To }

// Join returns the least range that covers both.
func (r MidRange) Join(other MidRange) MidRange {
	return MidRange{From: min(r.From, other.From), To: max(r.To, other.To)}
}

// Overlap returns the mids that lie in both.
func (r MidRange) Overlap(other MidRange) MidRange {
	return MidRange{From: max(r.From, other.From), To: min(r.To, other.To)}
}

// MidsBetween returns the mids from one time up to another. A zero time is no bound.
func MidsBetween(from, to time.Time) MidRange {
	mids := AllMids
	if !from.IsZero() {
		mids.From = FirstMid(from)
	}
	if !to.IsZero() {
		mids.To = FirstMid(to)
	}
	return mids
}
