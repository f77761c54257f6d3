package sim

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim/store"
	"wfarchive/schema/wildfire"
)

// requireSees compares a view with lines of "target: text", or "target: <type>" for a placeholder.
func requireSees(t *testing.T, s *Sim, user string, want ...string) {
	t.Helper()
	var got []string
	for c, messages := range s.View(user) {
		for _, m := range messages {
			if m.ContentType != textType {
				m.Text += fmt.Sprintf("<%d>%s", m.ContentType, m.Extra)
			}
			got = append(got, c.Target+": "+m.Text)
		}
	}
	require.ElementsMatch(t, want, got, user)
}

func say(from, target, text string) Message {
	return Message{From: from, Target: target, Content: Content{Text: text}}
}

func sayIn(convType int32, from, target, text string, to ...string) Message {
	m := say(from, target, text)
	m.Type, m.To = convType, to
	return m
}

func TestWhoReceives(t *testing.T) {
	onBothSources(t, func(t *testing.T, url string) {
		s := openLazily(t, url)
		s.Join("g", time.Time{}, "a", "b", "c")
		s.SetChannel("news", "a", "b", "c")
		for _, m := range []Message{
			say("a", "b", "private"),
			sayIn(wildfire.Private, "a", "", "multicast", "b", "c"),
			sayIn(wildfire.Group, "a", "g", "directed", "c"),
			sayIn(wildfire.Channel, "a", "news", "post"),
			sayIn(wildfire.Channel, "b", "news", "letter"),
			sayIn(wildfire.Chatroom, "a", "lobby", "shout"),
			{From: "bot", Target: "a", InChatWith: "b", Content: Content{Text: "robot"}},
			{From: "a", Target: "c", Content: Content{Text: "half lost"}, LoseRowOf: "c"},
			{From: "a", Target: "c", Content: hi, LoseBody: true},
			{From: "a", Target: "c", Content: Content{Text: "expired", Expire: time.Hour}, At: march},
		} {
			mustSend(t, s, m)
		}
		requireSees(t, s, "a", "b: private", "g: directed", "news: post", "news: letter", "b: robot", "c: half lost")
		requireSees(t, s, "b", "a: private", "a: multicast", "news: post", "news: letter", "a: robot")
		requireSees(t, s, "c", "a: multicast", "g: directed", "news: post")
		require.Equal(t, []string{"a", "b", "bot", "c"}, s.Users())
		require.Equal(t, Counts{Bodies: 9, UserRows: 18}, s.Written())
		requireRecordMatchesSource(t, s, url)
	})
}

func TestSuperGroups(t *testing.T) {
	onBothSources(t, func(t *testing.T, url string) {
		s := openLazily(t, url)
		s.Join("g", time.Time{}, "a", "b", "c", "leaver")
		mustSend(t, s, sayIn(wildfire.Group, "a", "g", "ordinary"))
		s.SetGroup("g", Group{Super: true})
		mustSend(t, s, sayIn(wildfire.Group, "a", "g", "early"))
		s.Join("g", time.Time{}, "joiner")
		mustSend(t, s, sayIn(wildfire.Group, "a", "g", "late"))
		mustSend(t, s, sayIn(wildfire.Group, "a", "g", "directed", "b", "c"))
		s.Leave("g", "leaver")

		requireSees(t, s, "b", "g: ordinary", "g: early", "g: late", "g: directed")
		requireSees(t, s, "c", "g: ordinary", "g: early", "g: late")
		requireSees(t, s, "joiner", "g: late")
		requireSees(t, s, "leaver", "g: ordinary")
		s.SetGroup("g", Group{Super: true, SharesHistory: true})
		requireSees(t, s, "joiner", "g: early", "g: late")
		s.SetGroup("g", Group{Super: true, Deleted: true})
		requireSees(t, s, "a", "g: ordinary")
		require.Len(t, dump(t, url, store.GroupRows), 3)
	})
}

