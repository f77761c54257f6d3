// Package recovery backs an archive up, mends it from its backups, and restores one without losing the decisions made since.
package recovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/backup"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/disk"
	"wfarchive/internal/engine"
	"wfarchive/internal/fault"
	"wfarchive/internal/ledger"
	"wfarchive/internal/media"
	"wfarchive/internal/media/store"
	"wfarchive/internal/progress"
	"wfarchive/internal/seal"
	"wfarchive/schema"
)

// Job is one backup or restore.
type Job struct {
	// Ledger's archive is connected, and not migrated.
	Ledger ledger.Service
	// Folder is empty for a ClickHouse server.
	Folder   ledger.Folder
	Location backup.Location
	Audit    auditlog.Func
	Progress progress.Func

	// Files is where a restore from a Place puts the files. It may be nil.
	Files *store.Store
	// place and chosen are set by Choose.
	place  *Place
	chosen Backup
}

// Choose makes it a restore of the backup with some name, or with none, of the newest good one.
func (j *Job) Choose(ctx context.Context, from *Place, name string) error {
	all, err := from.Backups(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(all, func(b Backup) bool { return b.Name == name || name == "" && b.Good() })
	switch {
	case i < 0 && name != "":
		return fault.Refusef("%s has no backup named %.40q: `wfarchive backup --list` shows those it has", from, name)
	case len(all) == 0:
		return fault.Refusef("%s holds no backup: check WFARCHIVE_BACKUP_URL", from)
	case i < 0:
		return fault.Refusef("%s holds no good backup: choose one from `wfarchive backup --list`, with --name", from)
	case i > 0 && name == "":
		j.Progress.Note("backups_passed_over", "Passing over %d newer backups, which are broken or of a damaged archive.", i)
	}
	j.place, j.chosen, j.Location = from, all[i], from.locate(all[i])
	return nil
}

// RequireArchive keeps a mistyped URL from yielding a backup of a new, empty archive.
func RequireArchive(ctx context.Context, a *archive.Archive) error {
	_, inUse, err := migrate.Inspect(ctx, a)
	if err == nil && !inUse {
		return fmt.Errorf("there is no archive at %s: check WFARCHIVE_CLICKHOUSE_URL or WFARCHIVE_DATA_DIR", a)
	}
	return err
}

func copyTables(ctx context.Context, a *archive.Archive, folder ledger.Folder, to backup.Location, report progress.Func) error {
	origin, err := ledger.OriginOf(ctx, a, folder)
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(origin)
	if err != nil {
		return err
	}
	return backup.Create(ctx, a, to, encoded, report.Lines("backup"))
}

// Backup copies the archive to a folder, or to one on a ClickHouse server's disk.
func (j Job) Backup(ctx context.Context) error {
	if err := RequireArchive(ctx, j.Ledger.Archive); err != nil {
		return err
	}
	if err := j.Audit(ctx, "backup", map[string]any{"to": j.Location.String()}); err != nil {
		return err
	}
	if err := copyTables(ctx, j.Ledger.Archive, j.Folder, j.Location, j.Progress); err != nil {
		return err
	}
	if j.Folder != "" {
		if _, err := os.Stat(filepath.Join(j.Location.Folder, "manifest")); err != nil {
			return fmt.Errorf("the engine wrote the backup where this command cannot see it, as in a service's private /tmp (%w): "+
				"name a folder that both share, as docs/backup.md shows", err)
		}
	}
	j.Progress.Note("backed_up", "Backed up to %s.", j.Location)
	return nil
}

var diskURL = regexp.MustCompile(`^disk://([\w.-]+)/([^/].*?)/*$`)

// ParseLocation reads where a backup is, for the embedded engine or for a ClickHouse server.
func ParseLocation(text string, embedded bool) (location backup.Location, err error) {
	switch disk := diskURL.FindStringSubmatch(text); {
	case disk != nil && !embedded:
		location.Disk, location.Folder = disk[1], disk[2]
	case text == "" || strings.Contains(text, "://"):
		err = errors.New("name a folder, or with a ClickHouse server, one on a disk of its own as disk://NAME/folder")
	case embedded:
		location.Folder, err = filepath.Abs(text)
	default:
		location.Folder = filepath.Clean(text)
	}
	return location, err
}

// LaterDecisions are those made since a backup. With the zero value, a restore finds them itself.
type LaterDecisions struct {
	file  string
	given []*schema.Decision
	none  bool
}

// ReadLater reads the output of `wfarchive ledger --json`, or a data folder's ledger, if
// file names one. none is the operator's word that there are no decisions to keep.
func ReadLater(file string, none bool) (later LaterDecisions, err error) {
	later = LaterDecisions{file: file, none: none}
	if file != "" {
		later.given, err = ledger.Read(file)
	}
	return later, err
}

// Restore fills a new database from a backup. That is a copy until it is promoted.
func (j Job) Restore(ctx context.Context, later LaterDecisions) error {
	var sealable bool
	approve := func(origin []byte) (err error) {
		// A backup from before there were seals has no table for receipts. The sink seals it as it finds it.
		if sealable, err = clickhouse.Any(ctx, j.Ledger.Archive, "system.tables WHERE database = currentDatabase() AND name = 'seals'"); err != nil {
			return err
		} else if !sealable {
			j.Ledger.Archive.Receipts.Key = nil
		}
		detail := map[string]any{"from": j.Location.String(), "ledger": later.file, "noLaterDecisions": later.none}
		if err := j.Audit(ctx, "restore", detail); err != nil {
			return err
		}
		return j.completeLedger(ctx, origin, later)
	}
	steps := backup.Steps{Approve: approve, Complete: func() error {
		if err := j.completeFromPlace(ctx); err != nil || !sealable {
			return err
		}
		return (&seal.Sealer{Archive: j.Ledger.Archive, Progress: j.Progress}).Restored(ctx)
	}}
	if err := backup.Restore(ctx, j.Ledger.Archive, j.Location, steps, j.Progress.Lines("restore")); err != nil {
		return err
	}
	j.Progress.Note("restored", "Restored %s. Start wfarchive on it, and it catches up from where the backup began.", j.Location)
	j.Progress.Note("is_copy", "It is a copy, whose own decisions reach no stream. If it is the real archive now, run `wfarchive promote` once it has started.")
	if err := j.Ledger.Sync(ctx); err != nil {
		return fmt.Errorf("decisions made during the restore are missing until a sink starts: %w", err)
	}
	if j.Folder == "" {
		return nil
	}
	return j.Folder.Sync(ctx, j.Ledger.Archive)
}

// completeFromPlace adds what a Place keeps beside the tables.
func (j Job) completeFromPlace(ctx context.Context) error {
	if j.place == nil {
		return nil
	}
	// RESTORE goes by the sizes of files, and would let one that has rotted in the place pass for whole.
	if err := disk.SetAsideBroken(ctx, j.Ledger.Archive, time.Time{}, j.Progress.Lines("restore_check")); err != nil {
		return err
	}
	if err := disk.RefuseIfDamaged(ctx, j.Ledger.Archive); errors.Is(err, disk.ErrDamaged) {
		j.Progress.Note("restored_damage", "This backup lacks rows, which `wfarchive damage list` will show. The sink looks for them in the other backups; or restore one of those, with --name.")
	} else if err != nil {
		return err
	}
	if _, err := j.place.restoreAudit(ctx, j.Ledger.Archive, j.chosen.Began); err != nil {
		return err
	}
	return j.place.restoreFiles(ctx, &media.Library{Archive: j.Ledger.Archive, Store: j.Files}, j.Progress)
}

// completeLedger adds the decisions made since the backup, or refuses to go on without them.
func (j Job) completeLedger(ctx context.Context, savedOrigin []byte, later LaterDecisions) error {
	var origin ledger.Origin
	if len(savedOrigin) > 0 {
		if err := json.Unmarshal(savedOrigin, &origin); err != nil {
			return fmt.Errorf("read the backup's manifest: %w", err)
		}
	}
	if err := ledger.MarkCopy(ctx, j.Ledger.Archive); err != nil {
		return err
	}
	folder := origin.FindFolder(j.Folder)
	if later.file == "" && !later.none {
		var err error
		if later.given, err = j.findLater(ctx, origin, folder); err != nil {
			return err
		}
	}
	if err := j.Ledger.Archive.Record(ctx, later.given...); err != nil {
		return err
	}
	if j.place != nil && !later.none {
		added, err := j.place.restoreDecisions(ctx, j.Ledger.Archive)
		if err != nil {
			return err
		}
		if added > 0 {
			j.Progress.Note("decisions_found", "Taking %d decisions made since the backup from %s.", added, j.place)
		}
	}
	if err := j.Ledger.Sync(ctx); err != nil {
		return err
	}
	if err := j.refuseOthersDecisions(ctx); err != nil {
		return err
	}
	if folder != "" && folder != j.Folder {
		// The old disk may be full or failing, which is no reason to stop.
		if err := folder.SetSuccessor(j.name()); err != nil {
			j.Progress.Note("successor_not_noted", "Could not note this restore in %s (%v): remove that folder once this archive replaces it.", folder, err)
		}
	}
	return nil
}

func (j Job) name() string {
	if j.Folder != "" {
		return filepath.Dir(string(j.Folder))
	}
	return j.Ledger.Archive.String()
}

// findLater returns the decisions in the origin's folder. It may return none if the stream or the place has them.
func (j Job) findLater(ctx context.Context, origin ledger.Origin, folder ledger.Folder) ([]*schema.Decision, error) {
	const remedy = "run this again with --ledger FILE, from `wfarchive ledger --json` or a data folder's ledger, or with --no-later-decisions"
	lacking := "no stream or data folder has this archive's ledger"
	if folder != "" {
		successor := folder.Successor()
		_, notRunning := engine.URL(filepath.Dir(string(folder)))
		if successor == "" || successor == j.name() || folder != j.Folder && notRunning == nil {
			j.Progress.Note("ledger_found", "Taking the decisions made since the backup from %s.", folder)
			return folder.Decisions()
		}
		lacking = fmt.Sprintf("%s lacks those made in %s, which was restored from it and may have replaced it", folder, successor)
	}
	if j.place != nil {
		return nil, nil
	}
	if streamed, err := j.Ledger.StreamKeeps(ctx, origin); err != nil || streamed {
		return nil, err
	}
	return nil, fault.Haltf(remedy, "the holds and erasures made since the backup would be lost: %s", lacking)
}

// refuseOthersDecisions keeps an earlier archive in the same data folder, such as a trial, from deciding for this one.
func (j Job) refuseOthersDecisions(ctx context.Context) error {
	if j.Folder == "" {
		return nil
	}
	left, err := j.Folder.Decisions()
	if err != nil {
		return err
	}
	restored, err := j.Ledger.Archive.Decisions(ctx)
	if others := ledger.Missing(restored, left); err == nil && len(others) > 0 {
		return fault.Haltf("name a new WFARCHIVE_DATA_DIR, or add --ledger "+string(j.Folder)+" to obey them",
			"%s has %d decisions of an earlier archive that this one lacks", j.Folder, len(others))
	}
	return err
}
