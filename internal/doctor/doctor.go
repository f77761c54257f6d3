// Package doctor checks every server and setting, and creates nothing.
package doctor

import (
	"context"
	"errors"
	"time"

	"wfarchive/ingest"
	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/engine"
	"wfarchive/internal/fault"
	"wfarchive/internal/monitor"
	"wfarchive/internal/site"
	"wfarchive/internal/stream"
	"wfarchive/sink"
)

const checkTimeout = 30 * time.Second

// Stream is all that is asked of one.
type Stream interface {
	monitor.Stream
	stream.Writer
	Diagnose(ctx context.Context) []fault.Finding
}

// Checks looks at one subject.
type Checks func(context.Context) []fault.Finding

// Doctor says how to reach each server.
type Doctor struct {
	// Settings returns the faults of those that name no server, and would stop a role at its start.
	Settings func(context.Context) []error
	// Source and Stream are nil if none is set. Archive returns engine.ErrNotRunning if there is none.
	Source  func(context.Context) (ingest.Source, error)
	Stream  func() (Stream, error)
	Archive func() (*archive.Archive, error)
	// Files and Seals are asked about an archive that is in use.
	Files, Seals func(context.Context, *archive.Archive) []fault.Finding
	// Directory is nil unless it is apart from the source.
	Directory func(context.Context) (ingest.OptionalSource, error)
	// Backups is given nil if no archive is in use.
	Backups func(context.Context, *archive.Archive) fault.Finding
	// Others come last.
	Others []Checks
}

// visit is one run. It keeps the servers that are in use already, for the checks that span several.
type visit struct {
	Doctor
	source ingest.Source
	from   Stream
	into   *archive.Archive
}

// Run tells each finding as soon as it is made.
func (d Doctor) Run(ctx context.Context, found func(fault.Finding)) {
	v := &visit{Doctor: d}
	own := []Checks{v.checkSettings, v.checkSource, v.checkDirectory, v.checkStream, v.checkArchive, v.checkSite, v.checkPositions, v.checkFiles, v.checkSeals, v.checkBackups, v.checkHealth}
	for _, checks := range append(own, d.Others...) {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		for _, finding := range checks(ctx) {
			found(finding)
		}
		cancel()
	}
}

func failure(check string, err error, fix string) []fault.Finding {
	return []fault.Finding{fault.FindingOf(check, err, fix)}
}

func (v *visit) checkSettings(ctx context.Context) (findings []fault.Finding) {
	for _, err := range v.Settings(ctx) {
		if err != nil {
			findings = append(findings, fault.FindingOf("Settings", err, "correct that setting; docs/configuration.md explains each"))
		}
	}
	return findings
}

func (v *visit) checkSource(ctx context.Context) []fault.Finding {
	if v.Source == nil {
		return []fault.Finding{{Check: "Source", Verdict: fault.Unchecked, Detail: "none is set", Fix: "set WFARCHIVE_SOURCE_URL where ingest runs"}}
	}
	source, err := v.Source(ctx)
	if err != nil {
		return failure("Source", err, "check WFARCHIVE_SOURCE_URL, and that the server is running")
	}
	v.source = source
	return source.Diagnose(ctx)
}

func (v *visit) checkStream(ctx context.Context) []fault.Finding {
	if v.Stream == nil {
		return []fault.Finding{{Check: "Stream", Detail: "none is set, so `wfarchive run` writes straight to ClickHouse"}}
	}
	from, err := v.Stream()
	if err != nil {
		return failure("Stream", err, "correct WFARCHIVE_STREAM_URL")
	}
	findings := from.Diagnose(ctx)
	if _, err := from.Bounds(ctx); err == nil {
		v.from = from
	}
	return findings
}

func (v *visit) checkArchive(ctx context.Context) []fault.Finding {
	into, err := v.Archive()
	switch {
	case errors.Is(err, engine.ErrNotRunning) && engine.Installed() != nil:
		return failure("ClickHouse", errors.New("none is set, and the embedded engine is not installed"), "wfarchive engine fetch")
	case errors.Is(err, engine.ErrNotRunning):
		return []fault.Finding{{Check: "ClickHouse", Detail: "none is set, so `wfarchive run` starts the embedded engine"}}
	case err != nil:
		return failure("ClickHouse", err, "correct WFARCHIVE_CLICKHOUSE_URL")
	}
	detail, inUse, err := migrate.Inspect(ctx, into)
	if err != nil {
		return failure("ClickHouse", err, "check WFARCHIVE_CLICKHOUSE_URL, and that the server is running")
	}
	if inUse {
		v.into = into
	}
	return []fault.Finding{{Check: "ClickHouse", Detail: detail}}
}

func (v *visit) checkSite(ctx context.Context) []fault.Finding {
	if err := site.Check(ctx, v.source, v.from, v.into); fault.IsOtherSite(err) {
		return failure("Site", err, "")
	}
	// Any other error is that of a server, which has a check of its own.
	return nil
}

// checkPositions asks whether each stage can go on from where it stopped.
func (v *visit) checkPositions(ctx context.Context) (findings []fault.Finding) {
	note := func(check, obstacle string, err error) {
		finding := fault.Finding{Check: check, Detail: "nothing is in its way"}
		if err != nil {
			finding.Verdict, finding.Detail = fault.Unchecked, err.Error()
		} else if obstacle != "" {
			finding.Verdict, finding.Detail, finding.Fix = fault.Failed, obstacle, "wfarchive verify --repair"
		}
		findings = append(findings, finding)
	}
	var out stream.Writer = v.from
	if v.Stream == nil && v.into != nil {
		out = &sink.Direct{Archive: v.into}
	}
	if v.source != nil && out != nil {
		obstacle, err := ingest.Obstacle(ctx, v.source, out)
		note("Ingest position", obstacle, err)
	}
	if v.from != nil && v.into != nil {
		gap, _, err := sink.Gap(ctx, v.into, v.from)
		note("Sink position", gap, err)
	}
	return findings
}

func (v *visit) checkSeals(ctx context.Context) []fault.Finding {
	if v.into == nil {
		return nil
	}
	return v.Seals(ctx, v.into)
}

func (v *visit) checkFiles(ctx context.Context) []fault.Finding {
	if v.into == nil {
		return []fault.Finding{{Check: "Files", Detail: "once messages are archived, this lists the prefixes for media_from"}}
	}
	return v.Files(ctx, v.into)
}

func (v *visit) checkBackups(ctx context.Context) []fault.Finding {
	return []fault.Finding{v.Backups(ctx, v.into)}
}

// checkHealth gives doctor the troubles that status has, from the servers that are in use.
func (v *visit) checkHealth(ctx context.Context) (findings []fault.Finding) {
	if v.from == nil && v.into == nil {
		return nil
	}
	m := &monitor.Monitor{Archive: v.into, Stream: v.from, Timeout: monitor.CommandTimeout}
	if v.source != nil {
		m.WatchSource(v.Source)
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
