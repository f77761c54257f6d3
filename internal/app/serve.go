package app

import (
	"context"
	"fmt"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"wfarchive/ingest"
	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/stage"
	"wfarchive/internal/web"
	"wfarchive/query"
	"wfarchive/schema"
	"wfarchive/sink"
)

// Roles says which stages one process runs.
type Roles struct{ Ingest, Sink, Query bool }

// AllRoles is `wfarchive run`.
var AllRoles = Roles{Ingest: true, Sink: true, Query: true}

// node is one process's HTTP server, its stages, and the work that runs until it stops.
type node struct {
	roles   Roles
	server  *web.App
	stages  []*stage.Stage
	workers []func(context.Context)
	// jobs run on this node whatever its roles. Those of the active sink are in sink.Jobs.
	jobs []stage.Job
}

// Serve runs the roles until ctx ends. It fails only while it starts: from then
// on, trouble shows in the log, in health and in metrics.
func (a *App) Serve(ctx context.Context, roles Roles) error {
	if roles != AllRoles && (roles.Ingest || roles.Sink) && a.Config.StreamURL == "" {
		return errNoStream
	}
	if !roles.Query {
		budgetMemory(roles, a.Config.BackfillWorkers)
	}
	if roles.Ingest {
		if _, err := a.Source(ctx); err != nil {
			return err
		}
	}
	if roles == AllRoles && a.Config.ClickHouseURL == "" {
		if err := a.startEngine(ctx); err != nil {
			return err
		}
	}
	if roles.Sink || roles.Query {
		if _, err := a.Archive(ctx); err != nil {
			return err
		}
	}
	if roles.Sink {
		if err := a.applyColdStorage(ctx); err != nil {
			return err
		}
	}
	a.board = stage.NewBoard()
	stages, workers, err := a.pipeline(ctx, roles)
	if err != nil {
		return err
	}
	server, err := a.listen(ctx, a.Config.Listen, stages)
	if err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	n := &node{roles: roles, server: server, stages: stages, workers: workers}
	for _, mount := range []func(context.Context, *node) error{a.mountQuery, a.mountMonitor, a.mountCompliance, a.mountLifecycle} {
		if err := mount(ctx, n); err != nil {
			server.Close()
			return err
		}
	}
	zerolog.Ctx(ctx).Info().Str("url", server.URL()).Msg("listening")
	tasks.Go(func() error { return server.Serve(ctx) })
	n.workers = append(n.workers, func(ctx context.Context) { stage.Run(ctx, a.board, n.jobs...) })
	for _, work := range n.workers {
		tasks.Go(func() error {
			work(ctx)
			return nil
		})
	}
	return tasks.Wait()
}

func (a *App) mountQuery(ctx context.Context, n *node) error {
	if !n.roles.Query {
		return nil
	}
	c := a.Config
	return query.New(ctx, n.server, query.Options{
		Archive: a.archive, RedisURL: c.RedisURL, LocalCache: n.roles == AllRoles,
		IMURL: c.IMAdminURL, IMSecret: c.IMSecret, Chatrooms: c.Chatrooms, UserRate: c.UserRate,
	})
}

func (a *App) pipeline(ctx context.Context, roles Roles) (stages []*stage.Stage, workers []func(context.Context), err error) {
	sinkStage := stage.New("sink")
	if roles.Ingest {
		out, err := a.writer(ctx, sinkStage)
		if err != nil {
			return nil, nil, err
		}
		c := a.Config
		in := &ingest.Ingest{Archived: a.archivedMark, CheckSite: a.checkArchiveSite, Source: a.source, KeptFrom: c.SourceKeeps.Before, Stream: out, Stage: stage.New("ingest"), Backfill: ingest.Backfill{
			Off: !c.Backfill, Since: c.BackfillSince.Time.Time, RowsPerSecond: int(c.BackfillRate),
			Allowed: c.BackfillWindow.Contains, Workers: int(c.BackfillWorkers),
		}}
		stages, workers = append(stages, in.Stage), append(workers, in.Run)
	}
	if roles.Sink {
		stages = append(stages, sinkStage)
	}
	if roles.Sink && a.Config.StreamURL != "" {
		from, err := a.Stream(ctx)
		if err != nil {
			return nil, nil, err
		}
		workers = append(workers, (&sink.Sink{Archive: a.archive, Stream: from, Stage: sinkStage, Board: a.board, Recognise: a.recogniseSource(roles)}).Run)
	}
	for _, own := range stages {
		own.Board = a.board
	}
	return stages, workers, nil
}

// archivedMark opens its own connection, because a lone ingest needs ClickHouse
// only when it starts, and only if the settings name one.
func (a *App) archivedMark(ctx context.Context) (mark *schema.Mark, streamID string, err error) {
	url, err := a.archiveURL()
	if err != nil {
		return new(schema.Mark), "", nil
	}
	store, err := migrate.Open(ctx, url)
	if err != nil {
		return nil, "", fmt.Errorf("%w (a first start asks where the archive stands: unset WFARCHIVE_CLICKHOUSE_URL if ingest cannot reach it)", err)
	}
	defer store.Close()
	progress, err := store.Progress(ctx)
	slowest := archive.Slowest(progress)
	return &schema.Mark{Version: slowest.Version, ReadThrough: slowest.ReadThrough, Position: slowest.Position, CopyLeft: slowest.CopyLeft}, slowest.StreamID, err
}
