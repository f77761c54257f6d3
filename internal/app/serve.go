package app

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"wfarchive/ingest"
	"wfarchive/internal/archive"
	"wfarchive/internal/archive/backup"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/media"
	"wfarchive/internal/stage"
	"wfarchive/internal/stream"
	"wfarchive/internal/web"
	"wfarchive/schema"
	"wfarchive/sink"
	"wfarchive/sink/watch"
)

// Roles says which stages one process runs.
type Roles struct{ Ingest, Sink, Query bool }

// AllRoles is `wfarchive run`.
var AllRoles = Roles{Ingest: true, Sink: true, Query: true}

// siteTimeout bounds ingest's question to an archive that it can do without.
const siteTimeout = 30 * time.Second

// node is one process's servers, its stages, and the work that runs until it stops.
type node struct {
	roles Roles
	// source, archive and files are nil if the roles or the settings have none.
	source  ingest.Source
	archive *archive.Archive
	watch   watch.Settings
	files   *media.Library
	board   *stage.Board
	server  *web.App
	stages  []*stage.Stage
	workers []func(context.Context)
}

// Serve runs the roles until ctx ends. It fails only while it starts: from then
// on, trouble shows in the log, in health and in metrics.
func (a *App) Serve(ctx context.Context, roles Roles) (err error) {
	if roles != AllRoles && (roles.Ingest || roles.Sink) && a.Config.StreamURL == "" {
		return errNoStream
	}
	if !roles.Query {
		budgetMemory(roles, a.Config.BackfillWorkers)
	}
	n := &node{roles: roles, board: stage.NewBoard()}
	if err := a.openServers(ctx, n); err != nil {
		return err
	}
	if err := a.addStages(ctx, n); err != nil {
		return err
	}
	if n.server, err = a.listen(ctx, a.Config.Listen, n); err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	if err := a.mount(ctx, n); err != nil {
		n.server.Close()
		return err
	}
	zerolog.Ctx(ctx).Info().Str("url", n.server.URL()).Msg("listening")
	tasks.Go(func() error { return n.server.Serve(ctx) })
	for _, work := range n.workers {
		tasks.Go(func() error {
			work(ctx)
			return nil
		})
	}
	return tasks.Wait()
}

func (a *App) openServers(ctx context.Context, n *node) (err error) {
	if n.roles.Ingest {
		if n.source, err = a.Source(ctx); err != nil {
			return err
		}
	}
	if !n.roles.Sink && !n.roles.Query {
		return nil
	}
	if n.watch, err = a.watchSettings(); err != nil {
		return err
	}
	if n.roles == AllRoles && a.Config.ClickHouseURL == "" {
		if err := a.startEngine(ctx); err != nil {
			return err
		}
	}
	if n.roles == AllRoles {
		a.makeSealKey(ctx)
	}
	if n.archive, err = a.Archive(ctx); err != nil {
		return err
	}
	if n.files, err = a.openFiles(ctx, n.roles); err != nil || !n.roles.Sink {
		return err
	}
	policy, _, err := a.coldStorage()
	if err != nil || policy == "" {
		return err
	}
	return backup.MoveWhenOld(ctx, n.archive, policy, a.Config.ColdAfterDays)
}

func (a *App) watchSettings() (s watch.Settings, err error) {
	if a.Config.WatchWords != "" {
		if s.Words, err = watch.Open(a.Config.WatchWords); err != nil {
			return s, err
		}
	}
	if a.Config.WatchWebhook != "" {
		s.Webhook, err = watch.NewWebhook(a.Config.WatchWebhook)
	}
	return s, err
}

