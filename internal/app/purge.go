package app

import (
	"context"
	"errors"
	"fmt"

	"wfarchive/ingest/purging"
	"wfarchive/internal/archive"
	"wfarchive/internal/fault"
	"wfarchive/internal/progress"
	"wfarchive/internal/purge"
	"wfarchive/internal/stage"
	"wfarchive/internal/verify"
)

var (
	errNoPurgeURL = errors.New("wfarchive only reads the source: put an account that may delete in WFARCHIVE_PURGE_URL, as docs/purging.md shows, " +
		"or have `wfarchive release` print a script")
	errPurgeNeedsBackup = errors.New("a purge leaves the archive as the only copy, so it needs backups: set WFARCHIVE_BACKUP_URL")
)

// purgeSource opens the source under the account in purge_url.
func (a *App) purgeSource(ctx context.Context) (purging.Source, error) {
	return a.purgeable.get(func() (purging.Source, error) {
		source, err := a.openSource(ctx, a.Config.PurgeURL)
		if err != nil {
			return nil, fmt.Errorf("with purge_url as the source URL: %w", err)
		}
		return source, nil
	})
}

// Purger readies a purge, or with deletes unset, only its preview, which can do without purge_url.
func (a *App) Purger(ctx context.Context, deletes bool, report progress.Func, found func(verify.Difference)) (p *purge.Purger, err error) {
	c := a.Config
	p = &purge.Purger{Progress: report, Allowed: c.PurgeWindow.Contains, Replicas: c.PurgeReplicas}
	switch {
	case deletes && c.PurgeURL == "":
		return nil, errNoPurgeURL
	case deletes && c.BackupURL == "":
		return nil, errPurgeNeedsBackup
	case c.PurgeURL == "":
		p.Source, err = a.readOnlySource(ctx)
	default:
		p.Source, err = a.purgeSource(ctx)
	}
	if err != nil {
		return nil, err
	}
	if p.Archive, err = a.Archive(ctx); err != nil || !deletes {
		return p, err
	}
	if p.Verifier, err = a.verifierOf(ctx, p.Source, true, report, found); err != nil {
		return nil, err
	}
	if p.Ledger, err = a.Ledger(ctx); err != nil {
		return nil, err
	}
	library, err := a.Files(ctx)
	if err != nil {
		return nil, err
	}
	backups, err := a.Backups(ctx)
	p.Safeguards = []purge.Safeguard{purge.FilesCopied(library), purge.Sealed(p.Verifier), purge.BackedUp(backups)}
	return p, err
}

// purgeJobs is empty unless both settings ask for a schedule.
func (a *App) purgeJobs(of *archive.Archive) []stage.Job {
	c := a.Config
	if c.PurgeURL == "" || c.SourceKeeps.String() == "" {
		return nil
	}
	schedule := &purge.Schedule{
		Archive: of, KeptFrom: c.SourceKeeps.Before, Allowed: c.PurgeWindow.Contains,
		Open: func(ctx context.Context, report progress.Func) (*purge.Purger, error) {
			return a.Purger(ctx, true, report, func(verify.Difference) {})
		},
	}
	return []stage.Job{schedule.Job()}
}

func (a *App) diagnosePurge(ctx context.Context) []fault.Finding {
	c := a.Config
	if c.PurgeURL == "" {
		return nil
	}
	source, err := a.purgeSource(ctx)
	if err == nil {
		err = source.CheckPurge(ctx, c.PurgeReplicas)
	}
	switch {
	case err != nil:
		return []fault.Finding{fault.FindingOf("Purge", err, "check WFARCHIVE_PURGE_URL")}
	case c.BackupURL == "":
		return []fault.Finding{{Check: "Purge", Verdict: fault.Failed, Detail: "no purge runs without backups", Fix: "set WFARCHIVE_BACKUP_URL"}}
	case c.SourceKeeps.String() == "":
		return []fault.Finding{{Check: "Purge", Detail: "the account may purge; set source_keeps to have that done every day"}}
	}
	return []fault.Finding{{Check: "Purge", Detail: "messages older than " + c.SourceKeeps.String() + " leave the source every day"}}
}
