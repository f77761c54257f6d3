package auditor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"wfarchive/internal/localtime"
	"wfarchive/schema"
)

// Counting asks how many messages a query selects.
type Counting struct {
	Query
	// TimeZone is a name such as Asia/Shanghai, and says when days begin. The default is UTC.
	TimeZone string `json:"timeZone,omitempty"`
	// Cursor is the Next of the part before.
	Cursor *Mid `json:"cursor,omitempty"`
}

// Counts covers the newest messages that are not yet counted. A day may go on in the next part.
type Counts struct {
	Total int `json:"total"`
	// Days are those that have a message, oldest first.
	Days []Day `json:"days"`
	// Next is left out once all are counted.
	Next *Mid `json:"next,omitempty"`
}

// Day is a date, as 2026-01-31, with its messages.
type Day struct {
	Date     string `json:"date"`
	Messages int    `json:"messages"`
}

// Count judges each candidate as Search does, so it counts just what pages and exports hold.
// That takes a read of each, so it goes in parts.
func (r *Reader) Count(ctx context.Context, counting Counting) (Counts, error) {
	zone, err := localtime.Zone(counting.TimeZone)
	if err != nil {
		return Counts{}, err
	}
	s, err := r.Select(ctx, counting.Query)
	if err != nil {
		return Counts{}, err
	}
	s.counting = true
	left := schema.MidScan{MidRange: s.mids, Descending: true}
	if counting.Cursor != nil {
		left = left.Past(int64(*counting.Cursor))
	}
	size := cmp.Or(r.CountedKeys, maxKeys)
	keys, err := s.nearest(ctx, left, size)
	if err != nil {
		return Counts{}, err
	}
	var next *Mid
	if len(keys) == size {
		next = new(Mid(keys[size-1].Mid))
	}
	// In the table's own order, each granule is read once.
	slices.SortFunc(keys, Key.Compare)
	counted, days := map[int64]bool{}, map[string]int{}
	err = s.load(ctx, keys, func(_ []Key, selected map[int64]*Message) error {
		for mid := range selected {
			if !counted[mid] {
				counted[mid] = true
				days[schema.MidTime(mid).In(zone).Format(time.DateOnly)]++
			}
		}
		return nil
	})
	if err != nil {
		return Counts{}, fmt.Errorf("count the messages: %w", err)
	}
	counts := countsOf(days)
	counts.Next = next
	return counts, nil
}

// CountAll adds up all the parts, and tells progress the total after each.
func (r *Reader) CountAll(ctx context.Context, counting Counting, progress func(soFar int)) (Counts, error) {
	days := map[string]int{}
	for {
		part, err := r.Count(ctx, counting)
		if err != nil {
			return Counts{}, err
		}
		for _, day := range part.Days {
			days[day.Date] += day.Messages
		}
		all := countsOf(days)
		if part.Next == nil {
			return all, nil
		}
		progress(all.Total)
		counting.Cursor = part.Next
	}
}

func countsOf(days map[string]int) Counts {
	counts := Counts{Days: []Day{}}
	for _, date := range slices.Sorted(maps.Keys(days)) {
		counts.Days = append(counts.Days, Day{date, days[date]})
		counts.Total += days[date]
	}
	return counts
}
