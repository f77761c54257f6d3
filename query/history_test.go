package query_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim/imapi"
	"wfarchive/query"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

func withBob(more ...any) object {
	request := object{"convType": 0, "convTarget": "bob"}
	for i := 0; i < len(more); i += 2 {
		request[more[i].(string)] = more[i+1]
	}
	return request
}

func TestAround(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.talk("bob", 1, 30)
	s.flush()
	n := s.node(query.Options{LocalCache: true})
	forward := down(17, 13)
	slices.Reverse(forward)
	for _, c := range []struct {
		request        object
		want           []int64
		previous, more bool
	}{
		{withBob("aroundMid", nth(15), "limit", 5), down(17, 13), true, true},
		{withBob("aroundMid", nth(15), "limit", 5, "before", false), forward, true, true},
		{withBob("aroundMid", nth(15), "limit", 1), down(15, 15), true, true},
		{withBob("aroundMid", nth(30), "limit", 5), down(30, 26), false, true},
		{withBob("aroundMid", nth(1), "limit", 5), down(5, 1), true, false},
		{withBob("aroundTime", "2025-03-15T12:00:10.5+08:00", "limit", 4), down(12, 9), true, true},
		{withBob("aroundTime", "1999-01-01T00:00:00Z", "limit", 2), down(2, 1), true, false},
		{withBob("aroundTime", "9999-01-01T00:00:00Z", "limit", 2), down(30, 29), false, true},
	} {
		r := n.page("alice", fetch, c.request)
		require.Equal(t, []any{c.want, c.previous, c.more}, []any{r.mids(), r.Data.HasPrevious, r.Data.HasMore}, c.request)
	}
}

// Long runs of deletes are passed over inside ClickHouse, which must spare whatever the ledger spares.
func TestClearedConversation(t *testing.T) {
	t.Parallel()
	const length = 20_000
	s := newSite(t)
	s.talk("bob", 1, length)
	s.flush()
	var purged uint64
	for n := 2; n < length; n++ {
		at := int64(deleteTime)
		if n == 5000 {
			at += 1000
		}
		s.putRows(chat{mid: nth(n), from: "alice", to: "bob"}, 1, at, "alice")
		if n == 9000 {
			purged = s.version
		}
	}
	s.putRows(chat{mid: nth(15_000), from: "alice", to: "bob"}, 1, 0, "alice")
	s.flush()
	nodes := []*node{s.node(query.Options{}), s.node(query.Options{LocalCache: true})}
	expect := func(numbers ...int) {
		var want []int64
		for _, number := range numbers {
			want = append(want, nth(number))
		}
		for _, n := range nodes {
			require.Equal(t, want, n.page("alice", fetch, withBob()).mids())
			require.Equal(t, want, n.page("alice", search, object{"keyword": "hello"}).mids())
			forward := n.page("alice", fetch, withBob("before", false)).mids()
			slices.Reverse(forward)
			require.Equal(t, want, forward)
		}
	}
	expect(length, 15_000, 1)

	require.NoError(t, s.archive.AddPurges(t.Context(), &schema.DeleteSummary{FirstVersion: purged, LastVersion: purged}))
	require.NoError(t, s.archive.Record(t.Context(),
		&schema.Decision{Id: "a", Kind: schema.Decision_UNHIDE, From: deleteTime + 1000, Until: deleteTime + 1001},
		&schema.Decision{Id: "b", Kind: schema.Decision_RELEASE, At: 1, Until: schema.MidTime(nth(3)).UnixMilli()}))
	time.Sleep(promised)
	expect(length, 15_000, 9000, 5000, 2, 1)

	// No row of hers is deleted with a user whose messages were purged before.
	become := func(number int, user *schema.Entry) {
		user.Kind, user.Id, user.Version, user.ChangedAt = schema.Entry_USER, "alice", s.next(), schema.MidTime(nth(number)).UnixMilli()
		require.NoError(t, s.archive.Write(t.Context(), &schema.Batch{Entries: []*schema.Entry{user}}))
		time.Sleep(promised)
	}
	become(5000, &schema.Entry{Ended: true})
	expect(length, 15_000, 9000)
	become(15_000, &schema.Entry{Name: "Another Alice", JoinedAt: schema.MidTime(nth(15_000)).UnixMilli()})
	expect(length, 15_000)
	require.Len(t, nodes[1].page("bob", fetch, object{"convType": 0, "convTarget": "alice", "startMid": nth(4)}).mids(), 3)
}

