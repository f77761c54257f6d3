package admin

import (
	"context"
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

type retryRequest struct {
	IDs []string `json:"ids"`
}

func (o Options) retryLetters(ctx context.Context, request retryRequest) (fiber.Map, error) {
	if request.IDs == nil {
		return nil, fault.Refusef(`send {"ids": ["ID"]}, or {"ids": []} to retry all`)
	}
	if len(request.IDs) > 0 {
		var found uint8
		err := o.Ledger.Archive.QueryRow(ctx, "SELECT hasAll(groupArray(id), ?) FROM dead_letters", request.IDs).Scan(&found)
		if err != nil {
			return nil, web.Unavailable(unreadable, err)
		}
		if found == 0 {
			return nil, web.Fail(fiber.StatusNotFound, "there is no such dead letter: it may have been stored or dropped meanwhile")
		}
	}
	stored, left, err := o.Retry(ctx, o.Ledger.Archive, request.IDs)
	return fiber.Map{"stored": stored, "left": left}, err
}
