// Package app connects the stages to the servers that the settings name.
package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"wfarchive/ingest"
	"wfarchive/ingest/mongo"
	"wfarchive/ingest/mysql"
	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/config"
	"wfarchive/internal/engine"
	"wfarchive/internal/stage"
)

// openTimeout bounds the wait for a server at the start. Later outages are
// retried for as long as they last.
const openTimeout = time.Minute

var errNoSource = errors.New("no source is set: put Wildfire's database in WFARCHIVE_SOURCE_URL, as mysql://user:password@host:3306/wfchat or mongodb://host/wfchat")

// App opens each server when it is first asked for. It is for one goroutine.
type App struct {
	Config *config.Config

	source  ingest.Source
	archive *archive.Archive
	stream  Stream
	closers []func() error
	// board is nil unless this process serves.
	board *stage.Board
	// ownsEngine is set in the process that runs the embedded engine.
	ownsEngine bool
	// deciding lets the admin API's requests open and use the stream in turn.
	deciding sync.Mutex
}

// Close releases everything that was opened, last first.
func (a *App) Close() (err error) {
	for _, closer := range slices.Backward(a.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

// Source opens Wildfire's database.
func (a *App) Source(ctx context.Context) (ingest.Source, error) {
	if a.source != nil {
		return a.source, nil
	}
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	var source ingest.Source
	var err error
	switch scheme(a.Config.SourceURL) {
	case "mysql":
		source, err = mysql.Open(ctx, a.Config.SourceURL)
	case "mongodb", "mongodb+srv":
		source, err = mongo.Open(ctx, a.Config.SourceURL)
	case "":
		err = errNoSource
	default:
		err = errors.New("the source URL must start with mysql:// or mongodb://")
	}
	if err != nil {
		return nil, err
	}
	a.source, a.closers = source, append(a.closers, source.Close)
	return source, nil
}

func scheme(url string) string {
	scheme, _, _ := strings.Cut(url, "://")
	return strings.ToLower(scheme)
}

// Archive opens and migrates ClickHouse: the server in the settings, or else
// the embedded engine of a running `wfarchive run`.
func (a *App) Archive(ctx context.Context) (*archive.Archive, error) {
	if a.archive != nil {
		return a.archive, nil
	}
	url, err := a.archiveURL()
	if err != nil {
		return nil, err
	}
	if a.archive, err = migrate.Open(ctx, url); err != nil {
		return nil, err
	}
	a.applyReserve(a.archive)
	a.closers = append(a.closers, a.archive.Close)
	return a.archive, a.keepLedgerInFolder(ctx, a.archive)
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
