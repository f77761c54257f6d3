package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/rs/zerolog"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/engine"
	"wfarchive/internal/ledger"
	"wfarchive/internal/recovery"
	"wfarchive/internal/serverurl"
)

// maxColdDays keeps the day of a move within ClickHouse's dates.
const maxColdDays = 36_500

var policyURL = regexp.MustCompile(`^policy://([\w.-]+)$`)

// Archive opens and migrates ClickHouse: the server in the settings, or else
// the embedded engine of a running `wfarchive run`.
func (a *App) Archive(ctx context.Context) (*archive.Archive, error) {
	return a.archive.get(func() (*archive.Archive, error) {
		store, err := a.dialArchive(func(url string) (*archive.Archive, error) { return migrate.Open(ctx, url) })
		if err != nil {
			return nil, err
		}
		if err := a.keepLedgerInFolder(ctx, store); err != nil {
			return nil, err
		}
		return store, a.keepLedgerInBackups(ctx, store)
	})
}

// connectArchive creates and migrates nothing.
func (a *App) connectArchive() (*archive.Archive, error) { return a.dialArchive(archive.Connect) }

func (a *App) dialArchive(dial func(url string) (*archive.Archive, error)) (*archive.Archive, error) {
	url, err := a.archiveURL()
	if err != nil {
		return nil, err
	}
	key, err := a.sealKey()
	if err != nil {
		return nil, err
	}
	store, err := dial(url)
	if err != nil {
		return nil, err
	}
	store.Receipts.Key = key
	store.FixReserve(int64(a.Config.DiskReserveGB * 1e9))
	a.onClose(store.Close)
	return store, nil
}

func (a *App) archiveURL() (string, error) {
	if a.Config.ClickHouseURL != "" {
		return a.Config.ClickHouseURL, nil
	}
	dir, err := a.dataDir()
	if err != nil {
		return "", err
	}
	return engine.URL(dir)
}

func (a *App) dataDir() (string, error) {
	if a.Config.DataDir != "" {
		return a.Config.DataDir, nil
	}
	if data := os.Getenv("XDG_DATA_HOME"); data != "" {
		return filepath.Join(data, "wfarchive"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w: set WFARCHIVE_DATA_DIR", err)
	}
	return filepath.Join(home, ".local", "share", "wfarchive"), nil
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
	options := engine.Options{DataDir: dir, Cold: bucket, Log: *zerolog.Ctx(ctx)}
	if place, err := recovery.OpenPlace(a.Config.BackupURL); err != nil {
		return err
	} else if place != nil {
		_, options.Backups = place.Address()
	}
	embedded, err := engine.Start(ctx, options)
	if err != nil {
		return err
	}
	a.onClose(embedded.Stop)
	a.ownsEngine.Store(true)
	zerolog.Ctx(ctx).Info().Str("data_dir", dir).Msg("started the embedded ClickHouse")
	return nil
}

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
	if a.ownsEngine.Load() || folder.ID() == "" {
		if err := folder.Sync(ctx, store); err != nil {
			return err
		}
	}
	store.Recorded = folder.Add
	return nil
}
