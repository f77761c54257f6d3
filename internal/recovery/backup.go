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
	"wfarchive/internal/ledger"
	"wfarchive/internal/progress"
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
