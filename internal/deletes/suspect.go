package deletes

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"wfarchive/schema"
)

// People delete now and then, at any age. A purge takes from several owners or
// bodies at once, at one age. So a purge is suspected where that happens, and
// it takes in the deletes around it that are at least as old:
//
//	02:00:01  Alice's rows, 180 days and older  ┐
//	02:00:01  Bob's rows, 181 days and older    ├ three at one age: suspected
//	02:00:02  a body, 180 days old              ┘
//	02:00:02  a body, 12 days old                 younger, so somebody's own delete
//	02:04:00  Carol's rows, 300 days and older    older, so part of the purge
//
// The test only raises a question. Nothing shows until an operator answers.

const (
	// Deletes are "at once" within this time, and "at one age" within this ratio.
	together  = time.Minute
	alikeAges = 1.25
	// Signs of a purge that differ in age by more than this ratio are asked about separately.
	unlikeAges = 2
)

// suspect finds purges among deliberate deletes. Those near a known purge need no other company.
func suspect(deliberate, known []sum) []sum {
	// Young rows come here only from a transaction that none of Wildfire's features makes.
	isYoung := func(d sum) bool { return d.MinAge < schema.MinPurgeAge }
	suspected := joinByTime(slices.DeleteFunc(slices.Clone(deliberate), func(d sum) bool { return !isYoung(d) }))

	open := slices.DeleteFunc(slices.SortedFunc(slices.Values(deliberate), byTime), isYoung)
	company := index(open)
	signs := slices.DeleteFunc(slices.Clone(open), func(d sum) bool { return !company.several(d) })
	for _, purge := range slices.DeleteFunc(slices.Clone(known), isYoung) {
		purge.MinAge = time.Duration(float64(purge.MinAge) / alikeAges)
		signs = append(signs, purge)
	}
	taken := make([]bool, len(open))
	for _, sign := range joinSigns(signs) {
		if purge, found := gather(open, taken, sign); found {
			suspected = append(suspected, purge)
		}
	}
	return suspected
}

// joinSigns makes one sign of those that are near in time and in age. The oldest
// come first, so that a false alarm among young messages takes in no real purge.
func joinSigns(signs []sum) (joined []sum) {
	for _, near := range splitByTime(signs) {
		slices.SortFunc(near, func(a, b sum) int { return cmp.Compare(b.MinAge, a.MinAge) })
		start := 0
		for i := range near {
			if i+1 == len(near) || near[i].MinAge > unlikeAges*near[i+1].MinAge {
				joined = append(joined, joinByTime(near[start:i+1])...)
				start = i + 1
			}
		}
	}
	return joined
}

func byTime(a, b sum) int { return cmp.Compare(a.FirstAt, b.FirstAt) }

// gather takes the deletes, no younger than a sign, that join it with no long pause.
// Each of open lies within one minute.
func gather(open []sum, taken []bool, sign sum) (purge sum, found bool) {
	from, until, pause := sign.FirstAt, sign.LastAt, schema.MaxPurgePause.Milliseconds()
	take := func(i int) {
		if taken[i] || open[i].MinAge < sign.MinAge {
			return
		}
		if found {
			purge = join(purge, open[i])
		} else {
			purge = open[i]
		}
		taken[i], found = true, true
		from, until = min(from, open[i].FirstAt), max(until, open[i].LastAt)
	}
	start := sort.Search(len(open), func(i int) bool { return open[i].FirstAt >= sign.FirstAt })
	for i := start; i < len(open) && open[i].FirstAt <= until+pause; i++ {
		take(i)
	}
	for i := start - 1; i >= 0 && open[i].FirstAt >= from-pause-together.Milliseconds(); i-- {
		take(i)
	}
	return purge, found
}

// index holds deletes that each lie within one minute, in order of time.
type index []sum

// several reports whether several owners or bodies lost rows along with d, at its age or a little older.
func (x index) several(d sum) bool {
	from, until := d.FirstAt-together.Milliseconds(), d.LastAt+together.Milliseconds()
	start := sort.Search(len(x), func(i int) bool { return x[i].FirstAt >= from-together.Milliseconds() })
	subjects := map[uint16]bool{}
	for _, other := range x[start:] {
		if other.FirstAt > until {
			break
		}
		if other.LastAt < from || other.MinAge < d.MinAge || float64(other.MinAge) > alikeAges*float64(d.MinAge) {
			continue
		}
		for _, subject := range other.Subjects {
			subjects[subject] = true
		}
	}
	return subjects[0] || len(subjects) >= severalSubjects
}

// splitByTime groups deletes that have no long pause between them.
func splitByTime(all []sum) (groups [][]sum) {
	var end int64
	for _, next := range slices.SortedFunc(slices.Values(all), byTime) {
		if len(groups) == 0 || next.FirstAt-end > schema.MaxPurgePause.Milliseconds() {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], next)
		end = max(end, next.LastAt)
	}
	return groups
}

// joinByTime makes one purge of each such group.
func joinByTime(all []sum) (joined []sum) {
	for _, group := range splitByTime(all) {
		whole := group[0]
		for _, next := range group[1:] {
			whole = join(whole, next)
		}
		joined = append(joined, whole)
	}
	return joined
}

func join(a, b sum) sum {
	return sum{
		FirstAt: min(a.FirstAt, b.FirstAt), LastAt: max(a.LastAt, b.LastAt),
		OldestMid: min(a.OldestMid, b.OldestMid), NewestMid: max(a.NewestMid, b.NewestMid),
		Rows: a.Rows + b.Rows, MinAge: min(a.MinAge, b.MinAge),
	}
}
