package app

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"wfarchive/internal/auditlog"
	"wfarchive/internal/monitor"
	"wfarchive/internal/stage"
	"wfarchive/internal/task"
	"wfarchive/internal/web"
	"wfarchive/query"
	"wfarchive/query/admin"
	"wfarchive/query/auditor/api"
	"wfarchive/query/console"
	"wfarchive/sink"
)

func (a *App) listen(ctx context.Context, address string, n *node) (*web.App, error) {
	c := a.Config
	options := web.Options{
		Listen: address, TLSCert: c.TLSCert, TLSKey: c.TLSKey, CORSOrigins: c.CORSOrigins,
		AdminToken: c.AdminToken, AdminTokens: c.AdminTokens, Stages: n.stages,
	}
	if n.archive != nil {
		options.Ping, options.Record = n.archive.Ping, auditlog.Requests(n.archive)
	}
	return web.New(ctx, options)
}

// mount adds the routes that the node's roles have.
func (a *App) mount(ctx context.Context, n *node) error {
	m, err := a.monitorNode(n)
	if err != nil || n.archive == nil {
		return err
	}
	decisions, err := a.Ledger(ctx)
	if err != nil {
		return err
	}
	if !n.roles.Query {
		admin.MountLedger(ctx, n.server, decisions)
		return nil
	}
	reader, err := a.Auditor(ctx)
	if err != nil {
		return err
	}
	n.workers = append(n.workers, func(ctx context.Context) { stage.Run(ctx, n.board, n.files.CheckJob()) })
	console.Mount(n.server)
	c := a.Config
	return errors.Join(
		query.New(ctx, n.server, query.Options{
			Archive: n.archive, RedisURL: c.RedisURL, LocalCache: n.roles == AllRoles,
			IMURL: c.IMAdminURL, IMSecret: c.IMSecret, Chatrooms: c.Chatrooms, UserRate: c.UserRate,
			Files: n.files, PublicURL: c.PublicURL,
		}),
		admin.Mount(ctx, n.server, admin.Options{Ledger: decisions, Snapshot: func() any { return m.Snapshot() }, Retry: sink.RetryDeadLetters, Tasks: a.tasks(n)}),
		api.Mount(ctx, n.server, reader))
}

// tasks has the node wait for them when it stops, so that each can record that it was interrupted.
func (a *App) tasks(n *node) admin.Tasks {
	c, runner := a.Config, &task.Runner{Archive: n.archive}
	n.workers = append(n.workers, func(ctx context.Context) {
		<-ctx.Done()
		runner.Wait()
	})
	return admin.Tasks{Runner: runner, Open: func() admin.Tools { return &App{Config: c} }, Has: map[string]bool{
		"source_url": c.SourceURL != "", "purge_url": c.PurgeURL != "", "backup_url": c.BackupURL != "", "seal_key": n.archive.Receipts.Key != nil,
	}}
}

// monitorNode gives the node its health and metrics, and lets other processes see its troubles.
func (a *App) monitorNode(n *node) (*monitor.Monitor, error) {
	m, err := a.newMonitor(monitor.ScrapeTimeout)
	if err != nil {
		return nil, err
	}
	m.Archive, m.Stages, m.Board = n.archive, n.stages, n.board
	if n.roles.Ingest {
		m.SourceRetention = n.source.LogRetention
	}
	n.server.ReportHealth(m.Health)
	// A lone ingest posts its troubles only if its settings name ClickHouse, and does not need it to answer.
	postTo := n.archive
	if postTo == nil && a.Config.ClickHouseURL != "" {
		if postTo, err = a.connectArchive(); err != nil {
			return nil, err
		}
	}
	if postTo != nil {
		n.workers = append(n.workers, func(ctx context.Context) { n.board.Publish(ctx, postTo.PostTrouble) })
	}
	// A first look learns the archive's id, in case ClickHouse fails before the first scrape.
	n.workers = append(n.workers, func(ctx context.Context) { m.Take(ctx) })
	return m, prometheus.Register(m)
}
