package deletes

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema"
	"wfarchive/schema/rules"
	"wfarchive/schema/wildfire"
)

// story writes the events of an imagined source into a real archive.
type story struct {
	t       *testing.T
	store   *archive.Archive
	version uint64
	now     time.Time
}

func newStory(t *testing.T) *story {
	store, err := migrate.Open(t.Context(), testenv.ClickHouse(t))
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return &story{t: t, store: store, version: 1 << 60, now: time.Now().Truncate(time.Second)}
}

func (s *story) next() uint64 {
	s.version += 16
	return s.version
}

func (s *story) row(user, group string, age time.Duration) *schema.Delivery {
	version := s.next()
	return &schema.Delivery{
		Mid: schema.FirstMid(s.now.Add(-age)) + int64(version%(1<<20)), Version: version, User: user, ConvType: wildfire.Group, ConvTarget: group, ShownTarget: group,
	}
}

// delete turns the rows into their deletes, and returns the transaction.
func (s *story) delete(rows ...*schema.Delivery) *schema.Batch {
	s.now = s.now.Add(time.Millisecond)
	summary := &schema.DeleteSummary{Table: tableOf(rows[0].User), At: s.now.UnixMilli()}
	for _, row := range rows {
		row.Version, row.DeletedAt = s.next(), summary.At
		summary.Add(row.Version, row.Mid, row.Conversation(), row.Owner())
	}
	return &schema.Batch{Deliveries: rows, Summaries: []*schema.DeleteSummary{summary}}
}

// atOnce gives the next transaction the time of the last, as MariaDB's whole seconds do.
func (s *story) atOnce() *story {
	s.now = s.now.Add(-time.Millisecond)
	return s
}

func tableOf(user string) string { return wildfire.UserTable.Table(wildfire.TimelineShard(user)) }

func (s *story) write(batch *schema.Batch) { require.NoError(s.t, s.store.Write(s.t.Context(), batch)) }

func (s *story) shown(rows ...*schema.Delivery) (shown []bool) {
	require.NoError(s.t, FindClears(s.t.Context(), s.store, []archive.Progress{{ReadThrough: s.now.Add(time.Second).UnixMilli()}}))
	inForce, err := s.store.Rules(s.t.Context())
	require.NoError(s.t, err)
	for _, row := range rows {
		shown = append(shown, inForce.Grant([]*schema.Delivery{row}, row.Conversation().Hash()) != rules.GrantsNothing)
	}
	return shown
}

func TestClearsAreTheSameInAnyOrderOfArrival(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	var events []*schema.Batch
	var asked []*schema.Delivery
	var want []bool
	put := func(rows ...*schema.Delivery) []*schema.Delivery {
		for _, row := range rows {
			events = append(events, &schema.Batch{Deliveries: []*schema.Delivery{row.CloneVT()}})
		}
		return rows
	}
	remove := func(s *story, rows ...*schema.Delivery) {
		events = append(events, &schema.Batch{Summaries: s.delete(rows...).Summaries})
		put(rows...)
	}
	purged := func(row *schema.Delivery) *schema.Delivery {
		remove(s, put(row, s.row("other", "elsewhere", 300*day))...)
		return row
	}
	expect := func(shown bool, row *schema.Delivery) { asked, want = append(asked, row), append(want, shown) }
	young := func(user, group string) []*schema.Delivery {
		return put(s.row(user, group, 2*day), s.row(user, group, day))
	}
	inChat := func(user, home string, age time.Duration) *schema.Delivery {
		row := s.row(user, home, age)
		row.ConvType, row.ShownTarget = wildfire.Private, "zed"
		return row
	}

	for round := range 4 {
		user := func(name string) string { return fmt.Sprint(name, round) }
		// A clear, in the same moment as an evident purge.
		expect(false, purged(s.row(user("a"), "g", 300*day)))
		remove(s.atOnce(), young(user("a"), "g")...)

		// Two deletes of one message each, in one moment.
		expect(true, purged(s.row(user("b"), "g", 300*day)))
		two := young(user("b"), "g")
		remove(s, two[0])
		remove(s.atOnce(), two[1])

		// A clear after the table was emptied.
		expect(false, put(s.row(user("c"), "g", 300*day))[0])
		events = append(events, &schema.Batch{Summaries: []*schema.DeleteSummary{schema.UncountedDelete(tableOf(user("c")), s.next(), s.now)}})
		remove(s, young(user("c"), "g")...)

		// A delete that leaves an older row, which a purge takes later.
		left := put(s.row(user("d"), "g", 50*day))[0]
		remove(s, young(user("d"), "g")...)
		expect(true, purged(left))

		// The only chat that is left, with multicasts in it, is cleared and no more.
		pair := wildfire.PairTarget(user("e"), "zed")
		expect(false, purged(inChat(user("e"), "zed|zed", 300*day)))
		expect(true, purged(s.row(user("e"), "g", 300*day)))
		remove(s, put(inChat(user("e"), pair, 2*day), inChat(user("e"), "zed|zed", day))...)

		// A multicast that the clear missed stays.
		pair = wildfire.PairTarget(user("f"), "zed")
		expect(false, purged(inChat(user("f"), pair, 300*day)))
		expect(true, put(inChat(user("f"), "zed|zed", 5*day))[0])
		remove(s, put(inChat(user("f"), pair, 2*day), inChat(user("f"), pair, day))...)

		// A destroyed user.
		expect(false, purged(s.row(user("g"), "dormant", 300*day)))
		remove(s, append(young(user("g"), "one"), young(user("g"), "two")...)...)
	}
	random := rand.New(rand.NewPCG(1, 0))
	random.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
	for len(events) > 0 {
		batch, n := new(schema.Batch), min(len(events), 40)
		for _, event := range events[:n] {
			batch.Append(event)
		}
		s.write(batch)
		events = events[n:]
	}
	require.Equal(t, want, s.shown(asked...))
}

func TestAWideDeleteOfYoungRowsIsSuspected(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	rows := []*schema.Delivery{s.row("ann", "one", 100*day), s.row("bob", "two", time.Hour)}
	s.write(s.delete(rows...))
	require.Equal(t, []bool{false, false}, s.shown(rows...))
	purges, err := List(t.Context(), s.store)
	require.NoError(t, err)
	require.Len(t, InState(purges, Suspected), 1)
	require.NoError(t, s.store.Record(t.Context(), purges[0].Answer(schema.Decision_ACCEPT, time.Time{}, time.Time{}, time.Time{})))
	require.Equal(t, []bool{true, true}, s.shown(rows...))
}
