package schema

import (
	"math"
	"time"

	"github.com/cespare/xxhash/v2"

	"wfarchive/schema/wildfire"
)

const (
	// MinPurgeAge is the age below which a message is never taken to be purged,
	// unless an operator has released it or set source_keeps.
	MinPurgeAge = 3 * 24 * time.Hour
	// MaxPurgePause is the longest pause within one purge.
	MaxPurgePause = 10 * time.Minute
)

// AgeAt returns how old a message was at a time in Unix milliseconds.
func AgeAt(mid, at int64) time.Duration { return time.UnixMilli(at).Sub(MidTime(mid)) }

// UncountedDelete stands for rows of any age that left a table and were not counted.
func UncountedDelete(table string, version uint64, at time.Time) *DeleteSummary {
	return &DeleteSummary{
		Table: table, FirstVersion: version, LastVersion: version, At: at.UnixMilli(),
		Oldest: new(Age), Newest: &Age{Mid: math.MaxInt64},
	}
}

// Add counts one more deleted row. person is its owner, or a body's sender.
func (s *DeleteSummary) Add(version uint64, mid int64, conversation Conversation, person string) {
	conv, who := conversation.Hash(), uint64(0)
	if person != "" {
		who = xxhash.Sum64String(person)
	}
	if s.Rows == 0 {
		s.FirstVersion, s.Conversation, s.Person = version, conv, who
		s.Oldest, s.Newest = &Age{Mid: mid}, &Age{Mid: mid}
	}
	s.Rows++
	s.FirstVersion, s.LastVersion = min(s.FirstVersion, version), max(s.LastVersion, version)
	s.Oldest.Mid, s.Newest.Mid = min(s.Oldest.Mid, mid), max(s.Newest.Mid, mid)
	if conv != s.Conversation {
		s.Conversation = 0
	}
	if who != s.Person {
		s.Person = 0
	}
}

// SeveralMessages reports whether the rows have more than one mid.
func (s *DeleteSummary) SeveralMessages() bool { return s.Oldest.GetMid() < s.Newest.GetMid() }

// Wide reports whether the transaction spans several messages, conversations and people, as none of Wildfire's own does.
func (s *DeleteSummary) Wide() bool {
	// Format 1 summed up MongoDB's bodies too, whose deletes name no person or conversation.
	unnamed := wildfire.KindOf(s.Table) == wildfire.BodyTable && s.Oldest.GetRow() == s.Oldest.GetMid()
	return s.Rows > 1 && s.SeveralMessages() && s.Conversation == 0 && s.Person == 0 && !unnamed
}

// Old reports whether all its rows were old enough to be purged.
func (s *DeleteSummary) Old() bool { return AgeAt(s.Newest.GetMid(), s.At) >= MinPurgeAge }

// Evident reports whether the transaction can only be a purge.
func (s *DeleteSummary) Evident() bool { return s.Wide() && s.Old() }

// Continue makes an evident purge cover the one that came just before it, so
// that a purge of many transactions takes one range of versions.
func (s *DeleteSummary) Continue(earlier *DeleteSummary) {
	s.FirstVersion, s.Began, s.Rows = earlier.FirstVersion, earlier.FirstAt(), earlier.Rows+s.Rows
	s.Oldest.Mid, s.Newest.Mid = min(s.Oldest.Mid, earlier.Oldest.Mid), max(s.Newest.Mid, earlier.Newest.Mid)
}

// FirstAt returns when the first of the summary's transactions was committed.
func (s *DeleteSummary) FirstAt() int64 {
	if s.Began != 0 {
		return s.Began
	}
	return s.At
}

// Owner names whose timeline the row is in.
func (d *Delivery) Owner() string {
	if d.SuperGroup {
		return d.ShownTarget
	}
	return d.User
}
