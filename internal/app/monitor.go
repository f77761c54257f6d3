package app

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"wfarchive/internal/archive"
	"wfarchive/internal/monitor"
	"wfarchive/internal/web"
	"wfarchive/query/console"
	"wfarchive/sink"
)

const (
	// scrapeTimeout is well within the 10 s that Prometheus waits.
	scrapeTimeout = 3 * time.Second
	// statusTimeout allows for connecting as well.
	statusTimeout = 8 * time.Second
)

// newMonitor gives the monitor a stream of its own. It does not dial, so a
// query node starts while Kafka is down.
func (a *App) newMonitor(timeout time.Duration) (m *monitor.Monitor, err error) {
	m = &monitor.Monitor{Timeout: timeout}
	if a.Config.StreamURL != "" {
		m.Stream, err = a.connectStream()
	}
	return m, err
}

func (a *App) mountMonitor(ctx context.Context, n *node) error {
	m, err := a.newMonitor(scrapeTimeout)
	if err != nil {
		return err
	}
	m.Archive, m.Stages, m.Board = a.archive, n.stages, a.board
	if store := a.archive; store != nil {
		n.workers = append(n.workers, func(ctx context.Context) { a.board.Publish(ctx, store.PostTrouble) })
	}
	if n.roles.Ingest {
		m.SourceRetention = a.source.LogRetention
	}
	web.ReportPipeline(func() web.Pipeline {
		s := m.Snapshot()
		return web.Pipeline{Running: s.Running, LagMillis: s.SyncLag(), Troubles: s.Troubles, Detail: s}
	})
	if n.roles.Query {
		console.Mount(ctx, n.server, console.Options{
			Archive: a.archive, Snapshot: func() any { return m.Snapshot() }, Retry: sink.RetryDeadLetters,
		})
	}
	// A first look learns the archive's id, in case ClickHouse fails before the first scrape.
	n.workers = append(n.workers, func(ctx context.Context) { m.Take(ctx) })
	return prometheus.Register(m)
}

// Status reads the servers in the settings, whether or not any role is running.
// It creates and migrates nothing.
func (a *App) Status(ctx context.Context) (*monitor.Snapshot, error) {
	m, err := a.newMonitor(statusTimeout)
	if err != nil {
		return nil, err
	}
	switch url, err := a.archiveURL(); {
	case err == nil:
		if m.Archive, err = archive.Connect(url); err != nil {
			return nil, err
		}
		a.closers = append(a.closers, m.Archive.Close)
	case m.Stream == nil:
		// With a stream, this may be the host of a lone ingest.
		return nil, err
	}
	if a.Config.SourceURL != "" {
		m.SourceRetention = func(ctx context.Context) (time.Duration, error) {
			// An App of its own, since this call may outlast the snapshot.
			own := &App{Config: a.Config}
			defer own.Close()
			source, err := own.Source(ctx)
			if err != nil {
				return 0, err
			}
			return source.LogRetention(ctx)
		}
	}
	return m.Take(ctx), nil
}
