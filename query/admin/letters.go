package admin

import (
	"context"
	"errors"
	"time"

	"github.com/gofiber/fiber/v2"

	"wfarchive/internal/fault"
	"wfarchive/internal/web"
)

const (
	listedLetters = 200
	unreadable    = "the dead letters cannot be read"
)

// retryPolicy leaves time to reply before the server's write deadline.
var retryPolicy = web.Policy{Timeout: 50 * time.Second, Explain: web.Outage("the retry did not finish, and no letter is lost: try again, or run `wfarchive dlq retry`")}

var dropPolicy = web.Policy{Timeout: retryPolicy.Timeout, Explain: web.ArchiveOutage}

// letter leaves out the record's key and value, which an operator may not read.
type letter struct {
	ID       string    `ch:"id" json:"id"`
	Bytes    uint64    `ch:"bytes" json:"bytes"`
	Error    string    `ch:"error" json:"error"`
	StoredAt time.Time `ch:"stored_at" json:"storedAt"`
}

func (o Options) listLetters(ctx context.Context) (fiber.Map, error) {
	total, err := o.Ledger.Archive.CountDeadLetters(ctx)
	if err != nil {
		return nil, err
	}
	letters := []letter{}
	err = o.Ledger.Archive.Select(ctx, &letters, `SELECT id, length(value) AS bytes, error, stored_at
		FROM dead_letters FINAL ORDER BY stored_at DESC, id LIMIT ?`, listedLetters)
	return fiber.Map{"total": total, "letters": letters}, err
}

type lettersRequest struct {
	IDs []string `json:"ids"`
}

func (o Options) retryLetters(ctx context.Context, request lettersRequest) (fiber.Map, error) {
	if request.IDs == nil {
		return nil, fault.Refusef(`send {"ids": ["ID"]}, or {"ids": []} to retry all`)
	}
	if err := o.findLetters(ctx, request.IDs); err != nil {
		return nil, err
	}
	stored, left, err := o.Retry(ctx, o.Ledger.Archive, request.IDs)
	return fiber.Map{"stored": stored, "left": left}, err
}

func (o Options) dropLetters(ctx context.Context, request lettersRequest) (fiber.Map, error) {
	if len(request.IDs) == 0 {
		return nil, fault.Refusef(`name each letter to drop: send {"ids": ["ID"]}`)
	}
	if err := o.findLetters(ctx, request.IDs); err != nil {
		return nil, err
	}
	return fiber.Map{"ids": request.IDs}, o.Ledger.Archive.RemoveDeadLetters(ctx, request.IDs)
}

func (o Options) findLetters(ctx context.Context, ids []string) error {
	err := o.Ledger.Archive.CheckDeadLetters(ctx, ids)
	if refusal, ok := errors.AsType[*fault.Refusal](err); ok {
		unknown := web.Fail(fiber.StatusNotFound, "%s", err)
		unknown.Reason = refusal.Code
		return unknown
	}
	return err
}
