package query_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/testenv"
	"wfarchive/query"
	"wfarchive/query/cache"
	"wfarchive/query/history"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// edit sends a message and edits it, so that its last text is "draft <times> " and padding.
func (s *site) edit(c chat, times, bytes int) {
	for n := 1; n <= times; n++ {
		c.text = fmt.Sprint("draft ", n, " ", strings.Repeat("x", bytes))
		s.putText(c)
	}
	s.putRows(c, 1, 0, c.owners()...)
}

func TestAPageCostsWhatItShows(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.talk("bob", 1, 30)
	s.edit(chat{mid: nth(40), from: "bot", to: "alice"}, 5000, 3000)
	s.flush()
	const stored = 5000 * 3000 * 3
	for _, cached := range []bool{false, true} {
		store := history.New(history.Options{Archive: s.archive, Feed: cache.Follow(t.Context(), s.archive), Cached: cached})
		cost := func(q history.Query) (page history.Page, queries int32, bytes uint64) {
			var read atomic.Uint64
			ctx, end := context.WithCancel(clickhouse.Context(t.Context(), clickhouse.WithProgress(func(p *clickhouse.Progress) { read.Add(p.Bytes) })))
			defer end()
			reading, err := store.Read(ctx, "alice")
			require.NoError(t, err)
			q.Mids, q.Descending = schema.AllMids, true
			page, err = reading.Page(q)
			require.NoError(t, err)
			return page, reading.Queries.Load(), read.Load()
		}
		with := func(peer string) history.Scope {
			return history.Scope{Type: new(int32), Line: new(int32), Target: peer}
		}
		keyword := history.Filter{Keyword: "draft"}
		for _, q := range []history.Query{{Scope: with("bot")}, {}, {Scope: with("bot"), Filter: keyword}, {Filter: keyword}} {
			q.Limit = 5
			// The first read finds out where the edits are.
			cost(q)
			q.Limit++
			page, _, bytes := cost(q)
			require.Regexp(t, "^draft 5000 ", page.Messages[0].Body.SearchableKey)
			require.Less(t, bytes, uint64(stored/10), "%+v", q)
		}
		page, queries, _ := cost(history.Query{Scope: with("bob"), Limit: 20})
		require.Len(t, page.Messages, 20)
		require.LessOrEqual(t, queries, int32(2), "a small page reads its timeline and its bodies")
	}
}

func TestManyEditsChangeNothingThatAUserSees(t *testing.T) {
	t.Parallel()
	t.Run("server", func(t *testing.T) { checkManyEdits(t, newSite(t)) })
	t.Run("cluster", func(t *testing.T) {
		s := newSite(t)
		s.archive = openArchive(t, testenv.PrivateCluster(t)[0].URL()+"?cluster=pair")
		checkManyEdits(t, s)
	})
}

func checkManyEdits(t *testing.T, s *site) {
	bot := func(n int) chat { return chat{mid: nth(n), from: "bot", to: "alice"} }
	s.edit(bot(1), 400, 15_000)
	s.edit(bot(2), 200, 1)
	s.recall(bot(2))
	s.edit(bot(2), 9, 1)
	s.edit(bot(3), 200, 1)
	s.putBody(bot(3), nil, 1)
	s.edit(bot(4), 200, 1)
	moved := bot(4)
	moved.homeless, moved.text = true, "draft at large"
	s.putText(moved)
	room := chat{mid: nth(5), kind: wildfire.Chatroom, from: "bot", to: "room", recipient: "bob"}
	s.putText(room)
	room.recipient = ""
	s.edit(room, 200, 1)
	s.flush()

	n := s.node(query.Options{Chatrooms: true})
	page := n.page("alice", fetch, object{"convType": 0, "convTarget": "bot"})
	require.Equal(t, []int64{nth(4), nth(2), nth(1)}, page.mids())
	require.Equal(t, "draft at large", page.Data.Messages[0].SearchableKey)
	require.EqualValues(t, wildfire.RecallType, page.Data.Messages[1].ContentType)
	require.Regexp(t, "^draft 400 ", page.Data.Messages[2].SearchableKey)
	require.Equal(t, []int64{nth(4), nth(1)}, n.page("alice", search, object{"keyword": "draft"}).mids())
	require.Empty(t, n.page("alice", search, object{"keyword": "draft 399"}).mids())
	inRoom := object{"convType": wildfire.Chatroom, "convTarget": "room"}
	require.Empty(t, n.page("alice", fetch, inRoom).mids(), "only its first version says that it is directed")
	require.Len(t, n.page("bob", fetch, inRoom).mids(), 1)
}

func TestHugeBodiesGiveShorterPages(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var huge []int64
	for n := 1; n <= 12; n++ {
		content := &wildfire.MessageContent{Type: 1, SearchableContent: "hello"}
		if n%4 != 0 {
			// Two do not fit on a page, and the newest is larger than any page.
			content.Data = make([]byte, 2_200_000+7_000_000*(n/11))
			huge = append(huge, nth(n))
		}
		for _, c := range []chat{{mid: nth(n), from: "bob", to: "alice"}, {mid: nth(n), from: "carol", to: fmt.Sprint("peer", n)}} {
			s.putBody(c, content, 0)
			s.putRows(c, 1, 0, c.owners()...)
		}
	}
	s.flush()
	all := func(n *node, user, path string, request object) (mids []int64) {
		for {
			r := n.page(user, path, request)
			page := r.mids()
			for _, listed := range r.Data.Conversations {
				page = append(page, listed.LastMessage.Mid)
			}
			require.NotEmpty(t, page)
			require.LessOrEqual(t, len(slices.DeleteFunc(slices.Clone(page), func(mid int64) bool { return !slices.Contains(huge, mid) })), 1)
			mids = append(mids, page...)
			if !r.Data.HasMore {
				return mids
			}
			request["startMid"] = r.Data.NextStartMid
		}
	}
	plain, cached := s.node(query.Options{}), s.node(query.Options{LocalCache: true})
	// Checking a reply against the description takes far longer than making it.
	plain.spec, cached.spec = nil, nil
	for _, n := range []*node{plain, cached} {
		require.Equal(t, down(12, 1), all(n, "alice", fetch, withBob()))
	}
	require.Equal(t, down(12, 1), all(cached, "carol", listPath, object{}))
	require.Equal(t, down(12, 1), all(plain, "alice", search, object{"keyword": "hello"}))
	around := plain.page("alice", fetch, object{"aroundMid": nth(6)})
	require.Equal(t, []any{down(8, 6), true, true}, []any{around.mids(), around.Data.HasPrevious, around.Data.HasMore})
}
