// Package web is the HTTP server that every role runs: health probes, metrics,
// and the envelope and guards that all other routes share.
package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"regexp"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/adaptor"
	"github.com/gofiber/fiber/v2/middleware/cors"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"

	"wfarchive/internal/serverurl"
	"wfarchive/internal/stage"
)

const (
	// MaxBody is the largest request body, in bytes.
	MaxBody      = 64 << 10
	maxHeaders   = 16 << 10
	readTimeout  = 15 * time.Second
	writeTimeout = time.Minute
	idleTimeout  = 2 * time.Minute
	drainTimeout = 10 * time.Second
)

// Options configures an App.
type Options struct {
	// Listen is host:port.
	Listen string
	// TLSCert and TLSKey name PEM files. Without them the app speaks plain HTTP.
	TLSCert, TLSKey string
	// CORSOrigins lists the web origins that may call the API.
	CORSOrigins []string
	// AdminToken has both roles, under the name admin.
	AdminToken string
	// AdminTokens are each name:operator:token or name:auditor:token.
	AdminTokens []string
	// Stages are the pipeline stages that run in this process.
	Stages []*stage.Stage
	// Ping asks ClickHouse, and Record writes to the audit log. Both are nil on a node with no ClickHouse.
	Ping   func(context.Context) error
	Record func(ctx context.Context, actor, origin, action string, detail any) error
}

// App is a bound HTTP server. Add routes before Serve.
type App struct {
	// Router takes routes that do their own authentication.
	Router fiber.Router
	// Admin takes the operators' routes, under /api/admin. A request that is
	// not a GET is written to the audit log first.
	Admin fiber.Router
	// Audit takes the auditors' routes, under /api/audit. Every request is
	// written to the audit log first.
	Audit fiber.Router

	options  Options
	keys     keyring
	health   func() Health
	fiber    *fiber.App
	listener net.Listener
	log      *zerolog.Logger
	// ctx ends when the process is told to stop.
	ctx context.Context
}

// New binds the port, so that a clash shows before any work starts.
func New(ctx context.Context, options Options) (*App, error) {
	app := &App{options: options, health: unmonitored, log: zerolog.Ctx(ctx), ctx: ctx}
	app.fiber = fiber.New(fiber.Config{
		DisableStartupMessage: true,
		BodyLimit:             MaxBody,
		ReadBufferSize:        maxHeaders,
		ReadTimeout:           readTimeout,
		WriteTimeout:          writeTimeout,
		IdleTimeout:           idleTimeout,
		ErrorHandler:          app.replyError,
	})
	app.Router = app.fiber.Use(app.observe)
	if len(options.CORSOrigins) > 0 {
		allow, err := allowOrigins(options.CORSOrigins)
		if err != nil {
			return nil, err
		}
		app.fiber.Use(allow)
	}
	app.mountHealth()
	app.fiber.Get("/metrics", adaptor.HTTPHandler(promhttp.Handler()))
	if err := app.mountGuards(); err != nil {
		return nil, err
	}
	if err := app.listen(); err != nil {
		return nil, err
	}
	return app, nil
}

func (a *App) listen() error {
	var secure *tls.Config
	if a.options.TLSCert+a.options.TLSKey != "" {
		pair, err := serverurl.KeyPair(a.options.TLSCert, a.options.TLSKey)
		if err != nil {
			return fmt.Errorf("TLS needs a certificate and its key, each a PEM file: %w", err)
		}
		secure = &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}}
	}
	// An empty address would mean every interface.
	if a.options.Listen == "" {
		return errors.New("there is no address to listen on: set WFARCHIVE_LISTEN to host:port")
	}
	listener, err := net.Listen("tcp", a.options.Listen)
	if err != nil {
		return fmt.Errorf("%w: set WFARCHIVE_LISTEN to a free host:port", err)
	}
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	a.listener = listener
	return nil
}

// Addr returns the bound host:port.
func (a *App) Addr() string { return a.listener.Addr().String() }

// URL returns the app's base URL.
func (a *App) URL() string {
	if a.options.TLSCert != "" {
		return "https://" + a.Addr()
	}
	return "http://" + a.Addr()
}

// Serve answers requests until ctx ends, then lets those in flight finish.
func (a *App) Serve(ctx context.Context) error {
	served := make(chan error, 1)
	go func() { served <- a.fiber.Listener(a.listener) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	if err := a.fiber.ShutdownWithTimeout(drainTimeout); err != nil {
		a.log.Warn().Err(err).Msg("stopped with connections still open")
	}
	// The shutdown misses a listener that the server had not yet taken.
	a.Close()
	return <-served
}

// Close frees the port of an app that will not be served.
func (a *App) Close() { _ = a.listener.Close() }

// Stopping reports whether the process was told to stop.
func (a *App) Stopping() bool { return a.ctx.Err() != nil }

const preflightSeconds = 600

func allowOrigins(origins []string) (fiber.Handler, error) {
	allowed := map[string]bool{}
	for _, origin := range origins {
		origin = strings.ToLower(strings.TrimSuffix(strings.TrimSpace(origin), "/"))
		parsed, err := url.Parse(origin)
		if err != nil || parsed.Host == "" || origin != parsed.Scheme+"://"+parsed.Host || strings.Contains(origin, "*") {
			return nil, fmt.Errorf("%q is not a CORS origin: write each in full, as https://chat.example.com", origin)
		}
		allowed[origin] = true
	}
	return cors.New(cors.Config{
		AllowOriginsFunc: func(origin string) bool { return allowed[origin] },
		AllowMethods:     "GET,POST",
		AllowHeaders:     "authCode,Authorization,Content-Type,X-Request-ID",
		ExposeHeaders:    "Retry-After,X-Request-ID",
		MaxAge:           preflightSeconds,
	}), nil
}

var latency = promauto.NewHistogramVec(prometheus.HistogramOpts{
	Name:    "wfarchive_http_request_duration_seconds",
	Help:    "Time taken to answer a request, by route and HTTP status.",
	Buckets: []float64{.0002, .001, .0025, .005, .01, .025, .05, .1, .25, 1, 2.5, 10},
}, []string{"route", "status"})

var plainID = regexp.MustCompile(`^[\w.:-]{1,64}$`)

// requestID returns the reply's id, which is the caller's own if that is safe to log.
func requestID(c *fiber.Ctx) string {
	if id := c.GetRespHeader(fiber.HeaderXRequestID); id != "" {
		return id
	}
	id := c.Get(fiber.HeaderXRequestID)
	if id == "" || !plainID.MatchString(id) {
		id = strconv.FormatUint(rand.Uint64(), 36)
	}
	c.Set(fiber.HeaderXRequestID, id)
	return id
}

// observe names, times and logs each request. It records the route's pattern,
// since a path or a body may hold a user's text.
func (a *App) observe(c *fiber.Ctx) error {
	began, id := time.Now(), requestID(c)
	err := nextOrPanic(c)
	if err != nil {
		err = a.replyError(c, err)
	}
	route, status, took := c.Route().Path, c.Response().StatusCode(), time.Since(began)
	latency.WithLabelValues(route, strconv.Itoa(status)).Observe(took.Seconds())
	a.log.Debug().Str("request_id", id).Str("route", route).Int("status", status).Dur("ms", took).Msg("request")
	return err
}

func nextOrPanic(c *fiber.Ctx) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return c.Next()
}
