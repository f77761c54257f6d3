package app

import (
	"context"
	"errors"

	"github.com/rs/zerolog"

	"wfarchive/internal/archive"
	"wfarchive/internal/ledger"
	"wfarchive/internal/lifecycle"
	"wfarchive/schema"
	"wfarchive/sink"
)

// ledgerFolder is empty for a ClickHouse server.
func (a *App) ledgerFolder() (ledger.Folder, error) {
	if a.Config.ClickHouseURL != "" {
		return "", nil
	}
	dir, err := a.dataDir()
	if err != nil {
		return "", err
	}
	return ledger.FolderIn(dir)
}

// keepLedgerInFolder has the embedded engine's decisions copied to the data folder from now on.
func (a *App) keepLedgerInFolder(ctx context.Context, store *archive.Archive) error {
	folder, err := a.ledgerFolder()
	if err != nil || folder == "" {
		return err
	}
	if a.ownsEngine || folder.ID() == "" {
		if err := folder.Sync(ctx, store); err != nil {
			return err
		}
	}
	store.Recorded = folder.Add
	return nil
}

// publish copies a decision to the stream, unless the archive is a copy.
func publish(ctx context.Context, from *archive.Archive, to Stream, decision *schema.Decision) error {
	difference, err := ledger.Compare(ctx, from, to)
	if err != nil {
		return err
	}
	main, err := ledger.IsMain(ctx, from, to, difference)
	if err != nil {
		return err
	}
	if !main {
		zerolog.Ctx(ctx).Warn().Str("decision", decision.Id).Msg("not copied to the stream: this archive is a copy until `wfarchive promote`")
		return nil
	}
	return to.Decide(ctx, decision)
}

// Promote makes this the archive whose decisions go to the stream. It needs
// to be confirmed if the other archives would then obey decisions made here.
func (a *App) Promote(ctx context.Context, confirmed bool, report Reporter) error {
	store, err := a.Archive(ctx)
	if err != nil {
		return err
	}
	if err := a.Audit(ctx, "promote", map[string]any{"yes": confirmed}); err != nil {
		return err
	}
	if a.Config.StreamURL == "" {
		report.Note("No stream is set. This archive will own one that is new; for one in use, run this again with its URL.")
		return ledger.Promote(ctx, store, nil)
	}
	return a.withStream(ctx, openTimeout, func(ctx context.Context, to Stream) error {
		difference, err := ledger.Compare(ctx, store, to)
		if err != nil {
			return err
		}
		entries, err := lifecycle.SavedEntries(difference.OnlyArchived)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			report.Note("Only this archive has decision %s: %s.", entry.ID, entry.Summary)
		}
		if len(entries) > 0 && !confirmed {
			return errors.New("every archive on this stream would obey these too, and nothing was changed: add --yes to go ahead")
		}
		if err := ledger.Promote(ctx, store, to); err != nil {
			return err
		}
		if err := sink.SyncLedger(ctx, store, to); err != nil {
			return err
		}
		report.Note("%s is now the main archive: its decisions go to the stream, and any other archive is a copy.", store)
		return nil
	})
}
