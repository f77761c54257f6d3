package app

import (
	"context"

	"wfarchive/internal/stage"
	"wfarchive/internal/web"
)

func (a *App) listen(ctx context.Context, address string, stages []*stage.Stage) (*web.App, error) {
	c := a.Config
	return web.New(ctx, web.Options{
		Listen: address, TLSCert: c.TLSCert, TLSKey: c.TLSKey, CORSOrigins: c.CORSOrigins,
		AdminToken: c.AdminToken, AdminTokens: c.AdminTokens, Stages: stages, Archive: a.archive,
	})
}
