// Package web is the HTTP server that every role runs: health probes, metrics,
// and the envelope and guards that all other routes share.
package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/adaptor"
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
	health   func() Health
	fiber    *fiber.App
	listener net.Listener
	log      *zerolog.Logger
	stopping <-chan struct{}
}

// New binds the port, so that a clash shows before any work starts.
func New(ctx context.Context, options Options) (*App, error) {
	app := &App{options: options, health: unmonitored, log: zerolog.Ctx(ctx), stopping: ctx.Done()}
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
func (a *App) Stopping() bool {
	select {
	case <-a.stopping:
		return true
	default:
		return false
	}
}
