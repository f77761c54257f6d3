package web_test

import (
	"bufio"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/internal/serverurl"
	"wfarchive/internal/stage"
	"wfarchive/internal/web"
)

type server struct {
	*web.App
	t      *testing.T
	client *http.Client
	stop   func()
}

func serve(t *testing.T, options web.Options, mount ...func(*web.App)) *server {
	ctx, stop := context.WithCancel(t.Context())
	options.Listen = "127.0.0.1:0"
	app, err := web.New(ctx, options)
	require.NoError(t, err)
	app.Admin.Get("/secret", func(c *fiber.Ctx) error { return web.Reply(c, "granted") })
	app.Router.Post("/panic", func(*fiber.Ctx) error { panic("private detail") })
	for _, add := range mount {
		add(app)
	}
	served := make(chan error)
	go func() { served <- app.Serve(ctx) }()
	t.Cleanup(func() { stop(); require.NoError(t, <-served) })
	return &server{app, t, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, stop}
}

func (s *server) do(method, path, body string, headers ...string) (status int, text string, header http.Header) {
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.URL()+path, strings.NewReader(body))
	require.NoError(s.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := s.client.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	read, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return response.StatusCode, string(read), response.Header
}

func (s *server) expect(path string, status int, parts ...string) string {
	s.t.Helper()
	got, text, _ := s.do(http.MethodGet, path, "")
	require.Equal(s.t, status, got, text)
	for _, part := range parts {
		require.Contains(s.t, text, part)
	}
	return text
}

func TestErrorsUseTheEnvelope(t *testing.T) {
	s := serve(t, web.Options{})
	for _, c := range []struct {
		method, path, want string
	}{
		{"GET", "/nowhere", `{"code":404,"message":"Not Found"`},
		{"GET", "/panic", `{"code":405,"message":"Method Not Allowed"`},
		{"POST", "/panic", `{"code":500,"message":"internal error"`},
	} {
		_, text, header := s.do(c.method, c.path, "")
		require.Equal(t, c.want+`,"data":null,"requestId":"`+header.Get("X-Request-ID")+`"}`, text)
	}
	for id, kept := range map[string]bool{"proxy-17": true, `"quoted" text`: false} {
		_, _, header := s.do("GET", "/api/health/ping", "", "X-Request-ID", id)
		require.NotEmpty(t, header.Get("X-Request-ID"))
		require.Equal(t, kept, header.Get("X-Request-ID") == id)
	}
	require.NotContains(t, s.expect("/metrics", 200, `wfarchive_http_request_duration_seconds_count{route="/panic",status="500"}`), "nowhere")
}

// The body is not sent: the server closes at once, which would fail a client that is still writing.
func TestALargeBodyIsRefusedByItsLength(t *testing.T) {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", serve(t, web.Options{}).Addr())
	require.NoError(t, err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "POST /panic HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n", web.MaxBody+1)
	require.NoError(t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, `{"code":413,"message":"the request body is over 64 KiB","data":null,"requestId":"`+response.Header.Get("X-Request-ID")+`"}`, string(text))
}

func TestAdminToken(t *testing.T) {
	guarded, off := serve(t, web.Options{AdminToken: "right"}), serve(t, web.Options{})
	for authorization, want := range map[string]int{"Bearer right": 200, "bearer right": 200, "Bearer wrong": 401, "Basic right": 401, "Bearer ": 401, "": 401} {
		for _, path := range []string{"/api/admin/secret", "/API/Admin/secret/"} {
			status, _, _ := guarded.do("GET", path, "", "Authorization", authorization)
			require.Equal(t, want, status, authorization)
			status, _, _ = off.do("GET", path, "", "Authorization", authorization)
			require.Equal(t, 403, status, authorization)
		}
	}
}

func TestCORS(t *testing.T) {
	listed, none := serve(t, web.Options{CORSOrigins: []string{"https://Chat.example.com/"}}), serve(t, web.Options{})
	allowed := func(s *server, origin string) string {
		_, _, header := s.do("OPTIONS", "/panic", "", "Origin", origin, "Access-Control-Request-Method", "POST")
		return header.Get("Access-Control-Allow-Origin")
	}
	require.Equal(t, "https://chat.example.com", allowed(listed, "https://chat.example.com"))
	require.Empty(t, allowed(listed, "https://other.example.com"))
	require.Empty(t, allowed(none, "https://chat.example.com"))
	for _, origin := range []string{"*", "chat.example.com", "https://chat.example.com/app"} {
		_, err := web.New(t.Context(), web.Options{Listen: "127.0.0.1:0", CORSOrigins: []string{origin}})
		require.ErrorContains(t, err, "not a CORS origin")
	}
}

