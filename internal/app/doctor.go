package app

import (
	"context"
	"errors"
	"time"

	"wfarchive/ingest"
	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/engine"
	"wfarchive/internal/fault"
	"wfarchive/internal/stream"
	"wfarchive/query"
	"wfarchive/sink"
	"wfarchive/sink/watch"
)

const checkTimeout = 30 * time.Second

// Doctor checks every server in the settings, and creates nothing.
func (a *App) Doctor(ctx context.Context, found func(fault.Finding)) {
	var from Stream
	var into *archive.Archive
	for _, check := range []func(context.Context) []fault.Finding{
		a.checkSettings,
		a.checkSource,
		func(ctx context.Context) (findings []fault.Finding) {
			from, findings = a.checkStream(ctx)
			return findings
		},
		func(ctx context.Context) (findings []fault.Finding) {
			into, findings = a.checkArchive(ctx)
			return findings
		},
		func(ctx context.Context) []fault.Finding { return a.checkSite(ctx, from, into) },
		func(ctx context.Context) []fault.Finding { return a.checkPositions(ctx, from, into) },
		func(ctx context.Context) []fault.Finding { return a.checkHealth(ctx, from, into) },
		func(ctx context.Context) []fault.Finding { return query.CheckRedis(ctx, a.Config.RedisURL) },
		func(ctx context.Context) []fault.Finding {
			return query.CheckIM(ctx, a.Config.IMAdminURL, a.Config.IMSecret)
		},
	} {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		for _, finding := range check(ctx) {
			found(finding)
		}
		cancel()
	}
}

// failure words an error as a finding. A halt brings its own remedy.
func failure(check string, err error, fix string) []fault.Finding {
	finding := fault.Finding{Check: check, Verdict: fault.Failed, Detail: err.Error(), Fix: fix}
	if halt, ok := errors.AsType[*fault.Halt](err); ok {
		finding.Detail, finding.Fix = halt.Cause, halt.Remedy
	}
	return []fault.Finding{finding}
}

// checkSettings finds those that name no server, and would stop a role at its start.
func (a *App) checkSettings(ctx context.Context) (findings []fault.Finding) {
	note := func(err error) {
		if err != nil {
			findings = append(findings, failure("Settings", err, "correct that setting; docs/configuration.md explains each")...)
		}
	}
	// A running role holds the real port.
	server, err := a.listen(ctx, "127.0.0.1:0", nil)
	if note(err); err == nil {
		server.Close()
	}
	_, _, err = a.coldStorage()
	note(err)
	if a.Config.WatchWords != "" {
		_, err = watch.ReadList(a.Config.WatchWords)
		note(err)
	}
	return findings
}

func (a *App) checkSource(ctx context.Context) []fault.Finding {
	source, err := a.Source(ctx)
	switch {
	case errors.Is(err, errNoSource):
		return []fault.Finding{{Check: "Source", Verdict: fault.Unchecked, Detail: "none is set", Fix: "set WFARCHIVE_SOURCE_URL where ingest runs"}}
	case err != nil:
		return failure("Source", err, "check WFARCHIVE_SOURCE_URL, and that the server is running")
	}
	return source.Diagnose(ctx)
}

// checkStream returns the stream if it is in use already.
func (a *App) checkStream(ctx context.Context) (Stream, []fault.Finding) {
	if a.Config.StreamURL == "" {
		return nil, []fault.Finding{{Check: "Stream", Detail: "none is set, so `wfarchive run` writes straight to ClickHouse"}}
	}
	from, err := a.connectStream()
	if err != nil {
		return nil, failure("Stream", err, "correct WFARCHIVE_STREAM_URL")
	}
	findings := from.Diagnose(ctx)
	if _, err := from.Bounds(ctx); err != nil {
		return nil, findings
	}
	return from, findings
}

// checkArchive returns the archive if it is in use already.
func (a *App) checkArchive(ctx context.Context) (*archive.Archive, []fault.Finding) {
	url, err := a.archiveURL()
	if errors.Is(err, engine.ErrNotRunning) {
		if err := engine.Installed(); err != nil {
			return nil, failure("ClickHouse", errors.New("none is set, and the embedded engine is not installed"), "wfarchive engine fetch")
		}
		return nil, []fault.Finding{{Check: "ClickHouse", Detail: "none is set, so `wfarchive run` starts the embedded engine"}}
	}
	var into *archive.Archive
	if err == nil {
		into, err = archive.Connect(url)
	}
	if err != nil {
		return nil, failure("ClickHouse", err, "correct WFARCHIVE_CLICKHOUSE_URL")
	}
	a.applyReserve(into)
	a.closers = append(a.closers, into.Close)
	detail, inUse, err := migrate.Inspect(ctx, into)
	if err != nil {
		return nil, failure("ClickHouse", err, "check WFARCHIVE_CLICKHOUSE_URL, and that the server is running")
	}
	findings := []fault.Finding{{Check: "ClickHouse", Detail: detail}}
	if !inUse {
		return nil, findings
	}
	return into, findings
}

// checkPositions asks whether each stage can go on from where it stopped.
func (a *App) checkPositions(ctx context.Context, from Stream, into *archive.Archive) (findings []fault.Finding) {
	note := func(check, obstacle string, err error) {
		finding := fault.Finding{Check: check, Detail: "nothing is in its way"}
		if err != nil {
			finding.Verdict, finding.Detail = fault.Unchecked, err.Error()
		} else if obstacle != "" {
			finding.Verdict, finding.Detail, finding.Fix = fault.Failed, obstacle, "wfarchive verify --repair"
		}
		findings = append(findings, finding)
	}
	var out stream.Writer = from
	if a.Config.StreamURL == "" && into != nil {
		out = &sink.Direct{Archive: into}
	}
	if a.source != nil && out != nil {
		obstacle, err := ingest.Obstacle(ctx, a.source, out)
		note("Ingest position", obstacle, err)
	}
	if from != nil && into != nil {
		gap, _, err := sink.Gap(ctx, into, from)
		note("Sink position", gap, err)
	}
	return findings
}
