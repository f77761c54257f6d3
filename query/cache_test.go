package query_test

import (
	"encoding/json"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/dev/testenv"
	"wfarchive/query"
	"wfarchive/query/cache"
	"wfarchive/schema"
)

func asJSON(t testing.TB, value any) string {
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	return string(encoded)
}

func progressAt(through time.Time) []archive.Progress {
	return []archive.Progress{{Name: "p0", NextOffset: 42, ReadThrough: through.UnixMilli()}}
}

func redisDo(t testing.TB, address string, command ...any) any {
	client, err := cache.Dial(address)
	require.NoError(t, err)
	defer client.Close()
	result, err := client.Do(t.Context(), command...).Result()
	require.NoError(t, err)
	return result
}

func saveRedis(t testing.TB, address string) {
	require.Positive(t, redisDo(t, address, "DBSIZE"))
	redisDo(t, address, "SAVE")
}

// misses counts the requests of this whole process that read ClickHouse, so its callers do not run in parallel.
func misses(t testing.TB) float64 {
	families, err := prometheus.DefaultGatherer.Gather()
	require.NoError(t, err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if family.GetName() == "wfarchive_cache_requests_total" && metric.GetLabel()[0].GetValue() == "miss" {
				return metric.GetCounter().GetValue()
			}
		}
	}
	t.Fatal("the counter of misses is not registered")
	return 0
}

// eventuallyHits expects pages from the cache alone. A busy machine can delay
// a poll, and with it the cache, so it allows a few attempts.
func eventuallyHits(t *testing.T, what string, prepare, read func(attempt int)) {
	for attempt := range 3 {
		prepare(attempt)
		before := misses(t)
		if read(attempt); misses(t) == before {
			return
		}
	}
	t.Fatalf("%s read ClickHouse", what)
}

func TestCacheSavesReads(t *testing.T) {
	s, address := newSite(t), testenv.Redis(t)
	s.talk("bob", 1, 2000)
	s.flush()
	first, second := s.node(query.Options{RedisURL: address}), s.node(query.Options{RedisURL: address})
	time.Sleep(promised / 2)
	scroll := func(n *node, top, limit, pages int) {
		for page := range pages {
			from := top - page*limit
			require.Equal(t, down(from-1, from-limit), n.page("alice", fetch, withBob("startMid", nth(from), "limit", limit)).mids())
		}
	}
	top := func(attempt int) int { return 2000 - 300*attempt }
	eventuallyHits(t, "scrolling back",
		func(attempt int) { scroll(first, top(attempt), 20, 1) },
		func(attempt int) { scroll(first, top(attempt), 20, 10) })
	eventuallyHits(t, "another node",
		func(attempt int) { scroll(first, top(attempt+3), 20, 1); time.Sleep(promised / 4) },
		func(attempt int) { scroll(second, top(attempt+3), 20, 10) })
	eventuallyHits(t, "an old window after new messages",
		func(attempt int) {
			scroll(first, 2000, 20, 1)
			for n := 3000 + 20*attempt; n < 3010+20*attempt; n++ {
				s.talk("bob", n, n)
				s.flush()
			}
			time.Sleep(promised)
			require.Equal(t, nth(3009+20*attempt), first.page("alice", fetch, withBob()).mids()[0])
		},
		func(attempt int) { scroll(first, 2000, 19-attempt, 10) })
	eventuallyHits(t, "an empty conversation",
		func(int) { first.page("nobody", fetch, withBob()) },
		func(attempt int) { require.Empty(t, first.page("nobody", fetch, withBob("limit", 1+attempt)).mids()) })
}

// A cached page must end with the message's own lifetime, of which no change is announced.
func TestCachedMessageExpires(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	n := s.node(query.Options{LocalCache: true})
	sent := time.Now()
	s.send(chat{mid: schema.FirstMid(sent), from: "alice", to: "bob", text: "burn", expire: 5})
	s.flush()
	time.Sleep(promised)
	if got := n.page("alice", fetch, withBob()).mids(); time.Since(sent) < 4*time.Second {
		require.Len(t, got, 1)
	}
	time.Sleep(time.Until(sent.Add(5 * time.Second)))
	require.Empty(t, n.page("alice", fetch, withBob()).mids())
}

func TestCacheDistrustsWhatItCannotFollow(t *testing.T) {
	t.Parallel()
	for name, statements := range map[string][]string{
		"changes cannot be read": {"DETACH TABLE changes"},
		"the archive was restored": {
			"CREATE TABLE restored AS archive_progress", "EXCHANGE TABLES restored AND archive_progress",
		},
		"a change shows long after its stamp": {
			"INSERT INTO changes SELECT now64(6) - 30, [xxHash64('0:0:alice|bob')], [0], [9000000000000000000]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, address := newSite(t), testenv.Redis(t)
			s.talk("bob", 1, 3)
			s.flush()
			n := s.node(query.Options{RedisURL: address})
			require.Equal(t, down(3, 1), n.page("alice", fetch, withBob()).mids())

			require.NoError(t, s.archive.Exec(t.Context(), "TRUNCATE TABLE timelines"))
			require.Empty(t, s.node(query.Options{RedisURL: address}).page("alice", fetch, withBob()).mids(), "a node that just started")
			for _, statement := range statements {
				require.NoError(t, s.archive.Exec(t.Context(), statement))
			}
			time.Sleep(promised)
			require.Empty(t, n.page("alice", fetch, withBob()).mids())
		})
	}
}

