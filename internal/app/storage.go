package app

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rs/zerolog"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/backup"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/engine"
	"wfarchive/internal/ledger"
	"wfarchive/internal/serverurl"
)

// maxColdDays keeps the day of a move within ClickHouse's dates.
const maxColdDays = 36_500

var (
	policyURL = regexp.MustCompile(`^policy://([\w.-]+)$`)
	diskURL   = regexp.MustCompile(`^disk://([\w.-]+)/([^/].*?)/*$`)
)

// coldStorage returns the storage policy that the settings ask for, if any, and
// the bucket from which the embedded engine makes it.
func (a *App) coldStorage() (policy string, bucket *serverurl.Bucket, err error) {
	c := a.Config
	switch {
	case c.ColdURL == "":
		return "", nil, nil
	case c.ColdAfterDays < 1 || c.ColdAfterDays > maxColdDays:
		return "", nil, fmt.Errorf("cold_after_days must be from 1 to %d", maxColdDays)
	case c.ClickHouseURL == "":
		if bucket, err = serverurl.ParseBucket(c.ColdURL); err != nil {
			return "", nil, fmt.Errorf("bad WFARCHIVE_COLD_URL for the embedded engine: %w", err)
		}
		return engine.ColdPolicy, bucket, nil
	case policyURL.MatchString(c.ColdURL):
		return policyURL.FindStringSubmatch(c.ColdURL)[1], nil, nil
	}
	return "", nil, errors.New("a ClickHouse server keeps its own disks: add a storage policy to it, as docs/cold-storage.md shows, " +
		"and set WFARCHIVE_COLD_URL to policy://NAME")
}

func (a *App) applyColdStorage(ctx context.Context) error {
	policy, _, err := a.coldStorage()
	if err != nil || policy == "" {
		return err
	}
	return backup.MoveWhenOld(ctx, a.archive, policy, a.Config.ColdAfterDays)
}

func (a *App) startEngine(ctx context.Context) error {
	dir, err := a.dataDir()
	if err != nil {
		return err
	}
	_, bucket, err := a.coldStorage()
	if err != nil {
		return err
	}
	embedded, err := engine.Start(ctx, engine.Options{DataDir: dir, Cold: bucket, Log: *zerolog.Ctx(ctx)})
	if err != nil {
		return err
	}
	a.closers = append(a.closers, embedded.Stop)
	a.ownsEngine = true
	zerolog.Ctx(ctx).Info().Str("data_dir", dir).Msg("started the embedded ClickHouse")
	return nil
}

// Backup copies the archive to a folder, or to one on a ClickHouse server's disk.
func (a *App) Backup(ctx context.Context, place string, report Reporter) error {
	store, to, err := a.connectForBackup(ctx, place)
	if err != nil {
		return err
	}
	// A mistyped URL must not yield a backup of a new, empty archive.
	if _, inUse, err := migrate.Inspect(ctx, store); err != nil {
		return err
	} else if !inUse {
		return fmt.Errorf("there is no archive at %s: check WFARCHIVE_CLICKHOUSE_URL or WFARCHIVE_DATA_DIR", store)
	}
	if err := a.Audit(ctx, "backup", map[string]any{"to": to.String()}); err != nil {
		return err
	}
	origin, err := a.originOf(ctx, store)
	if err != nil {
		return err
	}
	if err := backup.Create(ctx, store, to, origin, report.Status); err != nil {
		return err
	}
	if a.Config.ClickHouseURL == "" {
		if _, err := os.Stat(filepath.Join(to.Folder, "manifest")); err != nil {
			return fmt.Errorf("the engine wrote the backup where this command cannot see it, as in a service's private /tmp (%w): "+
				"name a folder that both share, as docs/backup.md shows", err)
		}
	}
	report.Note("Backed up to %s.", to)
	return nil
}

func (a *App) originOf(ctx context.Context, store *archive.Archive) ([]byte, error) {
	folder, err := a.ledgerFolder()
	if err != nil {
		return nil, err
	}
	origin, err := ledger.OriginOf(ctx, store, folder)
	if err != nil {
		return nil, err
	}
	return json.Marshal(origin)
}

// connectForBackup starts the embedded engine if it is wanted and does not run.
func (a *App) connectForBackup(ctx context.Context, place string) (*archive.Archive, backup.Location, error) {
	location, err := a.backupLocation(place)
	if err != nil {
		return nil, location, err
	}
	url, err := a.archiveURL()
	if errors.Is(err, engine.ErrNotRunning) {
		if err = a.startEngine(ctx); err == nil {
			url, err = a.archiveURL()
		}
	}
	if err != nil {
		return nil, location, err
	}
	store, err := archive.Connect(url)
	if err == nil {
		a.closers = append(a.closers, store.Close)
	}
	return store, location, err
}

func (a *App) backupLocation(place string) (location backup.Location, err error) {
	switch disk := diskURL.FindStringSubmatch(place); {
	case disk != nil && a.Config.ClickHouseURL != "":
		location.Disk, location.Folder = disk[1], disk[2]
	case place == "" || strings.Contains(place, "://"):
		err = errors.New("name a folder, or with a ClickHouse server, one on a disk of its own as disk://NAME/folder")
	case a.Config.ClickHouseURL == "":
		location.Folder, err = filepath.Abs(place)
	default:
		location.Folder = filepath.Clean(place)
	}
	return location, err
}