func TestLimitNeverCutsThroughOneMid(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	require.NoError(t, s.archive.Exec(t.Context(), "SYSTEM STOP MERGES timelines"))
	s.talk("bob", 1, 2)
	// Rows in different inserts stay apart until a merge.
	for i := range 21 {
		s.putRows(chat{mid: nth(2), from: "alice", to: "bob"}, 1, int64(i/20)*deleteTime, "alice")
		s.flush()
	}
	n := s.node(query.Options{})
	require.Equal(t, down(1, 1), n.page("alice", fetch, withBob("limit", 1)).mids())
	require.False(t, n.page("alice", fetch, withBob("limit", 1, "before", false)).Data.HasMore)
}

// Bodies that are read beside the timeline come under a limit too, and a delete may lie just past it.
func TestLimitNeverCutsThroughOneBody(t *testing.T) {
	t.Parallel()
	for _, homeless := range []bool{false, true} {
		s := newSite(t)
		s.talk("bob", 1, 40)
		for n := 2; n <= 39; n++ {
			s.putBody(chat{mid: nth(n), from: "alice", to: "bob", homeless: homeless}, nil, deleteTime)
		}
		s.flush()
		n := s.node(query.Options{})
		for limit := 2; limit <= 5; limit++ {
			require.Equal(t, []int64{nth(40), nth(1)}, n.page("alice", fetch, withBob("limit", limit)).mids())
			require.Equal(t, []int64{nth(1), nth(40)}, n.page("alice", fetch, withBob("limit", limit, "before", false)).mids())
		}
	}
}

func TestSearchPassesThousandsOfOthersMatches(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for n := 1; n <= 9000; n++ {
		if n%4000 == 1 || n == 9000 {
			s.send(inTeam(n, "bob"))
		} else {
			s.send(inTeam(n, "carol"))
		}
	}
	s.flush()
	n, want := s.node(query.Options{}), []int64{nth(9000), nth(8001), nth(4001), nth(1)}
	require.Equal(t, want, n.page("bob", search, object{"keyword": "hi"}).mids())
	slices.Reverse(want)
	require.Equal(t, want, n.page("bob", search, object{"keyword": "i", "convType": 1, "convTarget": "team", "before": false}).mids())
}

func TestGroupPaths(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.im.SetGroup("crowd", imapi.Group{Super: true})
	s.im.SetMember("crowd", "alice", imapi.Member{Joined: schema.MidTime(nth(3))})
	s.im.SetMember("crowd", "bob", imapi.Member{Removed: true})
	s.send(chat{mid: nth(1), kind: wildfire.Group, from: "carol", to: "crowd", text: "early", readers: []string{"alice", "bob"}},
		chat{mid: nth(2), kind: wildfire.Group, from: "carol", to: "crowd", text: "while away", super: true},
		chat{mid: nth(3), kind: wildfire.Group, from: "carol", to: "crowd", text: "welcome", super: true},
		chat{mid: nth(4), kind: wildfire.Group, from: "carol", to: "team", text: "hi", readers: []string{"alice"}})
	s.flush()
	n := s.node(query.Options{LocalCache: true})

	require.Equal(t, down(4, 4), n.page("alice", fetch, object{"convType": 1, "convTarget": "team"}).mids())
	require.Zero(t, s.im.Calls(imapi.PathMember), "an ordinary group needs no membership check")

	r := n.page("alice", groupFetch, object{"convType": 0, "convTarget": "crowd"})
	require.Equal(t, []int64{nth(3), nth(1)}, r.mids())
	require.Equal(t, "carol", r.Data.Messages[0].UserID)
	require.Equal(t, down(3, 3), n.page("alice", groupSearch, object{"convTarget": "crowd", "keyword": "W"}).mids())
	require.Equal(t, down(1, 1), n.page("bob", fetch, object{"convType": 1, "convTarget": "crowd"}).mids())
	for user, target := range map[string]string{"bob": "crowd", "dave": "crowd", "alice": ""} {
		r := n.post(user, groupSearch, object{"convTarget": target, "keyword": "e"})
		require.Equal(t, [2]int{200, 403}, [2]int{r.status, r.Code})
	}
	require.Equal(t, 400, n.post("alice", groupFetch, object{}).status)

	n.page("erin", fetch, withBob())
	s.im.SetMode(imapi.Down)
	require.Equal(t, 503, n.post("erin", fetch, object{"convType": 1, "convTarget": "crowd"}).status)
	require.Equal(t, 503, n.post("erin", fetch, object{}).status)
}

func TestChatrooms(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	room := func(n int) chat {
		return chat{mid: nth(n), kind: wildfire.Chatroom, from: "bob", to: "lobby", text: "hi"}
	}
	whisper := room(4)
	whisper.recipient = "carol"
	s.send(room(1), room(2), room(3), whisper)
	s.putBody(room(2), nil, deleteTime)
	s.flush()
	request := object{"convType": 2, "convTarget": "lobby", "keyword": "h"}
	closed, open := s.node(query.Options{}), s.node(query.Options{Chatrooms: true, LocalCache: true})
	for _, path := range []string{fetch, search} {
		require.Empty(t, closed.page("alice", path, request).mids())
		require.Equal(t, []int64{nth(3), nth(1)}, open.page("alice", path, request).mids())
	}
}

