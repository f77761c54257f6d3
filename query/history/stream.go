package history

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"wfarchive/schema"
)

const (
	// Rows read beyond the page, so that a few recalls or deletes cost no second query.
	slack        = 16
	maxWindow    = 1024
	windowGrowth = 4
	// Most pages lie within nearby of their start.
	nearby = 30 * 24 * time.Hour
	// An archive this deep has so many parts that a first try which leaves most of them out pays.
	deepHistory = 2 * 365 * 24 * time.Hour
)

// stream reads one timeline in order, a window at a time.
type stream struct {
	*timeline
	// rows were read and not yet taken. rest follows them.
	rows                []Row
	rest                schema.MidScan
	wanted, size, reach int
	// near is the first weeks of the whole course.
	near schema.MidRange
	// begun is set after the first window.
	begun bool
	// sifted is the stretch that a filter was last applied to.
	sifted sifted
	// crowded is set once a scan has passed more bodies than it may. They may all be
	// other people's, so later scans pay for looking at the timeline too.
	crowded bool
	// early, if set, waits for bodies that the first rows are likely to need.
	early func() map[bodyKey]versions
	guess *guess
}

func newStream(t *timeline, whole schema.MidScan, wanted int, now time.Time, shared *guess) *stream {
	return &stream{timeline: t, rest: whole, wanted: wanted, size: wanted + slack, reach: firstReach, near: nearStart(whole, now), guess: shared}
}

// nearStart returns the part of a course that is nearby its start, or the present if that is earlier.
func nearStart(c schema.MidScan, now time.Time) schema.MidRange {
	start, near := schema.MidTime(min(c.First(), schema.FirstMid(now))), c.MidRange
	if c.Descending {
		near.From = max(near.From, schema.FirstMid(start.Add(-nearby)))
	} else {
		near.To = min(near.To, schema.FirstMid(start.Add(nearby)))
	}
	return near
}

// timelines returns where the user's messages in a scope are listed.
func (r *Reading) timelines(scope Scope) ([]*timeline, error) {
	if room, single := scope.single(); single && room.Type == schema.Chatroom && r.store.chatrooms {
		return []*timeline{{Scope: scope, chatroom: true}}, nil
	}
	own := &timeline{Scope: scope, owner: r.user}
	if !r.view.SuperGroups || scope.Type != nil && *scope.Type != schema.Group {
		return []*timeline{own}, nil
	}
	super := &timeline{Scope: scope, floors: r.floors}
	super.Type = new(int32(schema.Group))
	if scope.Target == "" {
		var err error
		if super.groups, err = r.store.im.Groups(r.ctx, r.user); len(super.groups) == 0 {
			return []*timeline{own}, err
		}
	}
	return []*timeline{own, super}, nil
}

// starved reports whether the stream must be read before its next row is known.
func (s *stream) starved() bool { return len(s.rows) == 0 && !s.rest.Empty() }

// fill reads the next window of each starved stream, side by side. Only a stream of
// super groups touches the reading's floors and basis, and a page has at most one.
func (r *Reading) fill(streams []*stream, filter Filter) error {
	starved := slices.DeleteFunc(slices.Clone(streams), func(s *stream) bool { return !s.starved() })
	var reads errgroup.Group
	for _, s := range starved[1:] {
		reads.Go(func() error { return r.advance(s, filter) })
	}
	return errors.Join(r.advance(starved[0], filter), reads.Wait())
}

func (r *Reading) advance(s *stream, filter Filter) error {
	read, err := r.nextWindow(s, filter)
	if err != nil {
		return err
	}
	s.rows, s.rest, s.size = slices.Clone(read.Rows), s.rest.After(read.Mids), grow(s.size, windowGrowth, maxWindow)
	if s.begun = true; s.rest.Descending {
		slices.Reverse(s.rows)
	}
	if s.super() {
		return r.confine(s)
	}
	return nil
}

func (r *Reading) nextWindow(s *stream, filter Filter) (window, error) {
	shown, single := s.single()
	whole := single && filter == Filter{} && s.narrowed == ""
	c := s.rest
	// A bound lets ClickHouse skip the parts of other times. Several super groups always need one: they are not
	// stored in the order of their mids, and may be huge. A reader who scrolls on is better served by a full read-ahead.
	deep := r.began.Sub(schema.MidTime(r.view.OldestMid)) > deepHistory
	opening := whole && deep && !s.begun && s.near.To > r.view.OldestMid
	bounded := s.near.Contains(c.First()) && (opening || s.super() && !single)
	if bounded {
		c.MidRange = c.Overlap(s.near)
	}
	read := func(size int, guessing bool) (next window, err error) {
		if guessing && !s.chatroom && (bounded || !deep) {
			s.guess.once.Do(func() { s.guess.bodies = r.guessBodies(timelineKey{s.owner, shown}.conv(), c, size) })
			s.early = s.guess.bodies
		}
		if filter != (Filter{}) {
			next, err = r.sift(s, c, filter)
		} else {
			next, err = r.readWindow(s.timeline, c, size, bounded)
		}
		if err != nil {
			return window{}, err
		}
		return r.passCleared(s.timeline, c, next)
	}
	if whole && r.cached {
		// The bodies of a group that others read are in the cache already.
		return r.cachedWindow(s.timeline, c, func(alone bool) (window, error) { return read(readAhead, alone) })
	}
	return read(s.size, whole)
}

// confine keeps a stream of super groups out of the history that the user may
// not read. The IM server is asked only about groups whose rows turn up.
func (r *Reading) confine(s *stream) error {
	for _, row := range s.rows {
		if _, err := r.floor(row.Shown.Target); err != nil {
			return err
		}
	}
	s.rows = slices.DeleteFunc(s.rows, func(row Row) bool { return row.Mid < r.floors[row.Shown.Target] })
	if s.Target != "" {
		s.rest.From = max(s.rest.From, r.floors[s.Target])
	}
	return nil
}

// take removes the next mid from the streams, and returns it once for each
// conversation that lists it. It returns nothing while a stream must be filled first.
func take(streams []*stream) []candidate {
	var next *Row
	for _, s := range streams {
		switch {
		case s.starved():
			return nil
		case len(s.rows) > 0 && (next == nil || s.rest.Compare(s.rows[0].Mid, next.Mid) < 0):
			next = &s.rows[0]
		}
	}
	if next == nil {
		return nil
	}
	var taken []candidate
	for _, s := range streams {
		n := runOf(s.rows, next.Mid)
		for _, row := range s.rows[:n] {
			i := slices.IndexFunc(taken, func(c candidate) bool { return c.shown == row.Shown })
			if i < 0 {
				i, taken = len(taken), append(taken, candidate{shown: row.Shown, mid: row.Mid})
			}
			if s.super() {
				taken[i].super = append(taken[i].super, row)
			} else {
				taken[i].own = append(taken[i].own, row)
			}
		}
		s.rows = s.rows[n:]
	}
	return taken
}
