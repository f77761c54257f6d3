package app

import (
	"context"
	"errors"
	"fmt"
	"time"

	"wfarchive/ingest"
	"wfarchive/internal/archive"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/doctor"
	"wfarchive/internal/engine"
	"wfarchive/internal/fault"
	"wfarchive/internal/im"
	"wfarchive/internal/ledger"
	"wfarchive/internal/monitor"
	"wfarchive/internal/progress"
	"wfarchive/internal/seal"
	"wfarchive/internal/site"
	"wfarchive/internal/stage"
	"wfarchive/internal/stream"
	"wfarchive/internal/verify"
	"wfarchive/query"
	"wfarchive/query/auditor"
	"wfarchive/sink"
)

// Audit writes a command to the audit log under the operating system's user.
// Call it before acting, and do not act if it fails.
func (a *App) Audit(ctx context.Context, command string, detail any) error {
	store, err := a.Archive(ctx)
	if err != nil {
		return err
	}
	if err := seal.RequireKey(ctx, store); err != nil {
		return err
	}
	return auditlog.Commands(store)(ctx, command, detail)
}

// Ledger returns where requests for decisions go.
func (a *App) Ledger(ctx context.Context) (ledger.Service, error) {
	return a.ledger.get(func() (ledger.Service, error) {
		store, err := a.Archive(ctx)
		return ledger.Service{Archive: store, Stream: a.ledgerStream(store), Actor: auditlog.SystemUser()}, err
	})
}

// ledgerStream refuses the stream of another site than the archive's, if one is given.
func (a *App) ledgerStream(of *archive.Archive) *ledger.Stream {
	if a.Config.StreamURL == "" {
		return nil
	}
	return &ledger.Stream{Open: func(ctx context.Context) (stream.Reader, error) {
		opened, err := a.Stream(ctx)
		if err != nil {
			return nil, err
		}
		return opened, site.Check(ctx, nil, opened, of)
	}}
}

// Auditor returns a reader of everyone's messages. Write the audit log before using it.
func (a *App) Auditor(ctx context.Context) (*auditor.Reader, error) {
	store, err := a.Archive(ctx)
	reader := &auditor.Reader{Archive: store}
	if err == nil {
		reader.Files, err = a.Files(ctx)
	}
	if err == nil && a.Config.IMAdminURL != "" {
		reader.IM, err = im.New(a.Config.IMAdminURL, a.Config.IMSecret)
	}
	return reader, err
}

// Verifier opens the stream too if the work will write, so that it is known to answer before the long part begins.
func (a *App) Verifier(ctx context.Context, writes bool, report progress.Func, found func(verify.Difference)) (*verify.Verifier, error) {
	source, err := a.Source(ctx)
	if err != nil {
		return nil, fmt.Errorf("verifying needs the source as well as the archive: %w", err)
	}
	return a.verifierOf(ctx, source, writes, report, found)
}

func (a *App) verifierOf(ctx context.Context, source ingest.Source, writes bool, report progress.Func, found func(verify.Difference)) (v *verify.Verifier, err error) {
	v = &verify.Verifier{Source: source, Directory: a.directoryOpener(), Workers: int(a.Config.BackfillWorkers), Audit: a.Audit, Progress: report, Found: found}
	if v.Archive, err = a.Archive(ctx); err != nil {
		return nil, fmt.Errorf("verifying needs the archive as well as the source: %w", err)
	}
	sealer, err := a.sealer(v.Archive, report)
	if err != nil {
		return nil, err
	}
	v.Seal = sealer.SealForRelease
	if writes && a.Config.StreamURL != "" {
		v.Stream, err = a.Stream(ctx)
	}
	return v, err
}

// SiteMove opens as much as this machine has of a site that has moved.
func (a *App) SiteMove(ctx context.Context) (move site.Move, err error) {
	hasStream, hasSource := a.Config.StreamURL != "", a.Config.SourceURL != ""
	move.Archive, err = a.Archive(ctx)
	if loneIngest := errors.Is(err, engine.ErrNotRunning) && hasStream && hasSource; err != nil && !loneIngest {
		return move, err
	}
	if hasStream && !hasSource {
		move.Stream, err = a.Stream(ctx)
		return move, err
	}
	if move.Source, err = a.Source(ctx); err != nil {
		return move, err
	}
	move.Out, err = a.writer(ctx, &sink.Direct{Archive: move.Archive, Stage: stage.New("sink")})
	return move, err
}

// Status reads the servers in the settings, whether or not any role is running.
// It creates and migrates nothing.
func (a *App) Status(ctx context.Context) (*monitor.Snapshot, error) {
	m, err := a.newMonitor(monitor.CommandTimeout)
	if err != nil {
		return nil, err
	}
	// With a stream, this may be the host of a lone ingest.
	if _, err := a.archiveURL(); err == nil || m.Stream == nil {
		if m.Archive, err = a.connectArchive(); err != nil {
			return nil, err
		}
	}
	if a.Config.SourceURL != "" {
		m.WatchSource(a.Source)
	}
	return m.Take(ctx), nil
}

// newMonitor gives the monitor a stream of its own, so a query node starts while Kafka is down.
func (a *App) newMonitor(timeout time.Duration) (m *monitor.Monitor, err error) {
	m = &monitor.Monitor{Timeout: timeout}
	if a.Config.StreamURL != "" {
		m.Stream, err = a.connectStream()
	}
	return m, err
}

// Doctor returns the checks of all that the settings name.
func (a *App) Doctor() doctor.Doctor {
	c := a.Config
	d := doctor.Doctor{Settings: a.trySettings, Directory: a.directoryOpener(), Archive: a.connectArchive, Files: a.diagnoseFiles, Backups: a.diagnoseBackups, Seals: diagnoseSeals, Others: []doctor.Checks{
		a.diagnosePurge,
		func(ctx context.Context) []fault.Finding { return query.CheckRedis(ctx, c.RedisURL) },
		func(ctx context.Context) []fault.Finding { return query.CheckIM(ctx, c.IMAdminURL, c.IMSecret) },
	}}
	if c.SourceURL != "" {
		d.Source = a.Source
	}
	if c.StreamURL != "" {
		d.Stream = a.connectStream
	}
	return d
}

func (a *App) trySettings(ctx context.Context) []error {
	// A running role holds the real port.
	server, serverErr := a.listen(ctx, "127.0.0.1:0", new(node))
	if serverErr == nil {
		server.Close()
	}
	_, _, coldErr := a.coldStorage()
	watching, wordsErr := a.watchSettings()
	if wordsErr == nil && watching.Words != nil {
		wordsErr = watching.Words.Fault()
	}
	_, filesErr := a.library(nil)
	return []error{serverErr, coldErr, filesErr, wordsErr}
}
