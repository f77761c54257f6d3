package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/gofiber/fiber/v2"

	"wfarchive/internal/deletes"
	"wfarchive/internal/fault"
	"wfarchive/internal/web"
	"wfarchive/schema"
)

// requestTimeout allows for counting a large archive.
const requestTimeout = 10 * time.Minute

// Mount adds the routes to the operators' guard, which logs each change first.
// A sink then takes what they remove out of the files.
func Mount(ctx context.Context, admin fiber.Router, desk Desk) {
	answer := func(c *fiber.Ctx, work func(context.Context) (any, error)) error {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		data, err := work(ctx)
		if refusal, ok := errors.AsType[*fault.Refusal](err); ok {
			return web.Fail(fiber.StatusBadRequest, "%s", refusal)
		}
		if err != nil {
			return web.Unavailable("the archive or the stream does not answer: look in the ledger before trying again", err)
		}
		return web.Reply(c, data)
	}
	for path, list := range map[string]Listing{"/ledger": Desk.Ledger, "/retention": Desk.Retention, "/holds": Desk.Holds} {
		admin.Get(path, func(c *fiber.Ctx) error {
			return answer(c, func(ctx context.Context) (any, error) { return list(desk, ctx) })
		})
	}
	admin.Get("/deletes", func(c *fiber.Ctx) error {
		return answer(c, func(ctx context.Context) (any, error) { return deletes.List(ctx, desk.Archive) })
	})
	for path, act := range map[string]Action{
		"/retention": Desk.SetRetention, "/retention/clear": Desk.ClearRetention,
		"/holds": Desk.AddHold, "/holds/lift": Desk.LiftHold, "/erase": Desk.Erase,
		"/deletes/accept": Desk.AcceptPurge, "/deletes/reject": Desk.RejectPurge, "/hide": Desk.Hide, "/revoke": Desk.Revoke,
	} {
		admin.Post(path, func(c *fiber.Ctx) error {
			request, err := ParseRequest(c.Body())
			if err != nil {
				return web.Fail(fiber.StatusBadRequest, "the request body is wrong: %v", err)
			}
			signed := desk
			signed.Decide = func(ctx context.Context, decision *schema.Decision) error {
				decision.Actor = web.Caller(c)
				return desk.Decide(ctx, decision)
			}
			return answer(c, func(ctx context.Context) (any, error) { return act(signed, ctx, request) })
		})
	}
}
