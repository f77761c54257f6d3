package ledger_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/archive/pending"
	"wfarchive/internal/archive/removal"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/verify"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

var ledgers = flag.Uint64("ledgers", 2, "how many ledgers of 150 random stories to play on ClickHouse")

func openArchive(t testing.TB, url string) *archive.Archive {
	t.Helper()
	store, err := migrate.Open(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func removalsOf(t *testing.T, store *archive.Archive) rules.Removals {
	t.Helper()
	policy, err := store.Policy(t.Context())
	require.NoError(t, err)
	return policy.At(time.Now())
}

func sweep(t *testing.T, store *archive.Archive, complete bool) {
	t.Helper()
	_, err := removal.Run(t.Context(), store, removal.Pass{
		Removals: removalsOf(t, store), Complete: func(context.Context) (bool, error) { return complete, nil },
	})
	require.NoError(t, err)
}

func count(t *testing.T, store *archive.Archive, from string) (n uint64) {
	t.Helper()
	require.NoError(t, store.QueryRow(t.Context(), "SELECT count() FROM "+from).Scan(&n))
	return n
}

// events gives each message in one of the forms that the sources do.
func (s story) events(random *rand.Rand) (events []*schema.Batch) {
	for _, e := range s.entries {
		events = append(events, &schema.Batch{Entries: []*schema.Entry{e}})
	}
	for _, m := range s.messages {
		bodies, form := []*schema.Body{m.body(1, "first")}, random.IntN(6)
		switch form {
		case 0:
			bodies = append(bodies, m.body(9, "edited"), &schema.Body{Mid: m.mid, Version: 8, DeletedAt: 1})
		case 1:
			bodies[0].ConvType, bodies[0].ConvLine, bodies[0].ConvTarget = 0, 0, ""
		}
		for _, body := range bodies {
			events = append(events, &schema.Batch{Bodies: []*schema.Body{body}})
		}
		for _, user := range m.readers {
			row := m.row(user)
			if form == 2 && user != "" && row.Seen() == m.home {
				row = &schema.Delivery{Mid: m.mid, Version: row.Version, User: user}
			}
			events = append(events, &schema.Batch{Deliveries: []*schema.Delivery{row}})
		}
	}
	return events
}

func write(t *testing.T, store *archive.Archive, events []*schema.Batch) {
	t.Helper()
	batch := new(schema.Batch)
	for _, event := range events {
		batch.Append(event.CloneVT())
	}
	require.NoError(t, store.Write(t.Context(), batch))
}

// stored lists the bodies and timeline rows in the tables.
func stored(t *testing.T, store *archive.Archive) (keys []string) {
	t.Helper()
	require.NoError(t, verify.Read(store).Bodies(t.Context(), schema.AllMids, func(body verify.BodyFingerprint) error {
		keys = append(keys, bodyKey(body.Mid))
		return nil
	}))
	visit := func(row verify.TimelineFingerprint) error {
		keys = append(keys, rowKey(row.Mid, row.User))
		return nil
	}
	require.NoError(t, verify.Read(store).TimelineRows(t.Context(), schema.AllMids, visit))
	require.NoError(t, verify.Read(store).PendingRows(t.Context(), schema.AllMids, visit))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// requireSame names only the differences, as the lists are long.
func requireSame(t *testing.T, want, got []string, when string) {
	t.Helper()
	lacking := func(all, some []string) []string {
		return slices.DeleteFunc(slices.Clone(all), func(key string) bool {
			_, found := slices.BinarySearch(some, key)
			return found
		})
	}
	require.Empty(t, lacking(want, got), "lost %s", when)
	require.Empty(t, lacking(got, want), "left %s", when)
}

// ledgerOfStories plays stories side by side. The first also decides the general period of all.
func ledgerOfStories(random *rand.Rand, count int) (all story) {
	now := time.Now()
	for number := range count {
		s := newStory(random, stage{number: number, now: now, general: number == 0}, 12, storyMoments)
		all.messages, all.decisions = append(all.messages, s.messages...), append(all.decisions, s.decisions...)
		all.entries = append(all.entries, s.entries...)
	}
	all.decisions = rules.InOrder(all.decisions)
	return all
}

// staying is what the Go rule leaves of some stored things.
func (s story) staying(removals rules.Removals, stored []string, noted map[int64]rules.MessageFacts) (keys []string) {
	has := func(key string) bool {
		_, found := slices.BinarySearch(stored, key)
		return found
	}
	for _, m := range s.messages {
		t := m.trace()
		t.Rows = slices.DeleteFunc(t.Rows, func(row *schema.Delivery) bool { return !has(rowKey(m.mid, row.User)) })
		t.ErasedAt, t.SparedAt = noted[m.mid].ErasedAt, noted[m.mid].SparedAt
		if !has(bodyKey(m.mid)) {
			t.Sender = ""
		} else if !removals.Message(t) {
			keys = append(keys, bodyKey(m.mid))
		}
		for _, row := range t.Rows {
			if !removals.Row(row, t) {
				keys = append(keys, rowKey(m.mid, row.User))
			}
		}
		noted[m.mid] = removals.WithSparing(removals.WithErasure(t))
	}
	slices.Sort(keys)
	return keys
}

func tallyOf(t *testing.T, store *archive.Archive) removal.Tally {
	return removal.Tally{
		Messages:     int64(count(t, store, "(SELECT DISTINCT mid FROM bodies WHERE deleted_at = 0)")),
		TimelineRows: int64(count(t, store, "timelines FINAL") + count(t, store, "unplaced FINAL WHERE NOT settled")),
	}
}

func requireSweepTakesWhatIsCounted(t *testing.T, store *archive.Archive) {
	t.Helper()
	require.NoError(t, pending.Resolve(t.Context(), store, time.Hour))
	require.NoError(t, pending.FileBodies(t.Context(), store, 0))
	due, err := removal.Count(t.Context(), store, removalsOf(t, store))
	require.NoError(t, err)
	before := tallyOf(t, store)
	sweep(t, store, true)
	after := tallyOf(t, store)
	require.Equal(t, removal.Tally{Messages: before.Messages - after.Messages, TimelineRows: before.TimelineRows - after.TimelineRows}, due)
}

func TestTheTablesFollowTheRuleThroughHundredsOfStories(t *testing.T) {
	for seed := range *ledgers {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			play(t, seed, 150, testenv.ClickHouse(t), testenv.ClickHouse(t))
		})
	}
}

func TestSweepsSeeEveryShard(t *testing.T) {
	t.Parallel()
	url := testenv.PrivateCluster(t)[0].URL()
	play(t, 5, 60, url+"_live?cluster=pair", url+"_rebuilt?cluster=pair")
}

// play tells stories to an archive that has every event first, and to one that has every decision first.
func play(t *testing.T, seed uint64, stories int, liveURL, rebuiltURL string) {
	random := rand.New(rand.NewPCG(seed, 1))
	s := ledgerOfStories(random, stories)
	events := s.events(random)

	live, noted := openArchive(t, liveURL), map[int64]rules.MessageFacts{}
	write(t, live, events)
	want := stored(t, live)
	for some := range slices.Chunk(s.decisions, len(s.decisions)/3+1) {
		require.NoError(t, live.Record(t.Context(), some...))
		requireSweepTakesWhatIsCounted(t, live)
		want = s.staying(removalsOf(t, live), want, noted)
		requireSame(t, want, stored(t, live), "by a pass")
	}
	removals := removalsOf(t, live)
	shown := s.passing(removals.MessageLapsed, removals.RowLapsed)
	requireSame(t, shown, slices.DeleteFunc(want, func(key string) bool {
		_, found := slices.BinarySearch(shown, key)
		return !found
	}), "of what users may see")

	rebuilt := openArchive(t, rebuiltURL)
	require.NoError(t, rebuilt.Record(t.Context(), s.decisions...))
	for part := range slices.Chunk(shuffled(random, events), len(events)/2+1) {
		write(t, rebuilt, part)
		sweep(t, rebuilt, false)
	}
	sweep(t, rebuilt, true)
	requireSame(t, s.passing(removals.Message, removals.Row), stored(t, rebuilt), "in a rebuild")

	const rewrites = "system.mutations WHERE database = currentDatabase()"
	before := count(t, rebuilt, rewrites)
	sweep(t, rebuilt, true)
	require.Equal(t, before, count(t, rebuilt, rewrites), "a sweep with nothing due rewrote a table")
	require.Zero(t, count(t, rebuilt, "removal_plans"))
}

func TestAScanMayOutlastTheDriversTimeout(t *testing.T) {
	t.Parallel()
	url := testenv.ClickHouse(t)
	store, now := openArchive(t, url), time.Now().UnixMilli()
	write(t, store, []*schema.Batch{chat("ann", "bob", day, "a")})
	require.NoError(t, store.Record(t.Context(), &schema.Decision{Id: "ann", Kind: schema.Decision_ERASE, At: now, Until: now, User: "ann"}))
	removals := removalsOf(t, store)
	slow, err := archive.Connect(url + "?read_timeout=20ms&sleep_after_receiving_query_ms=50")
	require.NoError(t, err)
	defer slow.Close()

	tally, err := removal.Count(t.Context(), slow, removals)
	require.NoError(t, err)
	require.Equal(t, removal.Tally{Messages: 1, TimelineRows: 2}, tally)
	_, err = removal.Run(t.Context(), slow, removal.Pass{Removals: removals})
	require.NoError(t, err)
	require.Zero(t, count(t, store, "bodies"))
}
