package imapi

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type reply struct {
	Status int
	Code   int
	Result json.RawMessage
}

func start(t *testing.T) *Server {
	s := Start("secret")
	t.Cleanup(s.Close)
	return s
}

func signed(secret string, at time.Time) http.Header {
	ms := strconv.FormatInt(at.UnixMilli(), 10)
	return http.Header{"Nonce": {"7"}, "Timestamp": {ms}, "Sign": {sign("7", secret, ms)}}
}

func post(ctx context.Context, url, body string, h http.Header) (reply, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	req.Header = h
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	r := reply{Status: resp.StatusCode}
	if r.Status == http.StatusOK {
		err = json.NewDecoder(resp.Body).Decode(&r)
	}
	return r, err
}

func call(t *testing.T, s *Server, path, body string) reply {
	t.Helper()
	r, err := post(t.Context(), s.URL+path, body, signed(s.Secret, time.Now()))
	require.NoError(t, err)
	return r
}

func TestSignature(t *testing.T) {
	require.Equal(t, "b98f9b0717f59febccf1440067a7f50d9b31bdde", sign("76616", "123456", "1558350862502"))
	s := start(t)
	for want, h := range map[int]http.Header{
		0:   signed("secret", time.Now().Add(-time.Hour)),
		239: {},
		243: signed("secret", time.Now().Add(-3*time.Hour)),
		244: signed("other", time.Now()),
	} {
		r, err := post(t.Context(), s.URL+PathUserGroups, `{"userId":"a"}`, h)
		require.NoError(t, err)
		require.Equal(t, want, r.Code)
	}
	require.Equal(t, 4, s.Calls(PathUserGroups))
}

func TestAuthCodes(t *testing.T) {
	s := start(t)
	ask := func(code string) reply { return call(t, s, PathUserInfo, `{"authCode":"`+code+`"}`) }
	code := s.AuthCode("张三")
	require.NotEqual(t, code, s.AuthCode("张三"))
	for range 2 {
		require.JSONEq(t, `{"userId":"张三","displayName":"张三"}`, string(ask(code).Result))
	}
	require.Equal(t, 6, ask(s.AuthCodeValidFor("a", -time.Second)).Code)
	require.Equal(t, 6, ask((&Server{Secret: "other"}).AuthCode("a")).Code)
	require.Equal(t, 6, ask("AAAA").Code)
	require.Equal(t, 251, ask("").Code)
	require.Equal(t, http.StatusInternalServerError, ask("not base64!").Status)
}

func TestGroups(t *testing.T) {
	s := start(t)
	s.SetGroup("g", Group{Super: true, SharesHistory: true})
	s.SetMember("g", "a", Member{Joined: time.UnixMilli(1234)})
	s.SetMember("g", "b", Member{Removed: true})
	const a = `{"member_id":"a","alias":"","type":0,"extra":"","createDt":1234}`
	result := func(path, body string) string { return string(call(t, s, path, body).Result) }

	require.JSONEq(t, a, result(PathMember, `{"groupId":"g","memberId":"a"}`))
	require.JSONEq(t, `{"members":[`+a+`]}`, result(PathMembers, `{"groupId":"g"}`))
	require.JSONEq(t, `{"groupIds":["g"]}`, result(PathUserGroups, `{"userId":"a"}`))
	require.JSONEq(t, `{"groupIds":[]}`, result(PathUserGroups, `{"userId":"b"}`))
	require.JSONEq(t, `{"target_id":"g","name":"g","history_message":1,"super_group":true,"deleted":false}`,
		result(PathGroupInfo, `{"groupId":"g"}`))
	require.Equal(t, 253, call(t, s, PathMember, `{"groupId":"g","memberId":"b"}`).Code)
	require.Equal(t, 253, call(t, s, PathGroupInfo, `{"groupId":"none"}`).Code)
	require.Equal(t, 251, call(t, s, PathGroupInfo, `{`).Code)

	s.SetGroup("g", Group{Deleted: true})
	require.Equal(t, 253, call(t, s, PathMember, `{"groupId":"g","memberId":"a"}`).Code)
}

func TestFaults(t *testing.T) {
	s := start(t)
	const body = `{"userId":"a"}`
	s.SetMode(RateLimited)
	require.Equal(t, 250, call(t, s, PathUserGroups, body).Code)

	s.SetMode(Down)
	_, err := post(t.Context(), s.URL+PathUserGroups, body, signed(s.Secret, time.Now()))
	require.Error(t, err)

	s.SetMode(Stalled)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = post(ctx, s.URL+PathUserGroups, body, signed(s.Secret, time.Now()))
	require.ErrorIs(t, err, context.DeadlineExceeded)

	s.SetMode(Up)
	require.Equal(t, 0, call(t, s, PathUserGroups, body).Code)
}
