package app

import (
	"context"

	"wfarchive/internal/archive"
	"wfarchive/internal/disk"
)

// refuseIfDamaged keeps a command from vouching for an archive that may lack rows.
func (a *App) refuseIfDamaged(ctx context.Context) error {
	store, err := a.Archive(ctx)
	if err != nil {
		return err
	}
	return disk.RefuseIfDamaged(ctx, store)
}

// applyReserve gives an archive the reserve in the settings, if there is one.
func (a *App) applyReserve(store *archive.Archive) {
	store.FixReserve(int64(a.Config.DiskReserveGB * 1e9))
}
