// Package admin serves every route of the operators, under /api/admin. The guard in
// package web has checked the role, and logged any change, before one of them runs.
package admin

import (
	"cmp"
	"context"
	"time"

	"github.com/gofiber/fiber/v2"

	"wfarchive/internal/archive"
	"wfarchive/internal/ledger"
	"wfarchive/internal/web"
)

// Options says what the routes work on.
type Options struct {
	Ledger ledger.Service
	// Snapshot returns the state of the pipeline.
	Snapshot func() any
	// Retry stores the dead letters that now can be. No ids means all.
	Retry func(ctx context.Context, a *archive.Archive, ids []string) (stored, left int, err error)
	// Timeout is the deadline of a quick read. It is 8 s if unset.
	Timeout time.Duration
}

// Mount adds a query node's routes. Changes in flight end with ctx.
func Mount(ctx context.Context, server *web.App, o Options) error {
	o.Timeout = cmp.Or(o.Timeout, 8*time.Second)
	MountLedger(ctx, server, o.Ledger)
	server.Admin.Get("/pipeline", func(c *fiber.Ctx) error { return web.Reply(c, o.Snapshot()) })
	server.Admin.Get("/dead-letters", web.Handle(ctx, web.Policy{Timeout: o.Timeout, Explain: web.Outage(unreadable)}, o.listLetters))
	server.Admin.Post("/dead-letters/retry", web.Handle(ctx, retryPolicy, o.retryLetters))
	// These go on answering while the node stops.
	return mountStatus(context.WithoutCancel(ctx), server, o.Ledger.Archive, o.Timeout)
}
