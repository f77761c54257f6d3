package console

import (
	"context"
	"encoding/json"
	"time"

	"github.com/gofiber/fiber/v2"

	"wfarchive/internal/web"
)

const (
	listedLetters = 200
	listTimeout   = 8 * time.Second
	// retryTimeout leaves time to reply before the server's write deadline.
	retryTimeout = 50 * time.Second
	unreadable   = "the dead letters cannot be read"
)

// letter leaves out the record's key and value, which an operator may not read.
type letter struct {
	ID       string    `ch:"id" json:"id"`
	Bytes    uint64    `ch:"bytes" json:"bytes"`
	Error    string    `ch:"error" json:"error"`
	StoredAt time.Time `ch:"stored_at" json:"storedAt"`
}

func (o Options) listLetters(ctx context.Context, c *fiber.Ctx) error {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	total, err := o.Archive.CountDeadLetters(ctx)
	if err != nil {
		return web.Unavailable(unreadable, err)
	}
	letters := []letter{}
	err = o.Archive.Select(ctx, &letters, `SELECT id, length(value) AS bytes, error, stored_at
		FROM dead_letters FINAL ORDER BY stored_at DESC, id LIMIT ?`, listedLetters)
	if err != nil {
		return web.Unavailable(unreadable, err)
	}
	return web.Reply(c, fiber.Map{"total": total, "letters": letters})
}

func (o Options) retryLetters(ctx context.Context, c *fiber.Ctx) error {
	var request struct {
		IDs []string `json:"ids"`
	}
	if json.Unmarshal(c.Body(), &request) != nil || request.IDs == nil {
		return web.Fail(fiber.StatusBadRequest, `send {"ids": ["ID"]}, or {"ids": []} to retry all`)
	}
	ctx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	if len(request.IDs) > 0 {
		var found uint8
		err := o.Archive.QueryRow(ctx, "SELECT hasAll(groupArray(id), ?) FROM dead_letters", request.IDs).Scan(&found)
		if err != nil {
			return web.Unavailable(unreadable, err)
		}
		if found == 0 {
			return web.Fail(fiber.StatusNotFound, "there is no such dead letter: it may have been stored or dropped meanwhile")
		}
	}
	stored, left, err := o.Retry(ctx, o.Archive, request.IDs)
	if err != nil {
		return web.Unavailable("the retry did not finish, and no letter is lost: try again, or run `wfarchive dlq retry`", err)
	}
	return web.Reply(c, fiber.Map{"stored": stored, "left": left})
}
