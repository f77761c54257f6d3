package app

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/backup"
	"wfarchive/internal/engine"
	"wfarchive/internal/fault"
	"wfarchive/internal/ledger"
	"wfarchive/schema"
)

// LaterDecisions says where those made since a backup are, if a restore cannot find them.
type LaterDecisions struct {
	// File holds the output of `wfarchive ledger --json`, or is a data folder's ledger.
	File string
	// None is the operator's word that there are none to keep.
	None bool
}

// restore is one run of the command.
type restore struct {
	*App
	store  *archive.Archive
	later  LaterDecisions
	given  []*schema.Decision
	report Reporter
	// own is the new archive's folder, if it has one.
	own ledger.Folder
}

// Restore fills a new database from a backup. That is a copy until it is promoted.
func (a *App) Restore(ctx context.Context, place string, later LaterDecisions, report Reporter) (err error) {
	r := &restore{App: a, later: later, report: report}
	if later.File != "" {
		if r.given, err = ledger.Read(later.File); err != nil {
			return err
		}
	}
	if r.own, err = a.ledgerFolder(); err != nil {
		return err
	}
	var from backup.Location
	if r.store, from, err = a.connectForBackup(ctx, place); err != nil {
		return err
	}
	approve := func(origin []byte) error {
		detail := map[string]any{"from": from.String(), "ledger": later.File, "noLaterDecisions": later.None}
		if err := logCommand(ctx, r.store, "restore", detail); err != nil {
			return err
		}
		return r.completeLedger(ctx, origin)
	}
	if err := backup.Restore(ctx, r.store, from, approve, report.Status); err != nil {
		return err
	}
	report.Note("Restored %s. Start wfarchive on it, and it catches up from where the backup began.", from)
	report.Note("It is a copy, whose own decisions reach no stream. If it is the real archive now, run `wfarchive promote` once it has started.")
	if err := a.syncLedger(ctx, r.store); err != nil {
		return fmt.Errorf("decisions made during the restore are missing until a sink starts: %w", err)
	}
	if r.own == "" {
		return nil
	}
	return r.own.Sync(ctx, r.store)
}

// completeLedger adds the decisions made since the backup, or refuses to go on without them.
func (r *restore) completeLedger(ctx context.Context, savedOrigin []byte) error {
	var origin ledger.Origin
	if len(savedOrigin) > 0 {
		if err := json.Unmarshal(savedOrigin, &origin); err != nil {
			return fmt.Errorf("read the backup's manifest: %w", err)
		}
	}
	if err := ledger.MarkCopy(ctx, r.store); err != nil {
		return err
	}
	folder, later := origin.FindFolder(r.own), r.given
	if r.later == (LaterDecisions{}) {
		var err error
		if later, err = r.findLater(ctx, origin, folder); err != nil {
			return err
		}
	}
	if err := r.store.Record(ctx, later...); err != nil {
		return err
	}
	if err := r.syncLedger(ctx, r.store); err != nil {
		return err
	}
	if err := r.refuseOthersDecisions(ctx); err != nil {
		return err
	}
	if folder != "" && folder != r.own {
		// The old disk may be full or failing, which is no reason to stop.
		if err := folder.SetSuccessor(r.name()); err != nil {
			r.report.Note("Could not note this restore in %s (%v): remove that folder once this archive replaces it.", folder, err)
		}
	}
	return nil
}

func (r *restore) name() string {
	if r.own != "" {
		return filepath.Dir(string(r.own))
	}
	return r.store.String()
}

// findLater returns the decisions in the origin's folder. It may return none if the stream has them.
func (r *restore) findLater(ctx context.Context, origin ledger.Origin, folder ledger.Folder) ([]*schema.Decision, error) {
	const remedy = "run this again with --ledger FILE, from `wfarchive ledger --json` or a data folder's ledger, or with --no-later-decisions"
	lacking := "no stream or data folder has this archive's ledger"
	if folder != "" {
		successor := folder.Successor()
		_, notRunning := engine.URL(filepath.Dir(string(folder)))
		if successor == "" || successor == r.name() || folder != r.own && notRunning == nil {
			r.report.Note("Taking the decisions made since the backup from %s.", folder)
			return folder.Decisions()
		}
		lacking = fmt.Sprintf("%s lacks those made in %s, which was restored from it and may have replaced it", folder, successor)
	}
	var streamed bool
	err := r.withStream(ctx, openTimeout, func(ctx context.Context, from Stream) (err error) {
		streamed, err = origin.KeptBy(ctx, from, r.store)
		return err
	})
	if err != nil || streamed {
		return nil, err
	}
	return nil, fault.Haltf(remedy, "the holds and erasures made since the backup would be lost: %s", lacking)
}

// refuseOthersDecisions keeps an earlier archive in the same data folder, such as a trial, from deciding for this one.
func (r *restore) refuseOthersDecisions(ctx context.Context) error {
	if r.own == "" {
		return nil
	}
	left, err := r.own.Decisions()
	if err != nil {
		return err
	}
	restored, err := r.store.Decisions(ctx)
	if others := ledger.Missing(restored, left); err == nil && len(others) > 0 {
		return fault.Haltf("name a new WFARCHIVE_DATA_DIR, or add --ledger "+string(r.own)+" to obey them",
			"%s has %d decisions of an earlier archive that this one lacks", r.own, len(others))
	}
	return err
}
