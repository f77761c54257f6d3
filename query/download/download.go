// Package download serves the kept files, by links that only a reader of their message is given.
package download

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/gofiber/fiber/v2"

	"wfarchive/internal/media"
	"wfarchive/internal/media/link"
	"wfarchive/internal/web"
)

const checkTimeout = 8 * time.Second

// errNotFound does not tell a recalled message from one that never was.
var errNotFound = web.Fail(fiber.StatusNotFound, "there is no such file, or its message is no longer shown")

// Gate decides who gets a file by one route.
type Gate struct {
	Library *media.Library
	Route   string
	// Admit is called once for each request, before anything is read.
	Admit func(ctx context.Context, c *fiber.Ctx, grant link.Grant) error
	// Shows reports whether the link's holder may read, now, a message that names the file.
	Shows func(ctx context.Context, grant link.Grant, record media.Record) (bool, error)
}

// Mount serves the gate's links. Downloads end with ctx.
func (g Gate) Mount(ctx context.Context, app *web.App) {
	app.Router.Get(g.Route+":token/:name", func(c *fiber.Ctx) error {
		err := g.serve(ctx, c)
		_, refused := errors.AsType[*web.Error](err)
		if _, plain := errors.AsType[*fiber.Error](err); err == nil || refused || plain {
			return err
		}
		return web.Unavailable("the file cannot be read now", err)
	})
}

func (g Gate) serve(node context.Context, c *fiber.Ctx) error {
	ctx, cancel := context.WithTimeout(node, checkTimeout)
	defer cancel()
	signer, err := g.Library.Signer(ctx)
	if err != nil {
		return err
	}
	grant, err := signer.Open(c.Params("token"), time.Now())
	if err == nil && grant.Route() != g.Route {
		err = link.ErrForged
	}
	if err != nil {
		return web.Fail(fiber.StatusForbidden, "%s", err)
	}
	if err := g.Admit(ctx, c, grant); err != nil {
		return err
	}
	records, err := media.Of(ctx, g.Library.Archive, []int64{grant.Mid})
	if err != nil {
		return err
	}
	record, _ := media.Find(records[grant.Mid], grant.Key)
	if record.State != media.Kept {
		return errNotFound
	}
	allowed := func() error {
		ctx, cancel := context.WithTimeout(node, checkTimeout)
		defer cancel()
		shown, err := g.Shows(ctx, grant, record)
		if err == nil && !shown {
			return errNotFound
		}
		return err
	}
	if err := allowed(); err != nil {
		return err
	}
	open := func(offset int64) (io.ReadCloser, error) { return g.Library.Open(node, record.File, offset) }
	return reply{file: record.File, name: record.FileName(), open: open, allowed: allowed}.send(c)
}
