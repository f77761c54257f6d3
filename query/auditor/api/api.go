// Package api serves the auditors' endpoints. The guard in package web has
// checked the role and written the audit log before any of them runs.
package api

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"wfarchive/internal/auditlog"
	"wfarchive/internal/fault"
	"wfarchive/internal/im"
	"wfarchive/internal/web"
	"wfarchive/query/auditor"
	"wfarchive/query/auditor/export"
)

const (
	// An auditor's read may scan everything, and must leave ClickHouse to the apps.
	maxReads, maxDownloads = 4, 2
	timeout                = 50 * time.Second
	// stalled is how long a download may take no bytes.
	stalled = time.Minute
)

//go:embed openapi.yaml
var openAPI []byte

type service struct {
	// ctx ends when the node stops.
	ctx              context.Context
	reader           *auditor.Reader
	reads, downloads *semaphore.Weighted
}

// Mount adds the routes.
func Mount(ctx context.Context, server *web.App, reader *auditor.Reader) error {
	description, err := web.YAMLToJSON(openAPI)
	if err != nil {
		return err
	}
	server.Router.Get("/api/openapi-audit.json", func(c *fiber.Ctx) error { return web.Send(c, description) })

	s := &service{ctx, reader, semaphore.NewWeighted(maxReads), semaphore.NewWeighted(maxDownloads)}
	server.Audit.Post("/search", replying(s, reader.Search))
	server.Audit.Post("/context", replying(s, reader.Around))
	server.Audit.Post("/versions", replying(s, reader.Versions))
	server.Audit.Post("/log", replying(s, func(ctx context.Context, filter auditlog.Filter) (auditlog.Page, error) {
		return auditlog.Read(ctx, reader.Archive, filter)
	}))
	server.Audit.Post("/export", s.download)
	return nil
}

func replying[In, Out any](s *service, answer func(context.Context, In) (Out, error)) fiber.Handler {
	return func(c *fiber.Ctx) error {
		out, err := read(s, c, answer)
		if err != nil {
			return err
		}
		return web.Reply(c, out)
	}
}

func read[In, Out any](s *service, c *fiber.Ctx, answer func(context.Context, In) (Out, error)) (out Out, err error) {
	var in In
	if err := decode(c.Body(), &in); err != nil {
		return out, err
	}
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	if err := s.reads.Acquire(ctx, 1); err != nil {
		return out, web.Unavailable("the server is busy with other auditors: try again", nil)
	}
	defer s.reads.Release(1)
	if out, err = answer(ctx, in); err != nil {
		return out, explain(ctx, err)
	}
	return out, nil
}

// decode refuses an unknown field: a misspelt filter would select everything.
func decode(body []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil || errors.Is(err, io.EOF) {
		return nil
	}
	reason := strings.TrimPrefix(err.Error(), "json: ")
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		reason = wrong.Field[strings.LastIndex(wrong.Field, ".")+1:] + " has the wrong type"
	} else if _, ok := errors.AsType[*time.ParseError](err); ok {
		reason = "write a time with its zone, such as 2025-03-15T12:00:00+08:00"
	}
	return web.Fail(fiber.StatusBadRequest, "%s", reason)
}

func explain(ctx context.Context, err error) error {
	_, refused := errors.AsType[*fault.Refusal](err)
	_, fromIM := errors.AsType[*im.Error](err)
	switch {
	case refused || errors.Is(err, auditlog.ErrFilter):
		return web.Fail(fiber.StatusBadRequest, "%s", err)
	case fromIM:
		return web.Unavailable("the IM server, which knows who is in a super group, does not answer", err)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return web.Unavailable("this takes too long: narrow it, or use the command line, which has no time limit", nil)
	default:
		return web.Unavailable("ClickHouse does not answer", err)
	}
}

// download breaks the connection on a late failure, so that no client takes part of a zip for all of it.
func (s *service) download(c *fiber.Ctx) error {
	job, err := read(s, c, func(ctx context.Context, request export.Request) (*export.Export, error) {
		return export.New(ctx, s.reader, request)
	})
	if err != nil {
		return err
	}
	if !s.downloads.TryAcquire(1) {
		return web.Unavailable("other exports are under way: try again when one ends", nil)
	}
	body, sender := io.Pipe()
	to := patient{sender, c.Context().Conn()}
	go func() {
		defer s.downloads.Release(1)
		err := job.ToZip(s.ctx, to)
		if err != nil {
			zerolog.Ctx(s.ctx).Warn().Err(err).Msg("an export's download was cut short")
		}
		sender.CloseWithError(err)
	}()
	c.Attachment("wfarchive-export.zip")
	c.Set(fiber.HeaderCacheControl, "no-store")
	return c.SendStream(body)
}

// patient lifts the server's time limit on a reply for as long as bytes flow.
type patient struct {
	io.Writer
	conn net.Conn
}

func (p patient) Write(data []byte) (int, error) {
	if err := p.conn.SetWriteDeadline(time.Now().Add(stalled)); err != nil {
		return 0, err
	}
	return p.Writer.Write(data)
}
