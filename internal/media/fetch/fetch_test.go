package fetch

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim/mediastore"
)

func fetcher(t testing.TB, limits Limits, from ...string) *Fetcher {
	prefixes, err := ParsePrefixes(from)
	require.NoError(t, err)
	return New(prefixes, limits)
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func get(t *testing.T, f *Fetcher, url string) ([]byte, error) {
	body, err := f.Open(t.Context(), url)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func requireFails(t *testing.T, want Kind, f *Fetcher, url string) {
	t.Helper()
	_, err := get(t, f, url)
	failure, ok := errors.AsType[*Error](err)
	require.True(t, ok, "%s gave %v", url, err)
	require.Equal(t, want, failure.Kind, "%s: %s", url, failure)
	require.NotContains(t, failure.Reason, "/fs")
}

func TestWildfiresUnescapedNames(t *testing.T) {
	media, err := mediastore.Start()
	require.NoError(t, err)
	defer media.Close()
	f := fetcher(t, Limits{}, media.Prefix())
	for _, name := range []string{"a.png", "报价 单 (2).xlsx", "100% 完成.txt", "50%25.txt", "第#1号.txt", "why?.txt", "a..b", "none", `[草稿]"a"|b;c.txt`} {
		got, err := get(t, f, media.Upload(mediastore.File, name, []byte(name)))
		require.NoError(t, err, name)
		require.Equal(t, name, string(got))
	}
	requireFails(t, Gone, f, media.Upload(mediastore.File, "c++.txt", []byte("x")))

	url := media.Upload(mediastore.Image, "图.png", mediastore.Picture(1))
	got, err := get(t, f, strings.Replace(url, "图", "%E5%9B%BE", 1))
	require.NoError(t, err)
	require.Equal(t, mediastore.Picture(1), got)
	media.Down.Store(true)
	requireFails(t, Outage, f, url)
	media.Down.Store(false)
	media.Drop(url)
	requireFails(t, Gone, f, url)
	media.Close()
	requireFails(t, Outage, f, url)
}

func TestNoRequestLeavesThePrefixes(t *testing.T) {
	var strays atomic.Int64
	other := serve(t, func(http.ResponseWriter, *http.Request) { strays.Add(1) })
	store := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.EscapedPath() {
		case "/fs/file":
			_, _ = io.WriteString(w, "content")
		case "/fs/go":
			w.Header().Set("Location", r.URL.Query().Get("to"))
			w.WriteHeader(http.StatusFound)
		case "/fs/loop":
			http.Redirect(w, r, "/fs/loop", http.StatusFound)
		default:
			if !strings.HasPrefix(r.URL.Path, "/fs/go?") {
				strays.Add(1)
			}
			http.NotFound(w, r)
		}
	})
	f := fetcher(t, Limits{}, store+"/fs")
	host := strings.TrimPrefix(store, "http://")
	for _, outside := range []string{
		other + "/fs/file", store, store + "/private", store + "/fsx/file", store + "/fs", "https://" + host + "/fs/file",
		store + "/fs/../private", store + "/fs/%2e%2e/private", store + "/fs/%252e%252E/private", store + "/fs/..%2fprivate",
		store + `/fs/..\private`, store + "/fs/..;/private", store + "/fs%2Ffile/x", store + "/private?/../fs/file", store + "/private#/../fs/file",
		store + "@" + strings.TrimPrefix(other, "http://") + "/fs/file", "http://name:word@" + host + "/fs/file", "ftp://" + host + "/fs/file",
	} {
		require.Empty(t, f.Of(outside), outside)
		requireFails(t, Refused, f, outside)
		requireFails(t, Refused, f, store+"/fs/go?to="+url.QueryEscape(outside))
	}
	requireFails(t, Refused, f, store+"/fs/file\r\nHost: x")
	requireFails(t, Refused, f, store+"/fs/loop")
	require.Zero(t, strays.Load())

	for _, inside := range []string{" HTTP://" + host + "/fs/file ", store + "/x/../fs/./file", store + "/fs/go?to=/fs/file"} {
		got, err := get(t, f, inside)
		require.NoError(t, err, inside)
		require.Equal(t, "content", string(got))
	}
}

