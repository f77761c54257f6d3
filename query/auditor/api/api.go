// Package api serves the auditors' endpoints. The guard in package web has
// checked the role and written the audit log before any of them runs.
package api

import (
	"context"
	_ "embed"
	"errors"
	"io"
	"net"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"wfarchive/internal/auditlog"
	"wfarchive/internal/im"
	"wfarchive/internal/people"
	"wfarchive/internal/web"
	"wfarchive/query/auditor"
	"wfarchive/query/auditor/export"
)

const (
	// An auditor's read may scan everything, and must leave ClickHouse to the apps.
	maxReads, maxDownloads = 4, 2
	// stalled is how long a download may take no bytes.
	stalled = time.Minute
)

var policy = web.Policy{Timeout: 50 * time.Second, Explain: explain}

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
	s := &service{ctx, reader, semaphore.NewWeighted(maxReads), semaphore.NewWeighted(maxDownloads)}
	server.Audit.Post("/search", web.Handle(ctx, policy, reading(s, reader.Search)))
	server.Audit.Post("/count", web.Handle(ctx, policy, reading(s, reader.Count)))
	server.Audit.Post("/watched", web.Handle(ctx, policy, reading(s, reader.Watched)))
	server.Audit.Post("/context", web.Handle(ctx, policy, reading(s, reader.Around)))
	server.Audit.Post("/versions", web.Handle(ctx, policy, reading(s, reader.Versions)))
	server.Audit.Post("/people", web.Handle(ctx, policy, reading(s, func(ctx context.Context, search people.Search) (people.Found, error) {
		return people.Find(ctx, reader.Archive, search)
	})))
	server.Audit.Post("/conversations", web.Handle(ctx, policy, reading(s, reader.Conversations)))
	server.Audit.Post("/recipients", web.Handle(ctx, policy, reading(s, reader.Recipients)))
	server.Audit.Post("/members", web.Handle(ctx, policy, reading(s, reader.Members)))
	server.Audit.Post("/log", web.Handle(ctx, policy, reading(s, func(ctx context.Context, filter auditlog.Filter) (auditlog.Page, error) {
		return auditlog.Read(ctx, reader.Archive, filter)
	})))
	server.Audit.Post("/review", func(c *fiber.Ctx) error {
		return web.Handle(ctx, policy, func(ctx context.Context, reviewing auditor.Reviewing) (auditor.Reviewing, error) {
			return reviewing, reader.Review(ctx, web.Caller(c), c.IP(), reviewing)
		})(c)
	})
	server.Audit.Post("/export", s.download)
	server.Audit.Post("/export/count", web.Handle(ctx, policy, reading(s, func(ctx context.Context, request export.Request) (auditor.Size, error) {
		job, err := export.New(ctx, reader, request)
		if err != nil {
			return auditor.Size{}, err
		}
		return job.Count(ctx)
	})))
	if reader.Files != nil {
		fileGate(server, reader).Mount(ctx, server)
	}
	return server.Describe("/api/openapi-audit.json", openAPI)
}

// reading makes an answer wait for its turn.
func reading[In, Out any](s *service, answer func(context.Context, In) (Out, error)) func(context.Context, In) (Out, error) {
	return func(ctx context.Context, in In) (out Out, err error) {
		if err := s.reads.Acquire(ctx, 1); err != nil {
			return out, unavailable("busy", "the server is busy with other auditors: try again", nil)
		}
		defer s.reads.Release(1)
		return answer(ctx, in)
	}
}

// unavailable gives the outage a reason, by which the console words it.
func unavailable(reason, message string, cause error) error {
	outage := web.Unavailable(message, cause)
	outage.Reason = reason
	return outage
}

func explain(ctx context.Context, err error) error {
	_, fromIM := errors.AsType[*im.Error](err)
	switch {
	case fromIM:
		return unavailable("im_down", "the IM server, which knows who is in a super group, does not answer", err)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return unavailable("too_slow", "this takes too long: narrow it, or use the command line, which has no time limit", nil)
	default:
		return unavailable("archive_down", "ClickHouse does not answer", err)
	}
}

// download breaks the connection on a late failure, so that no client takes part of a zip for all of it.
func (s *service) download(c *fiber.Ctx) error {
	job, err := web.Call(s.ctx, c, policy, reading(s, func(ctx context.Context, request export.Request) (*export.Export, error) {
		job, err := export.New(ctx, s.reader, request)
		if err == nil {
			job.MadeBy(web.CallerIn(ctx))
		}
		return job, err
	}))
	if err != nil {
		return err
	}
	if !s.downloads.TryAcquire(1) {
		return unavailable("exports_busy", "other exports are under way: try again when one ends", nil)
	}
	body, sender := io.Pipe()
	to := flowing{sender, c.Context().Conn()}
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

// flowing lifts the server's time limit on a reply for as long as bytes flow.
type flowing struct {
	io.Writer
	conn net.Conn
}

func (p flowing) Write(data []byte) (int, error) {
	if err := p.conn.SetWriteDeadline(time.Now().Add(stalled)); err != nil {
		return 0, err
	}
	return p.Writer.Write(data)
}
