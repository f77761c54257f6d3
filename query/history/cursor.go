package history

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"wfarchive/schema"
	"wfarchive/schema/wildfire"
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

// timelineCursor reads one timeline in order, a window at a time.
type timelineCursor struct {
	*timeline
	// rows were read and not yet taken. rest follows them.
	rows                []Row
	rest                schema.MidScan
	wanted, size, reach int
	// near is the first weeks of the whole scan.
	near schema.MidRange
	// begun is set after the first window.
	begun bool
	// prefiltered is the range that a filter was last applied to.
	prefiltered prefiltered
	// crowded is set once a scan has passed more bodies than it may. They may all be
	// other people's, so later scans pay for looking at the timeline too.
	crowded bool
	// early, if set, waits for bodies that the first rows are likely to need.
	early func() map[bodyKey]versions
	guess *guess
}

func newCursor(t *timeline, whole schema.MidScan, wanted int, now time.Time, shared *guess) *timelineCursor {
	return &timelineCursor{timeline: t, rest: whole, wanted: wanted, size: wanted + slack, reach: firstReach, near: nearStart(whole, now), guess: shared}
}

// nearStart returns the part of a scan that is nearby its start, or the present if that is earlier.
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
	if room, single := scope.single(); single && room.Type == wildfire.Chatroom && r.store.chatrooms {
		return []*timeline{{Scope: scope, chatroom: true}}, nil
	}
	own := &timeline{Scope: scope, owner: r.user}
	if !r.view.SuperGroups || scope.Type != nil && *scope.Type != wildfire.Group {
		return []*timeline{own}, nil
	}
	super := &timeline{Scope: scope, firstReadable: r.firstReadable}
	super.Type = new(int32(wildfire.Group))
	if scope.Target == "" {
		groups, err := r.store.im.Groups(r.ctx, r.user)
		if len(groups) == 0 {
			return []*timeline{own}, err
		}
		super.groups = groups
	}
	return []*timeline{own, super}, nil
}

// starved reports whether the cursor must be read before its next row is known.
func (s *timelineCursor) starved() bool { return len(s.rows) == 0 && !s.rest.Empty() }

// fill reads the next window of each starved cursor, side by side. Only a cursor of
// super groups touches the reading's firstReadable and basis, and a page has at most one.
func (r *Reading) fill(cursors []*timelineCursor, filter Filter) error {
	starved := slices.DeleteFunc(slices.Clone(cursors), func(s *timelineCursor) bool { return !s.starved() })
	var reads errgroup.Group
	for _, s := range starved[1:] {
		reads.Go(func() error { return r.advance(s, filter) })
	}
	return errors.Join(r.advance(starved[0], filter), reads.Wait())
}

func (r *Reading) advance(s *timelineCursor, filter Filter) error {
	read, err := r.nextWindow(s, filter)
	if err != nil {
		return err
	}
	s.rows = slices.Clone(read.Rows)
	s.rest = s.rest.After(read.Mids)
	s.size = grow(s.size, windowGrowth, maxWindow)
	s.begun = true
	if s.rest.Descending {
		slices.Reverse(s.rows)
	}
	if s.super() {
		return r.confine(s)
	}
	return nil
}

// windowPlan says how a cursor's next window is read.
type windowPlan struct {
	scan schema.MidScan
	// bounded means that scan was cut to the weeks near its start, so that ClickHouse skips the parts of other times.
	bounded bool
	// plain means that every row of one conversation is wanted, so the window can serve other pages.
	plain bool
	// guess says that the conversation's first bodies are worth reading beside the rows.
	guess bool
}

// planWindow reads nothing. The newest page of one chat, for example, is plain and guessed. In
// an archive of five years it is bounded too; should that month be empty, the next window is neither
// bounded nor guessed.
func (r *Reading) planWindow(s *timelineCursor, filter Filter) windowPlan {
	_, single := s.single()
	plan := windowPlan{scan: s.rest, plain: single && filter == Filter{} && s.narrowed == ""}
	deep := r.began.Sub(schema.MidTime(r.view.OldestMid)) > deepHistory
	// A reader who scrolls on is better served by a full read-ahead.
	opening := plan.plain && deep && !s.begun && s.near.To > r.view.OldestMid
	// These are not stored in the order of their mids, and may be huge.
	severalSuperGroups := s.super() && !single
	if s.near.Contains(s.rest.First()) && (opening || severalSuperGroups) {
		plan.bounded = true
		plan.scan.MidRange = s.rest.Overlap(s.near)
	}
	plan.guess = plan.plain && !s.chatroom && (plan.bounded || !deep)
	return plan
}

func (r *Reading) nextWindow(s *timelineCursor, filter Filter) (window, error) {
	plan := r.planWindow(s, filter)
	if !plan.plain || !r.cached {
		return r.readPlanned(s, filter, plan, s.size)
	}
	return r.cachedWindow(s.timeline, plan.scan, func(alone bool) (window, error) {
		// The bodies of a group that others read are in the cache already.
		plan.guess = plan.guess && alone
		return r.readPlanned(s, filter, plan, readAhead)
	})
}

func (r *Reading) readPlanned(s *timelineCursor, filter Filter, plan windowPlan, size int) (next window, err error) {
	if plan.guess {
		shown, _ := s.single()
		s.guess.once.Do(func() { s.guess.bodies = r.guessBodies(timelineKey{s.owner, shown}.conv(), plan.scan, size) })
		s.early = s.guess.bodies
	}
	if filter != (Filter{}) {
		next, err = r.prefilter(s, plan.scan, filter)
	} else {
		next, err = r.readWindow(s.timeline, plan.scan, size, plan.bounded)
	}
	if err != nil {
		return window{}, err
	}
	return r.passCleared(s.timeline, plan.scan, next)
}

// confine keeps a cursor of super groups out of the history that the user may
// not read. The IM server is asked only about groups whose rows turn up.
func (r *Reading) confine(s *timelineCursor) error {
	for _, row := range s.rows {
		if _, err := r.readableFrom(row.Shown.Target); err != nil {
			return err
		}
	}
	s.rows = slices.DeleteFunc(s.rows, func(row Row) bool { return row.Mid < r.firstReadable[row.Shown.Target] })
	if s.Target != "" {
		s.rest.From = max(s.rest.From, r.firstReadable[s.Target])
	}
	return nil
}

// take removes the next mid from the cursors, and returns it once for each
// conversation that lists it. It returns nothing while a cursor must be filled first.
func take(cursors []*timelineCursor) []candidate {
	var next *Row
	for _, s := range cursors {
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
	for _, s := range cursors {
		n := runOf(s.rows, next.Mid)
		for _, row := range s.rows[:n] {
			i := slices.IndexFunc(taken, func(c candidate) bool { return c.shown == row.Shown })
			if i < 0 {
				i = len(taken)
				taken = append(taken, candidate{shown: row.Shown, mid: row.Mid})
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