func TestAdmin(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	n := s.node(query.Options{})
	s.talk("bob", 5000, 5001)
	for _, lost := range []chat{{mid: nth(1), from: "a", to: "b"}, {mid: nth(4000), from: "a", to: "b"}, {mid: nth(4001), kind: 1, to: "g", super: true}} {
		s.putRows(lost, 1, 0, lost.owners()...)
	}
	s.putRows(chat{mid: nth(4002)}, 1, 0, "unplaced")
	s.flush()
	require.NoError(t, s.archive.SaveProgress(t.Context(), progressAt(time.Now().Add(-time.Hour))))

	get := func(path string) reply { return n.do("GET", path, "", "Authorization", "Bearer "+adminToken) }
	for path, item := range n.spec.Paths.Map() {
		// Other packages mount the tagged routes, and e2e checks those.
		if item.Get != nil && strings.Contains(path, "{token}") {
			require.Equal(t, 404, get(path).status, "a link that nobody signed")
		} else if item.Get != nil && len(item.Get.Tags) == 0 {
			require.Equal(t, 200, get(path).status, path)
			require.Equal(t, item.Get.Security != nil, n.do("GET", path, "", "authCode", s.code("alice")).status == 401, path)
		}
	}
	status := string(get("/api/admin/status").body)
	for _, part := range []string{
		`"missingMessageCount":2,`, `"recentMissingMids":` + asJSON(t, []int64{nth(4002), nth(4000)}),
		`"missingGroupMessageCount":1,`, `"recentMissingGroupMids":` + asJSON(t, down(4001, 4001)), `"healthy":false`,
	} {
		require.Contains(t, status, part)
	}
	require.Contains(t, string(get("/api/admin/progress").body), `"nextOffset":42`)
}

// In a deep archive a page first tries the nearest weeks, and must go on past them.
func TestPagesCrossYearsOfSilence(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var want []int64
	for _, days := range []int{0, 1, 29, 31, 32, 400, 1500, 1501, 2500} {
		want = append(want, schema.FirstMid(time.Now().AddDate(0, 0, -days)))
		s.send(chat{mid: want[len(want)-1], from: "alice", to: "bob", text: "hello"})
	}
	s.flush()
	for _, n := range []*node{s.node(query.Options{}), s.node(query.Options{LocalCache: true})} {
		for i, mid := range want {
			require.Equal(t, want[i:], n.page("alice", fetch, withBob("startMid", mid+1)).mids())
			later := n.page("alice", fetch, withBob("startMid", mid-1, "before", false)).mids()
			slices.Reverse(later)
			require.Equal(t, want[:i+1], later)
		}
		require.Equal(t, want, n.page("alice", fetch, withBob()).mids())
		require.Len(t, n.page("alice", fetch, withBob("before", false)).mids(), len(want))
	}
}

func TestUsersSearchOnlyTheSearchableKey(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for n, content := range []*wildfire.MessageContent{
		{Type: 1, SearchableContent: "늦었다 ㅋㅋㅠㅠ İhale ❤ bri\u00adbe 天樞 138-1234"},
		{Type: 8, SearchableContent: "a link", Data: []byte(`{"d":"secret -- digest"}`)},
		{Type: 1, SearchableContent: "secret, with remote search off"},
		{Type: 80, Content: "alice", Extra: `{"t":1,"sc":"secret"}`},
	} {
		s.putBody(inTeam(n, "bob"), content, 0)
		s.putRows(inTeam(n, "bob"), content.Type, 0, "bob")
	}
	s.pending.Bodies[2].SearchableKey = ""
	s.flush()
	node := s.node(query.Options{})
	find := func(keyword string, want ...int64) {
		require.ElementsMatch(t, want, node.page("bob", search, object{"keyword": keyword}).mids(), keyword)
		require.ElementsMatch(t, want, node.page("bob", search, object{"keyword": keyword, "convType": 1, "convTarget": "team"}).mids(), keyword)
	}
	for _, keyword := range []string{"ㅋㅋ", "ihale", "❤️", "bribe", "天枢", "1381234", "-"} {
		find(keyword, nth(0))
	}
	find("A LINK", nth(1))
	for _, keyword := range []string{"secret", "s", "--", "\x1f", "link\nsecret", "link a", "link OR secret", "alink"} {
		find(keyword)
	}
}
