package api

import (
	"context"

	"github.com/gofiber/fiber/v2"

	"wfarchive/internal/media"
	"wfarchive/internal/media/link"
	"wfarchive/internal/web"
	"wfarchive/query/auditor"
	"wfarchive/query/download"
)

// fileGate serves the links in the auditors' replies. A picture in a page can send no token, so the link stands for one.
func fileGate(server *web.App, reader *auditor.Reader) download.Gate {
	return download.Gate{
		Library: reader.Files, Route: link.AuditorRoute,
		Admit: func(ctx context.Context, c *fiber.Ctx, grant link.Grant) error {
			return server.AdmitAuditor(ctx, c, grant.Auditor, "GET "+link.AuditorRoute, map[string]any{"mid": auditor.Mid(grant.Mid)})
		},
		Shows: func(ctx context.Context, grant link.Grant, _ media.Record) (bool, error) {
			return reader.Shows(ctx, grant.Shown, grant.Mid)
		},
	}
}
