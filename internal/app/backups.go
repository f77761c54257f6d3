package app

import (
	"context"
	"errors"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/engine"
	"wfarchive/internal/fault"
	"wfarchive/internal/progress"
	"wfarchive/internal/recovery"
	"wfarchive/internal/seal"
	"wfarchive/schema"
)

// Backups returns what makes the archive's backups, and mends it from them. It has no Place if backup_url is not set.
func (a *App) Backups(ctx context.Context) (*recovery.Keeper, error) {
	store, err := a.Archive(ctx)
	if err != nil {
		return nil, err
	}
	return a.keeper(store)
}

// keeper neither connects nor creates anything.
func (a *App) keeper(of *archive.Archive) (k *recovery.Keeper, err error) {
	c := a.Config
	k = &recovery.Keeper{Archive: of, Keeps: time.Duration(c.BackupDays) * 24 * time.Hour, KeptFrom: c.SourceKeeps.Before, Directory: a.directoryOpener()}
	if k.Place, err = recovery.OpenPlace(c.BackupURL); err != nil {
		return nil, err
	}
	if k.Folder, err = a.ledgerFolder(); err != nil {
		return nil, err
	}
	library, err := a.library(of)
	if err != nil {
		return nil, err
	}
	k.Files = library.Store
	k.Confirm = (&seal.Sealer{Archive: of}).Whole
	k.Suspect = func(ctx context.Context) (bool, error) {
		troubles, err := seal.Troubles(ctx, of)
		return len(troubles) > 0, err
	}
	if from := a.ledgerStream(of); from != nil {
		k.Stream = from.Open
	}
	if c.SourceURL != "" {
		k.Source = a.Source
	}
	return k, nil
}

// keepLedgerInBackups has decisions copied to backup_url from now on, after any other copy.
func (a *App) keepLedgerInBackups(ctx context.Context, store *archive.Archive) error {
	if a.Config.BackupURL == "" {
		return nil
	}
	k, err := a.keeper(store)
	if err != nil {
		return err
	}
	earlier := store.Recorded
	store.Recorded = func(decisions ...*schema.Decision) (err error) {
		if earlier != nil {
			err = earlier(decisions...)
		}
		k.CopyDecisions(ctx, decisions...)
		return err
	}
	return nil
}

// connectForRecovery starts the embedded engine if that is wanted and does not run. It migrates nothing.
func (a *App) connectForRecovery(ctx context.Context) (*archive.Archive, error) {
	if _, err := a.archiveURL(); errors.Is(err, engine.ErrNotRunning) {
		if err := a.startEngine(ctx); err != nil {
			return nil, err
		}
		a.makeSealKey(ctx)
	}
	return a.connectArchive()
}

// BackupsOnDemand is Backups for a command that asks for one, whether or not any role is running.
func (a *App) BackupsOnDemand(ctx context.Context) (*recovery.Keeper, error) {
	if a.Config.BackupURL == "" {
		return nil, recovery.ErrNoPlace
	}
	store, err := a.connectForRecovery(ctx)
	if err != nil {
		return nil, err
	}
	if err := recovery.RequireArchive(ctx, store); err != nil {
		return nil, err
	}
	return a.Backups(ctx)
}

// Recovery readies a backup or a restore in a place that the operator names.
func (a *App) Recovery(ctx context.Context, location string, report progress.Func) (job recovery.Job, err error) {
	job = recovery.Job{Audit: a.Audit, Progress: report}
	if job.Location, err = recovery.ParseLocation(location, a.Config.ClickHouseURL == ""); err != nil {
		return job, err
	}
	return job, a.connectJob(ctx, &job)
}

// RecoveryFromBackups readies a restore from backup_url: of the backup with some name, or with none, of the newest.
func (a *App) RecoveryFromBackups(ctx context.Context, name string, report progress.Func) (job recovery.Job, err error) {
	k, err := a.keeper(nil)
	if err != nil {
		return job, err
	}
	job = recovery.Job{Audit: a.Audit, Progress: report, Files: k.Files}
	if err := job.Choose(ctx, k.Place, name); err != nil {
		return job, err
	}
	return job, a.connectJob(ctx, &job)
}

func (a *App) connectJob(ctx context.Context, job *recovery.Job) (err error) {
	if job.Folder, err = a.ledgerFolder(); err != nil {
		return err
	}
	// An archive that is being restored has no site yet.
	job.Ledger.Stream = a.ledgerStream(nil)
	job.Ledger.Archive, err = a.connectForRecovery(ctx)
	return err
}

func (a *App) diagnoseBackups(ctx context.Context, of *archive.Archive) fault.Finding {
	return recovery.Diagnose(ctx, a.Config.BackupURL, of)
}
