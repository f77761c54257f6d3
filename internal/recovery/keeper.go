package recovery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"wfarchive/ingest"
	"wfarchive/internal/archive"
	"wfarchive/internal/archive/backup"
	"wfarchive/internal/disk"
	"wfarchive/internal/ledger"
	"wfarchive/internal/media/store"
	"wfarchive/internal/progress"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

const (
	day = 24 * time.Hour
	// fullInterval is how long backups add to one full backup.
	fullInterval = 7 * day
	// minFree is left on the disk of a folder.
	minFree = 128 << 20
)

// Keeper makes an archive's backups, and mends it from them. Keepers in any number of processes take turns.
type Keeper struct {
	Archive *archive.Archive
	// Place is nil if backup_url is not set.
	Place *Place
	// Keeps is how far back the backups reach.
	Keeps time.Duration
	// Folder is empty for a ClickHouse server.
	Folder ledger.Folder
	// Files is the archive's store of files, or nil.
	Files *store.Store

	// Stream, or with none Source, gives what was archived since a backup. Either may be nil. KeptFrom is as in ingest.
	Stream   func(context.Context) (stream.Reader, error)
	Source   func(context.Context) (ingest.Source, error)
	KeptFrom func(time.Time) time.Time
	// Directory is nil unless it is apart from the source.
	Directory func(context.Context) (ingest.OptionalSource, error)

	// Confirm, if set, must also find a table whole before its damage counts as mended.
	Confirm func(ctx context.Context, table string, mids schema.MidRange) (bool, error)
	// Suspect, if set, reports damage of other kinds than broken parts. No backup is deleted while there is any.
	Suspect func(context.Context) (bool, error)
}

// turn is a time in which no other process changes the place.
type turn struct {
	*Keeper
	catalog
	id     string
	report progress.Func
}

func (k *Keeper) exclusively(ctx context.Context, report progress.Func, work func(context.Context) error) error {
	waiting := func() { report.Step("backup_wait", "waiting for another backup or repair to end") }
	return k.Archive.Exclusively(ctx, "backups", waiting, func(ctx context.Context) error {
		if err := backup.ClearStaging(ctx, k.Archive); err != nil {
			return err
		}
		return work(ctx)
	})
}

// upkeep takes a backup if wanted says so, and deletes those that have had their time.
func (k *Keeper) upkeep(ctx context.Context, report progress.Func, wanted func(context.Context, *turn) (bool, error)) (newest entry, err error) {
	if k.Place == nil {
		return newest, ErrNoPlace
	}
	err = k.exclusively(ctx, report, func(ctx context.Context) error {
		label, err := k.claim(ctx)
		if err != nil {
			return err
		}
		t := &turn{Keeper: k, id: label.Owner, report: report}
		if t.catalog, err = k.Place.catalog(ctx); err != nil {
			return err
		}
		// This comes first since it may free the room for a backup, but must not stand in the way of one.
		cleanErr := t.clean(ctx)
		take, err := wanted(ctx, t)
		if err == nil && take {
			if err = t.take(ctx); err == nil && cleanErr == nil {
				cleanErr = t.clean(ctx)
			}
		}
		if own := t.newest(t.usable); own != nil {
			newest = *own
		}
		return errors.Join(err, cleanErr, t.saveStatus(ctx))
	})
	return newest, err
}

func (t *turn) usable(e entry) bool { return e.Archive == t.id && !e.Broken }

// Take makes a backup now.
func (k *Keeper) Take(ctx context.Context, report progress.Func) (Backup, error) {
	taken, err := k.upkeep(ctx, report, func(context.Context, *turn) (bool, error) { return true, nil })
	return taken.Backup, err
}

// Cover returns a good backup of all that is stored now, files included. It takes one if need be.
func (k *Keeper) Cover(ctx context.Context, report progress.Func) (Backup, error) {
	asked, err := k.Archive.Now(ctx)
	if err != nil {
		return Backup{}, err
	}
	covering, err := k.upkeep(ctx, report, func(ctx context.Context, t *turn) (bool, error) {
		if err := disk.RefuseIfDamaged(ctx, k.Archive); err != nil {
			return false, err
		}
		now, err := k.measure(ctx, time.Time{})
		last := t.newest(t.usable)
		if err != nil || last == nil || last.OfDamage || last.FilesLost > 0 || !last.Began.After(asked) && last.Contents != now.contents {
			return true, err
		}
		return t.lacksFiles(ctx)
	})
	switch {
	case err != nil:
		return Backup{}, err
	case covering.OfDamage:
		return Backup{}, fmt.Errorf("%w: %s", disk.ErrDamaged, disk.Remedy)
	case covering.FilesLost > 0:
		return Backup{}, errors.New(filesLost(covering.Backup).String())
	}
	return covering.Backup, nil
}