func TestRecalls(t *testing.T) {
	onBothSources(t, func(t *testing.T, url string) {
		s := openLazily(t, url)
		s.Join("g", siteFounded, "a", "leaver")
		m := sayIn(wildfire.Group, "a", "g", "secret")
		m.At = march
		mid := mustSend(t, s, m)
		s.Leave("g", "leaver")
		s.Join("g", time.Time{}, "joiner")
		require.NoError(t, s.Recall(t.Context(), mid, Change{By: "admin"}))
		for _, user := range s.Users() {
			requireSees(t, s, user, "g: <80>")
		}
		placeholder := decode(t, dump(t, url, store.Bodies)[0].Data)
		require.JSONEq(t, `{"s":"a","ts":1742011200000,"t":1,"sc":"secret","c":"","e":""}`, placeholder.Extra)
		require.Equal(t, "admin "+strconv.FormatInt(mid, 10), placeholder.Content+" "+string(placeholder.Data))
		require.Len(t, dump(t, url, store.UserRows), 4)
		require.Error(t, s.Edit(t.Context(), mid, hi, Change{}))

		overwritten := mustSend(t, s, Message{From: "x", Target: "y", Content: hi, Overtaken: OriginalLandsLast})
		overtaken := mustSend(t, s, Message{From: "x", Target: "y", Content: hi, Overtaken: RecallLandsLast})
		requireSees(t, s, "y", "x: <80>", "x: <80>")
		types := map[int64]int32{}
		for _, r := range dump(t, url, store.Bodies) {
			types[r.Mid] = decode(t, r.Data).Type
		}
		require.Equal(t, map[int64]int32{mid: 80, overwritten: 1, overtaken: 80}, types)
	})
}

func TestDeletesHideAndPurgesDoNot(t *testing.T) {
	onBothSources(t, func(t *testing.T, url string) {
		s, ctx := openLazily(t, url), t.Context()
		old := func(text string, years int, imported bool) int64 {
			m := say("a", "b", text)
			m.At, m.Imported = time.Now().AddDate(-years, 0, 0), imported
			return mustSend(t, s, m)
		}
		old("ancient", 6, false)
		purged := old("old", 2, false)
		old("imported", 2, true)
		requireRows := func(bodies, rows int) {
			t.Helper()
			require.Len(t, dump(t, url, store.Bodies), bodies)
			require.Len(t, dump(t, url, store.UserRows), rows)
		}
		require.NoError(t, s.HourlyPurge(ctx, time.Now().AddDate(0, 6, 0)))
		requireRows(3, 4)
		require.NoError(t, s.Purge(ctx, Purge{Before: time.Now().AddDate(-1, 0, 0), ByDate: true}))
		requireRows(0, 2)
		require.NoError(t, s.Purge(ctx, Purge{Before: time.Now().AddDate(-1, 0, 0), Limit: 1}))
		requireRows(0, 0)
		require.Error(t, s.Recall(ctx, purged, Change{}))

		require.NoError(t, s.DeleteForUser(ctx, "a", mustSend(t, s, say("a", "b", "mine"))))
		require.NoError(t, s.DeleteBody(ctx, mustSend(t, s, say("a", "b", "bare"))))
		require.NoError(t, s.AdminDelete(ctx, mustSend(t, s, say("a", "b", "rude")), Change{}))
		mustSend(t, s, say("c", "b", "other"))
		requireSees(t, s, "a", "b: ancient", "b: old", "b: imported", "b: <81>")
		requireSees(t, s, "b", "a: ancient", "a: old", "a: imported", "a: mine", "a: <81>", "c: other")

		require.NoError(t, s.ClearConversation(ctx, "b", Conversation{Target: "a"}))
		require.NoError(t, s.DestroyUser(ctx, "c"))
		require.NoError(t, s.Truncate(ctx, store.Table{Kind: store.UserRows, Shard: wildfire.TimelineShard("b")}))
		requireSees(t, s, "b", "c: other")
		requireSees(t, s, "c")
		requireRecordMatchesSource(t, s, url)
	})
}
