package deletes

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"wfarchive/internal/archive"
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
)

// suspect finds purges among deliberate deletes. Those near a known purge need no other company.
func suspect(deliberate, known []archive.Deletes) (suspected []archive.Deletes) {
	open := slices.SortedFunc(slices.Values(deliberate), byTime)
	company := newIndex(slices.Concat(deliberate, known))
	signs := slices.Concat(known, slices.DeleteFunc(slices.Clone(deliberate), func(d archive.Deletes) bool { return !company.several(d) }))
	slices.SortStableFunc(signs, func(a, b archive.Deletes) int { return cmp.Compare(a.MinAge, b.MinAge) })
	taken := make([]bool, len(open))
	for _, sign := range signs {
		if purge, found := gather(open, taken, sign); found {
			suspected = append(suspected, purge)
		}
	}
	return joinByTime(suspected)
}

func byTime(a, b archive.Deletes) int { return cmp.Compare(a.FirstAt, b.FirstAt) }

// gather takes the deletes, no younger than a sign, that join it with no long pause.
// Each of open lies within one minute.
func gather(open []archive.Deletes, taken []bool, sign archive.Deletes) (purge archive.Deletes, found bool) {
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

// index finds deletes by their time.
type index struct {
	// brief lasted at most a minute, and are in order of time.
	brief, long []archive.Deletes
}

func newIndex(all []archive.Deletes) (x index) {
	for _, d := range slices.SortedFunc(slices.Values(all), byTime) {
		if d.LastAt-d.FirstAt <= together.Milliseconds() {
			x.brief = append(x.brief, d)
		} else {
			x.long = append(x.long, d)
		}
	}
	return x
}

// several reports whether several owners or bodies lost rows along with d, at its age or a little older.
func (x index) several(d archive.Deletes) bool {
	from, until := d.FirstAt-together.Milliseconds(), d.LastAt+together.Milliseconds()
	start := sort.Search(len(x.brief), func(i int) bool { return x.brief[i].FirstAt >= from-together.Milliseconds() })
	end := sort.Search(len(x.brief), func(i int) bool { return x.brief[i].FirstAt > until })
	subjects := map[uint16]bool{}
	for _, near := range [][]archive.Deletes{x.brief[start:end], x.long} {
		for _, other := range near {
			if other.LastAt < from || other.FirstAt > until || other.MinAge < d.MinAge || float64(other.MinAge) > alikeAges*float64(d.MinAge) {
				continue
			}
			for _, subject := range other.Subjects {
				subjects[subject] = true
			}
		}
	}
	return subjects[0] || len(subjects) >= archive.SeveralSubjects
}

// joinByTime makes one purge of those with no long pause between them.
func joinByTime(purges []archive.Deletes) (joined []archive.Deletes) {
	for _, next := range slices.SortedFunc(slices.Values(purges), byTime) {
		if last := len(joined) - 1; last >= 0 && next.FirstAt-joined[last].LastAt <= schema.MaxPurgePause.Milliseconds() {
			joined[last] = join(joined[last], next)
		} else {
			joined = append(joined, next)
		}
	}
	return joined
}

func join(a, b archive.Deletes) archive.Deletes {
	return archive.Deletes{
		FirstAt: min(a.FirstAt, b.FirstAt), LastAt: max(a.LastAt, b.LastAt),
		OldestMid: min(a.OldestMid, b.OldestMid), NewestMid: max(a.NewestMid, b.NewestMid),
		Rows: a.Rows + b.Rows, MinAge: min(a.MinAge, b.MinAge),
	}
}
