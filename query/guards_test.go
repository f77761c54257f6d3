package query_test

import (
	"encoding/hex"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim/imapi"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/query"
	"wfarchive/schema/wildfire"
)

func TestBadRequests(t *testing.T) {
	t.Parallel()
	n := newSite(t).node(query.Options{})
	for body, problem := range map[string]string{
		``: "JSON object", `null`: "JSON object", `[]`: "JSON object", `{"keyword":"a"`: "JSON object",
		`{}`: "keyword must not be blank", `{"keyword":" \u3000"}`: "keyword must not be blank",
		`{"keyword":"` + strings.Repeat("项", 257) + `"}`: "keyword is longer than 256",
		`{"keyword":["a"]}`: "keyword must be a single value",
		`{"limit":0}`:       "limit must be from 1 to 100", `{"limit":101}`: "limit must be from 1 to 100",
		`{"limit":1.5}`: "limit must be a whole number", `{"convLine":4294967296}`: "convLine must fit",
		`{"before":"maybe"}`:                             "before must be true or false",
		`{"keyword":"a","startTime":"2025-03-15 12:00"}`: "startTime must be",
		`{"keyword":"a","startMid":5,"aroundMid":6}`:     "only one of",
	} {
		r := n.post("alice", search, body)
		require.Equal(t, [2]int{400, 400}, [2]int{r.status, r.Code}, body)
		require.Contains(t, r.Message, problem)
	}
	n.page("alice", search, object{"keyword": strings.Repeat("项", 256)})
	require.Equal(t, 415, n.do(http.MethodPost, fetch, "{}", "authCode", n.code("alice"), "Content-Type", "text/plain").status)
}

func TestIdentity(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.send(chat{mid: nth(1), kind: wildfire.Group, from: "bob", to: "crowd", text: "hi", super: true})
	s.flush()
	n := s.node(query.Options{})
	require.Equal(t, "authCode is required", n.do(http.MethodPost, fetch, "{}").Message)
	for _, code := range []string{"AAAA", "not base64!", strings.Repeat("A", 2000), s.im.AuthCode("")} {
		r := n.do(http.MethodPost, fetch, "{}", "authCode", code)
		require.Equal(t, []any{401, "invalid authCode"}, []any{r.status, r.Message})
	}
	for _, mode := range []imapi.Mode{imapi.Down, imapi.RateLimited} {
		s.im.SetMode(mode)
		r := n.post("alice", fetch, "{}")
		require.Equal(t, []any{503, "1"}, []any{r.status, r.header.Get("Retry-After")})
	}
	s.im.SetMode(imapi.Up)
	n.page("alice", fetch, "{}")

	wrong := s.node(query.Options{IMURL: s.im.URL, IMSecret: "mistyped"})
	require.Equal(t, 503, wrong.post("alice", fetch, "{}").status)
	require.Contains(t, wrong.log.String(), "WFARCHIVE_IM_SECRET")
	require.NotContains(t, wrong.log.String(), "mistyped")
	require.Contains(t, s.node(query.Options{IMSecret: "no URL"}).post("alice", fetch, "{}").Message, "WFARCHIVE_IM_ADMIN_URL")
}

func TestUserRate(t *testing.T) {
	t.Parallel()
	n := newSite(t).node(query.Options{UserRate: 0.01})
	n.page("alice", fetch, "{}")
	r := n.post("alice", fetch, "{}")
	require.Equal(t, []any{429, 429, "100"}, []any{r.status, r.Code, r.header.Get("Retry-After")})
	n.page("bob", fetch, "{}")
}

func TestDeadlineAndShedding(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.talk("bob", 1, 1)
	s.flush()
	n := s.node(query.Options{Concurrency: 1, Timeout: time.Second})
	s.slowDown(1500 * time.Millisecond)
	var messages []string
	for _, r := range together(2, func() reply { return n.post("alice", fetch, withBob()) }) {
		require.Equal(t, 503, r.status)
		messages = append(messages, r.Message)
	}
	require.ElementsMatch(t, []string{"the server is busy: try again", "the query took too long: try again, or narrow it"}, messages)
}

func TestKeywordsStayOutOfLogs(t *testing.T) {
	t.Parallel()
	const keyword = "takeover"
	s := newSite(t)
	s.talk("bob", 1, 1)
	s.flush()
	n := s.node(query.Options{})
	// ClickHouse quotes the query when it names a missing column.
	require.NoError(t, s.archive.Exec(t.Context(), "ALTER TABLE bodies RENAME COLUMN folded_key TO elsewhere"))
	r := n.post("alice", search, object{"keyword": keyword})
	require.Equal(t, 503, r.status)
	require.Contains(t, n.log.String(), r.header.Get("X-Request-ID"))
	everything := n.log.String() + string(r.body) + string(n.do(http.MethodGet, "/metrics", "").body)
	for _, secret := range []string{keyword, hex.EncodeToString([]byte(keyword)), s.code("alice")} {
		require.NotContains(t, everything, secret)
	}
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	verdicts := func(findings []fault.Finding) (all []fault.Verdict) {
		for _, finding := range findings {
			require.NotContains(t, finding.Detail, "hunter2")
			all = append(all, finding.Verdict)
		}
		return all
	}
	server, redis := imapi.Start("secret"), testenv.PrivateRedis(t)
	defer server.Close()
	require.Equal(t, []fault.Verdict{fault.Passed}, verdicts(query.CheckIM(t.Context(), server.URL, "secret")))
	require.Equal(t, []fault.Verdict{fault.Failed}, verdicts(query.CheckIM(t.Context(), server.URL, "hunter2")))
	require.Equal(t, []fault.Verdict{fault.Warning}, verdicts(query.CheckIM(t.Context(), "", "")))

	require.Equal(t, []fault.Verdict{fault.Passed, fault.Warning}, verdicts(query.CheckRedis(t.Context(), redis.URL())))
	redisDo(t, redis.URL(), "CONFIG", "SET", "maxmemory", "1gb", "maxmemory-policy", "volatile-lru")
	require.Equal(t, []fault.Verdict{fault.Passed, fault.Passed}, verdicts(query.CheckRedis(t.Context(), redis.URL())))
	redis.Kill()
	require.Equal(t, []fault.Verdict{fault.Failed}, verdicts(query.CheckRedis(t.Context(), redis.URL())))
	require.Equal(t, []fault.Verdict{fault.Failed}, verdicts(query.CheckRedis(t.Context(), "redis://:hunter2@"+redis.Addr()+"x/0")))
}