func TestFailuresAndLimits(t *testing.T) {
	store := serve(t, func(w http.ResponseWriter, r *http.Request) {
		flush := w.(http.Flusher).Flush
		switch name := path.Base(r.URL.Path); name {
		case "declared":
			w.Header().Set("Content-Length", "1001")
		case "full":
			_, _ = w.Write(make([]byte, 1000))
		case "short":
			w.Header().Set("Content-Length", "10")
			_, _ = io.WriteString(w, "half")
		case "endless", "drip":
			for r.Context().Err() == nil {
				_, _ = io.WriteString(w, "x")
				flush()
				if name == "drip" {
					time.Sleep(20 * time.Millisecond)
				}
			}
		case "stalls":
			flush()
			<-r.Context().Done()
		case "silent":
			<-r.Context().Done()
		default:
			status, _ := strconv.Atoi(name)
			w.WriteHeader(status)
		}
	})
	f := fetcher(t, Limits{Bytes: 1000}, store)
	for name, want := range map[string]Kind{
		"404": Gone, "410": Gone, "403": Refused, "206": Refused, "500": Outage, "503": Outage, "429": Outage,
		"declared": Refused, "endless": Refused, "short": Outage,
	} {
		requireFails(t, want, f, store+"/fs/"+name)
	}
	got, err := get(t, f, store+"/fs/full")
	require.NoError(t, err)
	require.Len(t, got, 1000)

	hasty := fetcher(t, Limits{Silence: 100 * time.Millisecond, Time: 200 * time.Millisecond}, store)
	for _, name := range []string{"silent", "stalls", "drip"} {
		requireFails(t, Outage, hasty, store+"/fs/"+name)
	}
}

func TestTheRateIsLimited(t *testing.T) {
	store := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 4*chunk)) })
	began := time.Now()
	_, err := get(t, fetcher(t, Limits{BytesPerSecond: 10 * chunk}, store), store+"/file")
	require.NoError(t, err)
	require.Greater(t, time.Since(began), 250*time.Millisecond)
}

func TestPrefixes(t *testing.T) {
	f := fetcher(t, Limits{}, " HTTPS://Media.Example.com:443/图片 ", "", "http://im.example.com")
	require.NotEmpty(t, f.Of("https://media.example.com/%E5%9B%BE%E7%89%87/a.png"))
	require.Equal(t, "http://im.example.com/", f.Of("http://IM.example.com:80/a.png"))
	require.Empty(t, f.Of("http://im.example.com.example.net/a.png"))
	for _, bad := range []string{"im.example.com/fs", "http://", "http://*.example.com/", "http://a:b@example.com/", "http://example.com/?a"} {
		_, err := ParsePrefixes([]string{bad})
		require.ErrorContains(t, err, "entry 1 of media_from", bad)
	}
	require.Equal(t, "http://im.example.com/fs/", Suggest("http://im.example.com:80/fs/1/2026/a b.png"))
	require.Equal(t, "https://media.example.com/", Suggest("https://media.example.com/a.png"))
	require.Empty(t, Suggest("https://media.example.com/$HOME/a.png"))
}

// FuzzReadings makes no request: it judges what would be sent.
func FuzzReadings(f *testing.F) {
	for _, seed := range []string{"/fs/a b%.png", "/fs/%2e%2e/x", "/fs/a?b#c", "/x/../fs/a", "@example.net/fs/a", "/fs//../../a"} {
		f.Add(seed)
	}
	prefixes := fetcher(f, Limits{}, "http://im.example.com/fs/").Prefixes
	f.Fuzz(func(t *testing.T, rest string) {
		for _, address := range readings("http://im.example.com" + rest) {
			if prefixes.over(address) == nil {
				continue
			}
			sent, err := url.ParseRequestURI(address.RequestURI())
			require.NoError(t, err)
			require.Equal(t, "im.example.com", address.Host)
			require.True(t, strings.HasPrefix(path.Clean(strings.ReplaceAll(sent.Path, `\`, "/"))+"/", "/fs/"), sent)
			require.NotContains(t, address.RequestURI(), " ")
		}
	})
}
