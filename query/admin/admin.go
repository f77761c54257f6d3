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
	"wfarchive/internal/people"
	"wfarchive/internal/seal"
	"wfarchive/internal/web"
)

// Options says what the routes work on.
type Options struct {
	Ledger ledger.Service
	// Snapshot returns the state of the pipeline.
	Snapshot func() any
	// Retry stores the dead letters that now can be. No ids means all.
	Retry func(ctx context.Context, a *archive.Archive, ids []string) (stored, left int, err error)
	Tasks Tasks
	// Timeout is the deadline of a quick read. It is 8 s if unset.
	Timeout time.Duration
}

// Mount adds a query node's routes. Changes in flight end with ctx.
func Mount(ctx context.Context, server *web.App, o Options) error {
	o.Timeout = cmp.Or(o.Timeout, 8*time.Second)
	MountLedger(ctx, server, o.Ledger)
	server.Admin.Get("/pipeline", func(c *fiber.Ctx) error { return web.Reply(c, o.Snapshot()) })
	server.Admin.Get("/dead-letters", web.Get(ctx, web.Policy{Timeout: o.Timeout, Explain: web.Outage(unreadable)}, o.listLetters))
	server.Admin.Post("/dead-letters/retry", web.Handle(ctx, retryPolicy, o.retryLetters))
	server.Admin.Post("/dead-letters/drop", web.Handle(ctx, dropPolicy, o.dropLetters))
	server.Admin.Get("/seals", web.Get(ctx, web.Policy{Timeout: o.Timeout, Explain: web.ArchiveOutage}, func(ctx context.Context) (seal.Status, error) {
		return seal.ReadStatus(ctx, o.Ledger.Archive)
	}))
	o.mountTasks(ctx, server)
	// These go on answering while the node stops.
	return mountStatus(context.WithoutCancel(ctx), server, o.Ledger.Archive, o.Timeout)
}

// ledgerPolicy allows for counting a large archive.
var ledgerPolicy = web.Policy{Timeout: 10 * time.Minute, Explain: web.Outage("the archive or the stream does not answer: look in the ledger before trying again")}

var peoplePolicy = web.Policy{Timeout: 50 * time.Second, Explain: web.ArchiveOutage}

// MountLedger adds the routes for decisions, which a sink's node has too. The
// active sink takes what they remove out of the files.
func MountLedger(ctx context.Context, server *web.App, service ledger.Service) {
	server.Admin.Get("/ledger", web.Get(ctx, ledgerPolicy, service.Ledger))
	server.Admin.Get("/decisions", web.Get(ctx, ledgerPolicy, service.History))
	server.Admin.Get("/retention", web.Get(ctx, ledgerPolicy, service.Retention))
	server.Admin.Get("/holds", web.Get(ctx, ledgerPolicy, service.Holds))
	server.Admin.Get("/deletes", web.Get(ctx, ledgerPolicy, service.Purges))
	server.Admin.Post("/people", web.Handle(ctx, peoplePolicy, func(ctx context.Context, search people.Search) (people.Found, error) {
		return people.Find(ctx, service.Archive, search)
	}))
	for path, act := range map[string]ledger.Action{
		"/retention": ledger.Service.SetRetention, "/retention/clear": ledger.Service.ClearRetention,
		"/holds": ledger.Service.AddHold, "/holds/lift": ledger.Service.LiftHold, "/erase": ledger.Service.Erase,
		"/deletes/accept": ledger.Service.AcceptPurge, "/deletes/reject": ledger.Service.RejectPurge, "/hide": ledger.Service.Hide, "/revoke": ledger.Service.Revoke,
	} {
		server.Admin.Post(path, func(c *fiber.Ctx) error {
			signed := service
			signed.Actor = web.Caller(c)
			return web.Handle(ctx, ledgerPolicy, func(ctx context.Context, r ledger.Request) (*ledger.Outcome, error) { return act(signed, ctx, r) })(c)
		})
	}
}
