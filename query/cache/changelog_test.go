package cache

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/schema"
)

func span(conv uint64, from, to int64) archive.Span {
	return archive.Span{Conv: conv, Mids: schema.MidRange{From: from, To: to}}
}

func TestIntactNeverHoldsALaterChange(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	randomSpan := func(width int64) archive.Span {
		from := random.Int64N(1000)
		return span(random.Uint64N(3), from, from+1+random.Int64N(width))
	}
	view, vouched := &View{log: newChangeLog(0)}, 0
	var changes []archive.Span
	for at := range int64(300) {
		changes, view.Stamp = append(changes, randomSpan(10)), at
		view.log.record(changes[at:], at)
		if at%100 == 99 {
			view.log.forgetThrough(at - 30)
		}
		for range 20 {
			read, stamp := randomSpan(300), random.Int64N(at+1)
			intact := view.Intact(read, stamp, random.IntN(2) == 0)
			if intact.From == intact.To {
				continue
			}
			vouched++
			for _, change := range changes[stamp+1:] {
				require.False(t, change.Conv == read.Conv && change.Mids.From < intact.To && intact.From < change.Mids.To)
			}
		}
	}
	require.Greater(t, vouched, 1000)
}

func TestNewMessagesSpareOldOnes(t *testing.T) {
	view := &View{log: newChangeLog(0)}
	view.log.record([]archive.Span{span(7, 10, 11)}, 1)
	for n := range int64(100) {
		view.log.record([]archive.Span{span(7, 5000+n, 5001+n)}, 2+n)
	}
	require.True(t, view.Unchanged(0, span(7, 11, 5000)))
	require.False(t, view.Unchanged(0, span(7, 10, 11)))
}

func TestFullLogForgetsTheOldest(t *testing.T) {
	view := &View{log: newChangeLog(0)}
	for n := range int64(maxConversations + 1) {
		view.Stamp = n + 1
		view.log.record([]archive.Span{span(uint64(n), 0, 1)}, view.Stamp)
	}
	require.Less(t, len(view.log.touched), maxConversations)
	require.False(t, view.Unchanged(0, span(0, 0, 1)))
	require.True(t, view.Unchanged(view.Stamp, span(0, 0, 1)))
}