func (a *App) addStages(ctx context.Context, n *node) error {
	c, sinkStage := a.Config, stage.New("sink")
	moreJobs, err := a.moreJobs(n)
	if err != nil {
		return err
	}
	if n.roles.Ingest {
		out, err := a.writer(ctx, &sink.Direct{Archive: n.archive, Stage: sinkStage, Board: n.board, MoreJobs: moreJobs})
		if err != nil {
			return err
		}
		in := &ingest.Ingest{Archived: a.archivedMark, CheckSite: a.checkArchiveSite, Source: n.source, KeptFrom: c.SourceKeeps.Before, Stream: out, Stage: stage.New("ingest"), Backfill: ingest.Backfill{
			Off: !c.Backfill, Since: c.BackfillSince.Time.Time, RowsPerSecond: int(c.BackfillRate),
			Allowed: c.BackfillWindow.Contains, Workers: int(c.BackfillWorkers),
		}}
		in.Directory = a.directoryOpener()
		n.stages = append(n.stages, in.Stage)
		n.workers = append(n.workers, in.Run)
	}
	if n.roles.Sink {
		n.stages = append(n.stages, sinkStage)
	}
	if n.roles.Sink && c.StreamURL != "" {
		from, err := a.Stream(ctx)
		if err != nil {
			return err
		}
		s := &sink.Sink{Archive: n.archive, Stream: from, Stage: sinkStage, Board: n.board, MoreJobs: moreJobs}
		if n.roles.Ingest {
			// The sink of a process that also ingests can refuse the stream of another source.
			s.Recognise = func(ctx context.Context, mark *schema.Mark) error {
				_, err := ingest.Recognise(ctx, n.source, mark)
				return err
			}
		}
		n.workers = append(n.workers, s.Run)
	}
	if n.watch.Words != nil {
		jobs := []stage.Job{n.watch.Words.ReloadJob()}
		// With no stream, this process has the only sink.
		if c.StreamURL != "" || !n.roles.Sink {
			jobs = append(jobs, watch.SettingJob(n.archive))
		}
		n.workers = append(n.workers, func(ctx context.Context) { stage.Run(ctx, n.board, jobs...) })
	}
	for _, own := range n.stages {
		own.Board = n.board
	}
	return nil
}

// moreJobs returns the active sink's jobs that need more than the archive.
func (a *App) moreJobs(n *node) (func() []stage.Job, error) {
	if !n.roles.Sink {
		return nil, nil
	}
	backups, err := a.keeper(n.archive)
	if err != nil {
		return nil, err
	}
	sealer, err := a.sealer(n.archive, nil)
	return func() []stage.Job {
		return slices.Concat(a.fileJobs(n.files), watch.Jobs(n.archive, n.watch), backups.Jobs(), a.purgeJobs(n.archive), sealer.Jobs())
	}, err
}

// writer returns where ingest writes: the stream, or with none, the archive.
func (a *App) writer(ctx context.Context, direct *sink.Direct) (stream.Writer, error) {
	if a.Config.StreamURL == "" {
		return direct, nil
	}
	return a.Stream(ctx)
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

// checkArchiveSite opens its own connection, as archivedMark does. Ingest need not
// reach ClickHouse, since the sink makes the same check.
func (a *App) checkArchiveSite(ctx context.Context, site *schema.Site) error {
	url, err := a.archiveURL()
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, siteTimeout)
	defer cancel()
	store, err := migrate.Open(ctx, url)
	if err != nil {
		return nil
	}
	defer store.Close()
	return store.CheckSite(ctx, site)
}

const (
	// ingestHeap keeps a lone ingest under 256 MB, its code included.
	ingestHeap = 170 << 20
	// The sink needs less, since ClickHouse gathers its large batches.
	sinkHeap = 100 << 20
	// workerHeap is for each backfill worker beyond the default two.
	workerHeap = 48 << 20
	// Batches are short-lived, so collecting at Go's usual pace would waste CPU.
	stageGCPercent = 400
)

// budgetMemory lets a stage, whose queues are bounded, collect garbage only as
// often as its budget demands. Go's own variables take precedence.
func budgetMemory(roles Roles, backfillWorkers uint) {
	var budget int64
	if roles.Ingest {
		budget += ingestHeap + workerHeap*max(int64(backfillWorkers)-2, 0)
	}
	if roles.Sink {
		budget += sinkHeap
	}
	if os.Getenv("GOMEMLIMIT") == "" && os.Getenv("GOGC") == "" {
		debug.SetMemoryLimit(budget)
		debug.SetGCPercent(stageGCPercent)
	}
}