func TestRedisFaultsOnlyCostReads(t *testing.T) {
	t.Parallel()
	s, redis := newSite(t), testenv.PrivateRedis(t)
	s.talk("bob", 1, 3)
	s.flush()
	options := query.Options{RedisURL: redis.URL()}
	nodes := []*node{s.node(options), s.node(options), s.node(options), s.node(options)}
	time.Sleep(promised / 4)
	for i, fault := range [][]any{
		{"PING"},
		{"EVAL", "for _, key in ipairs(redis.call('KEYS', '*')) do redis.call('SET', key, 'not an entry at all') end return 1", 0},
		{"FLUSHALL"},
		{"CLIENT", "PAUSE", 60_000},
	} {
		redisDo(t, redis.URL(), fault...)
		require.Equal(t, down(3, 1), nodes[i].page("alice", fetch, withBob()).mids(), fault)
		time.Sleep(promised / 10)
	}
	// A node whose poll is late bypasses the cache, and so meets Redis only with a later request.
	for giveUp := time.Now().Add(time.Minute); !strings.Contains(nodes[3].log.String(), "answering without Redis"); {
		require.True(t, time.Now().Before(giveUp), "the stalled Redis was never reported")
		require.Equal(t, down(3, 1), nodes[3].page("alice", fetch, withBob()).mids())
	}
}

// slowDown makes each row of timelines take delay to read.
func (s *site) slowDown(delay time.Duration) {
	for _, statement := range []string{
		"ALTER TABLE timelines DROP COLUMN deleted_at",
		"ALTER TABLE timelines ADD COLUMN deleted_at Int64 ALIAS sleepEachRow(" + asJSON(s.t, delay.Seconds()) + ")",
	} {
		require.NoError(s.t, s.archive.Exec(s.t.Context(), statement))
	}
}

func together(count int, do func() reply) []reply {
	replies := make([]reply, count)
	var all sync.WaitGroup
	for i := range replies {
		all.Go(func() { replies[i] = do() })
	}
	all.Wait()
	return replies
}

func TestEqualMissesShareOneRead(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.talk("bob", 1, 1)
	s.flush()
	n := s.node(query.Options{LocalCache: true})
	n.page("alice", fetch, object{"convType": 3, "convTarget": "warm"})
	s.slowDown(time.Second)
	address, err := url.Parse(s.url)
	require.NoError(t, err)

	finished, most := make(chan []reply), uint64(0)
	go func() { finished <- together(24, func() reply { return n.page("alice", fetch, withBob()) }) }()
	for {
		select {
		case replies := <-finished:
			require.Equal(t, down(1, 1), replies[23].mids())
			require.Positive(t, most)
			require.Less(t, most, uint64(12))
			return
		case <-time.After(100 * time.Millisecond):
			var running uint64
			require.NoError(t, s.archive.QueryRow(t.Context(), `SELECT count() FROM system.processes
				WHERE current_database = ? AND startsWith(query, 'SELECT mid, conv')`, strings.Trim(address.Path, "/")).Scan(&running))
			most = max(most, running)
		}
	}
}

// The list reads only the newest row, which must not pass for the whole timeline.
func TestListingAConversationLeavesItsHistoryWhole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.talk("bob", 1, 5)
	s.flush()
	n := s.node(query.Options{LocalCache: true})
	require.Len(t, n.page("alice", listPath, withBob()).Data.Conversations, 1)
	require.Equal(t, down(5, 1), n.page("alice", fetch, withBob()).mids())
}

// The first try of a deep archive covers only weeks, which must not become the size of every read-ahead.
func TestScrollingADeepArchiveReadsAhead(t *testing.T) {
	s := newSite(t)
	daily := func(n int) int64 { return nth(-n * 24 * 3600) }
	for n := range 1500 {
		s.send(chat{mid: daily(n), from: "alice", to: "bob", text: "hello"})
	}
	s.flush()
	n := s.node(query.Options{LocalCache: true})
	scroll := func(attempt, from, to int) {
		for page := from; page < to; page++ {
			first := 400*attempt + 20*page
			require.Equal(t, daily(first), n.page("alice", fetch, withBob("startMid", daily(first)+1)).mids()[0])
		}
	}
	eventuallyHits(t, "scrolling on", func(attempt int) { scroll(attempt, 0, 2) }, func(attempt int) { scroll(attempt, 2, 10) })
}
