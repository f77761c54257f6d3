package app

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"wfarchive/ingest"
	"wfarchive/internal/archive"
	"wfarchive/internal/fault"
	"wfarchive/internal/monitor"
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
	if n.roles.Ingest {
		m.SourceRetention = a.source.LogRetention
	}
	n.server.ReportHealth(m.Health)
	if err := a.publishTroubles(n); err != nil {
		return err
	}
	if n.roles.Query {
		console.Mount(ctx, n.server, console.Options{
			Archive: a.archive, Snapshot: func() any { return m.Snapshot() }, Retry: sink.RetryDeadLetters,
		})
	}
	// A first look learns the archive's id, in case ClickHouse fails before the first scrape.
	n.workers = append(n.workers, func(ctx context.Context) { m.Take(ctx) })
	return prometheus.Register(m)
}

// publishTroubles lets other processes see this one's. A lone ingest does so only
// if its settings name ClickHouse, and does not need it to answer.
func (a *App) publishTroubles(n *node) (err error) {
	store := a.archive
	if store == nil {
		if a.Config.ClickHouseURL == "" {
			return nil
		}
		if store, err = archive.Connect(a.Config.ClickHouseURL); err != nil {
			return err
		}
		a.closers = append(a.closers, store.Close)
	}
	n.workers = append(n.workers, func(ctx context.Context) { a.board.Publish(ctx, store.PostTrouble) })
	return nil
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
		a.applyReserve(m.Archive)
		a.closers = append(a.closers, m.Archive.Close)
	case m.Stream == nil:
		// With a stream, this may be the host of a lone ingest.
		return nil, err
	}
	if a.Config.SourceURL != "" {
		a.watchSource(m)
	}
	return m.Take(ctx), nil
}

// watchSource has a command's monitor read the source.
func (a *App) watchSource(m *monitor.Monitor) {
	withSource := func(ctx context.Context, use func(ingest.Source) error) error {
		// An App of its own, since the call may outlast the snapshot.
		own := &App{Config: a.Config}
		defer own.Close()
		source, err := own.Source(ctx)
		if err != nil {
			return err
		}
		return use(source)
	}
	m.SourceRetention = func(ctx context.Context) (retention time.Duration, err error) {
		err = withSource(ctx, func(source ingest.Source) (err error) {
			retention, err = source.LogRetention(ctx)
			return err
		})
		return retention, err
	}
	m.SourceGap = func(ctx context.Context, position string) (gap string, err error) {
		err = withSource(ctx, func(source ingest.Source) error {
			resumption, err := source.Resume(ctx, position)
			gap = resumption.Gap
			return err
		})
		return gap, err
	}
}

// checkHealth gives doctor the troubles that status has, from the servers that are in use.
func (a *App) checkHealth(ctx context.Context, from Stream, into *archive.Archive) (findings []fault.Finding) {
	if from == nil && into == nil {
		return nil
	}
	m := &monitor.Monitor{Archive: into, Stream: from, Timeout: statusTimeout}
	if a.source != nil {
		a.watchSource(m)
	}
	for _, trouble := range m.Take(ctx).Details {
		finding := fault.Finding{Check: "Health (" + string(trouble.Code) + ")", Verdict: fault.Warning, Detail: trouble.Message, Fix: trouble.Remedy}
		if trouble.Severity == fault.SeverityFailure {
			finding.Verdict = fault.Failed
		}
		findings = append(findings, finding)
	}
	if len(findings) == 0 {
		return []fault.Finding{{Check: "Health", Detail: "no trouble is known"}}
	}
	return findings
}
