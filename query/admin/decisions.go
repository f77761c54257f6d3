package admin

import (
	"context"
	"time"

	"github.com/gofiber/fiber/v2"

	"wfarchive/internal/deletes"
	"wfarchive/internal/ledger"
	"wfarchive/internal/web"
)

// ledgerPolicy allows for counting a large archive.
var ledgerPolicy = web.Policy{Timeout: 10 * time.Minute, Explain: web.Outage("the archive or the stream does not answer: look in the ledger before trying again")}

// MountLedger adds the routes for decisions, which a sink's node has too. The
// active sink takes what they remove out of the files.
func MountLedger(ctx context.Context, server *web.App, service ledger.Service) {
	for path, list := range map[string]ledger.Listing{"/ledger": ledger.Service.Ledger, "/retention": ledger.Service.Retention, "/holds": ledger.Service.Holds} {
		server.Admin.Get(path, web.Handle(ctx, ledgerPolicy, func(ctx context.Context, _ web.None) ([]ledger.Entry, error) { return list(service, ctx) }))
	}
	server.Admin.Get("/deletes", web.Handle(ctx, ledgerPolicy, func(ctx context.Context, _ web.None) ([]deletes.Purge, error) {
		return deletes.List(ctx, service.Archive)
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
