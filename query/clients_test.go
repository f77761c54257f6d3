package query_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim/imapi"
	"wfarchive/internal/match"
	"wfarchive/query"
	"wfarchive/schema/wildfire"
)

// The requests that the Android, iOS and Harmony apps send, field for field.
func TestShippedClients(t *testing.T) {
	t.Parallel()
	const cursor = 539521712128032805
	// Thirty messages a step apart, the last of them just below the cursor.
	step := func(n int, offset int64) int64 { return cursor - int64(n)<<31 + offset }
	steps := func(first, last int, offset int64) (mids []int64) {
		for n := first; n <= last; n++ {
			mids = append(mids, step(n, offset))
		}
		return mids
	}
	const team, crowd, private, news = 0, 1, 2, 3
	s := newSite(t)
	s.im.SetGroup("crowd", imapi.Group{Super: true})
	s.im.SetMember("crowd", "alice", imapi.Member{Joined: spring})
	for n := 1; n <= 30; n++ {
		pair, text := [2]string{"alice", "bob"}, "100 percent"
		if n%2 == 0 {
			pair = [2]string{"bob", "alice"}
		}
		if n == 4 {
			text = "项目 is 100% done"
		}
		s.send(chat{mid: step(n, team), kind: wildfire.Group, from: "carol", to: "team", text: "hi", readers: []string{"alice", "carol"}},
			chat{mid: step(n, crowd), kind: wildfire.Group, from: "carol", to: "crowd", text: "hi", super: true},
			chat{mid: step(n, private), from: pair[0], to: pair[1], text: text},
			chat{mid: step(n, news), kind: wildfire.Channel, line: int32(n % 2), from: "carol", to: "news", text: "hi", readers: []string{"alice"}})
	}
	picture := chat{mid: cursor, kind: wildfire.Group, from: "carol", to: "team"}
	s.putBody(picture, &wildfire.MessageContent{Type: 3, Data: []byte{0xff, 0xd8, 0, 1}, MediaType: 1, RemoteMediaUrl: "media/1"}, 0)
	s.putRows(picture, 3, 0, "alice")
	s.send(chat{mid: cursor + 55, kind: wildfire.Group, from: "carol", to: "team", text: "hi", readers: []string{"alice"}},
		chat{mid: cursor + 1<<31, kind: wildfire.Group, line: 2, from: "carol", to: "team", text: "新项目", readers: []string{"alice"}})
	s.flush()

	scroll := func(kind int, target string, line, limit int, start any) string {
		return fmt.Sprintf(`{"convType":%d,"convTarget":%q,"convLine":%d,"before":true,"limit":%d,"startMid":%v}`, kind, target, line, limit, start)
	}
	var oddNews []int64
	for n := 1; n < 20; n += 2 {
		oddNews = append(oddNews, step(n, news))
	}
	cases := []struct {
		name, path, body, target string
		want                     []int64
		more                     bool
	}{
		{"Android opens a private chat", fetch, scroll(0, "bob", 0, 20, 0), "bob", steps(1, 20, private), true},
		{"Android refreshes with the largest int64", fetch, scroll(0, "bob", 0, 20, "9223372036854775807"), "bob", steps(1, 20, private), true},
		{"Android scrolls a group", fetch, scroll(1, "team", 0, 20, cursor), "team", steps(1, 20, team), true},
		{"Android scrolls a super group on the ordinary path", fetch, scroll(1, "crowd", 0, 20, cursor), "crowd", steps(1, 20, crowd), true},
		{"iOS opens a private chat", fetch, scroll(0, "bob", 0, 10, 0), "bob", steps(1, 10, private), true},
		{"iOS gets an exactly full last page", fetch, scroll(1, "team", 0, 10, step(20, team)), "team", steps(21, 30, team), false},
		{"iOS scrolls past the oldest message", fetch, scroll(1, "team", 0, 10, step(30, team)), "team", []int64{}, false},
		{"iOS reads one line of a channel", fetch, scroll(3, "news", 1, 10, cursor), "news", oddNews, true},
		{"Harmony opens a group", fetch, scroll(1, "team", 0, 10, 0), "team", append([]int64{cursor + 55}, steps(0, 8, team)...), true},
		// Both cursor and cursor+55 print as this double. The bound is strict either way.
		{"Harmony rounds its cursor up or down", fetch, scroll(1, "team", 0, 10, "539521712128032830"), "team", steps(0, 9, team), true},
		{"Harmony rounds the largest int64", fetch, scroll(0, "bob", 0, 10, "9223372036854776000"), "bob", steps(1, 10, private), true},
		{"iOS searches for a percent sign", search,
			`{"convType":0,"convTarget":"bob","convLine":0,"keyword":"100%","before":true,"limit":20,"startMid":0}`, "bob", steps(4, 4, private), false},
		{"a web page quotes its numbers", fetch, `{"convType":"0","convTarget":"alice|bob","limit":"2","startMid":"-1","other":{}}`, "bob", steps(1, 2, private), true},
		{"a null direction reads forward", fetch, "\ufeff" + `{"convType":0,"convTarget":"bob","limit":1,"before":null}`, "bob", steps(30, 30, private), true},
	}
	for _, options := range []query.Options{{}, {LocalCache: true}} {
		n := s.node(options)
		for _, c := range cases {
			r := n.page("alice", c.path, c.body)
			require.Equal(t, c.want, r.mids(), c.name)
			require.Equal(t, c.more, r.Data.HasMore, c.name)
			for _, message := range r.Data.Messages {
				require.Equal(t, c.target, message.ConvTarget, c.name)
				require.Equal(t, c.want[len(c.want)-1], r.Data.NextStartMid, c.name)
				require.Equal(t, fmt.Sprint(r.Data.NextStartMid), r.Data.NextStartMidStr, c.name)
			}
		}

		everywhere := n.page("alice", search, `{"keyword":"项目","convTarget":"","before":true,"limit":20,"startMid":0}`)
		require.Equal(t, []int64{cursor + 1<<31, step(4, private)}, everywhere.mids())
		require.Equal(t, "bob", everywhere.Data.Messages[1].ConvTarget)
		require.Equal(t, []match.Span{{Start: 1, End: 3}}, everywhere.Data.Messages[0].Matches)

		require.JSONEq(t, `{"code":0,"message":"success","data":{"hasMore":true,
			"nextStartMid":539521712128032805,"nextStartMidStr":"539521712128032805","messages":[{
			"mid":539521712128032805,"midStr":"539521712128032805","senderId":"carol","userId":"alice",
			"convType":1,"convTarget":"team","convLine":0,"contentType":3,"searchableKey":"",
			"messageDt":"`+time.UnixMilli(cursor>>21+1514736000000).UTC().Format("2006-01-02T15:04:05.000")+`Z",
			"payload":{"type":3,"searchableContent":"","pushContent":"","pushData":"","content":"","binaryContent":"/9gAAQ==",
			"mediaType":1,"remoteMediaUrl":"media/1","mentionedType":0,"mentionedTargets":[],"extra":""}}]}}`,
			string(n.page("alice", fetch, scroll(1, "team", 0, 1, cursor+1)).body))

		expired := n.do(http.MethodPost, fetch, scroll(0, "bob", 0, 20, 0), "authCode", s.im.AuthCodeValidFor("alice", -time.Second))
		require.Equal(t, []any{401, 401, "invalid authCode"}, []any{expired.status, expired.Code, expired.Message})
		require.Contains(t, string(expired.body), `"data":null`)
	}
}
