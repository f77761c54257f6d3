// Package recovery backs an archive up, and restores one without losing the decisions made since.
package recovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"wfarchive/internal/archive/backup"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/engine"
	"wfarchive/internal/fault"
	"wfarchive/internal/ledger"
	"wfarchive/internal/progress"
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
}

// Backup copies the archive to a folder, or to one on a ClickHouse server's disk.
func (j Job) Backup(ctx context.Context) error {
	store := j.Ledger.Archive
	// A mistyped URL must not yield a backup of a new, empty archive.
	if _, inUse, err := migrate.Inspect(ctx, store); err != nil {
		return err
	} else if !inUse {
		return fmt.Errorf("there is no archive at %s: check WFARCHIVE_CLICKHOUSE_URL or WFARCHIVE_DATA_DIR", store)
	}
	if err := j.Audit(ctx, "backup", map[string]any{"to": j.Location.String()}); err != nil {
		return err
	}
	origin, err := ledger.OriginOf(ctx, store, j.Folder)
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(origin)
	if err != nil {
		return err
	}
	if err := backup.Create(ctx, store, j.Location, encoded, j.Progress.Lines("backup")); err != nil {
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
	approve := func(origin []byte) error {
		detail := map[string]any{"from": j.Location.String(), "ledger": later.file, "noLaterDecisions": later.none}
		if err := j.Audit(ctx, "restore", detail); err != nil {
			return err
		}
		return j.completeLedger(ctx, origin, later)
	}
	if err := backup.Restore(ctx, j.Ledger.Archive, j.Location, approve, j.Progress.Lines("restore")); err != nil {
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

// findLater returns the decisions in the origin's folder. It may return none if the stream has them.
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
