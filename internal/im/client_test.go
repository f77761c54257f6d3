package im_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim/imapi"
	"wfarchive/internal/im"
)

func start(t *testing.T) (*imapi.Server, *im.Client) {
	server := imapi.Start("secret")
	t.Cleanup(server.Close)
	client, err := im.New(server.URL+"/", server.Secret)
	require.NoError(t, err)
	return server, client
}

func TestLookUpsAreMergedAndRemembered(t *testing.T) {
	server, client := start(t)
	for code, want := range map[string]string{server.AuthCode("张三"): "张三", "AAAA": ""} {
		var all sync.WaitGroup
		for range 50 {
			all.Go(func() {
				user, err := client.User(t.Context(), code)
				assert.NoError(t, err)
				assert.Equal(t, want, user)
			})
		}
		all.Wait()
	}
	require.Equal(t, 2, server.Calls(imapi.PathUserInfo))
}

func TestStanding(t *testing.T) {
	server, client := start(t)
	joined := time.UnixMilli(1_700_000_000_000)
	server.SetGroup("open", imapi.Group{SharesHistory: true})
	server.SetGroup("dismissed", imapi.Group{Deleted: true})
	for _, group := range []string{"open", "closed", "dismissed"} {
		server.SetMember(group, "ann", imapi.Member{Joined: joined})
	}
	server.SetMember("left", "ann", imapi.Member{Removed: true})
	for group, want := range map[string]im.Standing{
		"open": {Member: true, Since: time.UnixMilli(0)}, "closed": {Member: true, Since: joined},
		"dismissed": {}, "left": {}, "unknown": {},
	} {
		got, err := client.Standing(t.Context(), group, "ann")
		require.NoError(t, err)
		require.WithinRange(t, got.Until, time.Now(), time.Now().Add(30*time.Second))
		got.Until = time.Time{}
		require.Equal(t, want, got, group)
	}
}

func TestOddRepliesIdentifyNobody(t *testing.T) {
	var body atomic.Pointer[string]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, *body.Load()) }))
	defer server.Close()
	for reply, outage := range map[string]bool{
		`<html>`: true, `{"result":{"userId":"ann"}}`: true, `{"code":1,"result":{"userId":"ann"}}`: true,
		`{"code":0}`: false, `{"code":0,"result":{}}`: false, `{"code":6,"result":{"userId":"ann"}}`: false,
	} {
		body.Store(&reply)
		client, err := im.New(server.URL, "secret")
		require.NoError(t, err)
		user, err := client.User(t.Context(), "AAAA")
		require.Empty(t, user, reply)
		require.Equal(t, outage, err != nil, reply)
	}
}

func TestAFloodOfInvalidCodesIsShedAndValidOnesPass(t *testing.T) {
	server, client := start(t)
	ask := func(host int, code string) error {
		_, err := client.User(im.From(t.Context(), netip.AddrFrom4([4]byte{10, 0, byte(host >> 8), byte(host)})), code)
		return err
	}
	flood := func(host func(i int) int) (passed float64) {
		for i := range 2000 {
			if !errors.Is(ask(host(i), rand.Text()[:24]), im.ErrShed) {
				passed++
			}
		}
		return passed
	}
	began := time.Now()
	refilled := func() float64 { return 50 * time.Since(began).Seconds() }
	for range 200 {
		require.NoError(t, ask(1, rand.Text()[:24]))
	}
	require.NoError(t, ask(1, server.AuthCode("a neighbour")), "the node has allowance to spare")
	passed := 200 + flood(func(int) int { return 1 })
	// The address's own allowance refills too, at a fraction of the node's rate.
	require.LessOrEqual(t, passed, 251+1.1*refilled())
	for i := range 700 {
		require.NoError(t, ask(2, server.AuthCode(fmt.Sprint("user", i))))
	}
	passed += flood(func(i int) int { return 3 + i })
	require.LessOrEqual(t, passed, 500+refilled(), "from many addresses")
	require.NoError(t, ask(2, server.AuthCode("ann")))
}