func TestATroubleShowsButLeavesTheNodeReady(t *testing.T) {
	ingest := stage.New("ingest")
	var troubles atomic.Pointer[[]string]
	troubles.Store(new([]string))
	s := serve(t, web.Options{Stages: []*stage.Stage{ingest}}, func(app *web.App) {
		app.ReportHealth(func() web.Health { return web.Health{Troubles: *troubles.Load(), Running: true} })
	})
	require.NotContains(t, s.expect("/api/health/detail", 200, `"status":"UP"`, `"nodeType":"SYNC"`, `"running":true`), "clickhouse")

	ctx, stop := context.WithCancel(t.Context())
	ingest.Supervise(ctx, func(context.Context) error {
		if ingest.Status().State == stage.Halted {
			stop()
		}
		return fault.Haltf("repair it", "mysql://root:hunter2@db/wfchat lost its log")
	})
	stop()
	troubles.Store(&[]string{"one", "two"})
	s.expect("/api/health/detail", 200, `"status":"WARN"`, `"reason":"one; two"`, `"healthy":false`, "mysql://db/wfchat lost its log: repair it", `"totalFailed":1`)
	s.expect("/api/health/ready", 200, `"ready":true`)
}

func TestProbesFollowClickHouse(t *testing.T) {
	url := testenv.ClickHouse(t)
	store, err := archive.Connect(url)
	require.NoError(t, err)
	defer store.Close()
	s := serve(t, web.Options{Ping: store.Ping})
	// The database does not exist yet.
	s.expect("/api/health/ready", 503, `"ready":false`, "ClickHouse")
	s.expect("/api/health/check", 503, `"clickhouse":"DOWN"`)
	s.expect("/api/health/detail", 503, `"status":"DOWN"`, "reason")
	s.expect("/api/health/live", 200, `"alive":true`)
	s.expect("/api/health/ping", 200, "pong")
	require.NoError(t, migrate.Run(t.Context(), store))
	s.expect("/api/health/ready", 200, `"ready":true`)
	s.expect("/api/health/check", 200, `"clickhouse":"UP"`, `"nodeType":"QUERY"`)
}

func TestProbesDoNotWaitForAHandshake(t *testing.T) {
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	store, err := archive.Connect("clickhouse://" + silent.Addr().String() + "/archive?dial_timeout=1h")
	require.NoError(t, err)
	defer store.Close()
	s := serve(t, web.Options{Ping: store.Ping})
	s.client.Timeout = time.Minute
	s.expect("/api/health/ready", 503, "ClickHouse")
}

func TestStopFinishesRequestsInFlight(t *testing.T) {
	entered, stopped := make(chan struct{}), make(chan struct{})
	s := serve(t, web.Options{}, func(app *web.App) {
		app.Router.Get("/slow", func(c *fiber.Ctx) error {
			close(entered)
			<-c.Context().Done()
			return web.Reply(c, "finished")
		})
	})
	go func() { <-entered; s.stop(); close(stopped) }()
	s.expect("/slow", 200, "finished")
	<-stopped
	require.True(t, s.Stopping())
}

func TestListening(t *testing.T) {
	_, err := web.New(t.Context(), web.Options{Listen: serve(t, web.Options{}).Addr()})
	require.ErrorContains(t, err, "address already in use: set WFARCHIVE_LISTEN")

	ctx, stop := context.WithCancel(t.Context())
	app, err := web.New(ctx, web.Options{Listen: "127.0.0.1:0"})
	require.NoError(t, err)
	stop()
	require.NoError(t, app.Serve(ctx), "a stop before serving")
}

func TestTLS(t *testing.T) {
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	options := web.Options{TLSCert: filepath.Join(t.TempDir(), "cert.pem"), TLSKey: filepath.Join(t.TempDir(), "key.pem")}
	_, err = web.New(t.Context(), options)
	require.ErrorContains(t, err, "cert.pem")
	for _, mark := range []string{"", "\uFEFF"} {
		require.NoError(t, errors.Join(
			os.WriteFile(options.TLSCert, append([]byte(mark), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})...), 0o600),
			os.WriteFile(options.TLSKey, append([]byte(mark), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600)))
		s := serve(t, options)
		secure, err := serverurl.TLSConfig(url.Values{"tls-ca": {options.TLSCert}, "tls-cert": {options.TLSCert}, "tls-key": {options.TLSKey}})
		require.NoError(t, err)
		s.client.Transport = &http.Transport{DisableKeepAlives: true, TLSClientConfig: secure}
		s.expect("/api/health/ping", 200, "pong")
	}
}
