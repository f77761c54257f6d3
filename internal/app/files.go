package app

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"wfarchive/internal/archive"
	"wfarchive/internal/fault"
	"wfarchive/internal/media"
	"wfarchive/internal/media/fetch"
	"wfarchive/internal/media/store"
	"wfarchive/internal/stage"
	"wfarchive/sink/files"
)

// Files returns the archive with its store of files.
func (a *App) Files(ctx context.Context) (*media.Library, error) {
	return a.files.get(func() (*media.Library, error) {
		of, err := a.Archive(ctx)
		if err != nil {
			return nil, err
		}
		return a.library(of)
	})
}

// library neither connects nor creates anything.
func (a *App) library(of *archive.Archive) (library *media.Library, err error) {
	library = &media.Library{Archive: of}
	if library.From, err = fetch.ParsePrefixes(a.Config.MediaFrom); err != nil {
		return nil, err
	}
	if a.Config.MediaURL != "" {
		if library.Store, err = store.Open(a.Config.MediaURL); err != nil {
			return nil, fmt.Errorf("bad media_url: %w", err)
		}
		return library, nil
	}
	dir, err := a.dataDir()
	switch {
	case err == nil:
		library.Store = store.InFolder(filepath.Join(dir, "media"))
	case len(library.From) > 0:
		return nil, err
	}
	return library, nil
}

// openFiles refuses to guess at the store for a role that runs apart: its data folder is not the other roles'.
func (a *App) openFiles(ctx context.Context, roles Roles) (*media.Library, error) {
	c := a.Config
	if roles != AllRoles && c.MediaURL == "" && (len(c.MediaFrom) > 0 || c.PublicURL != "") {
		return nil, errors.New("media_from and public_url need media_url: set it to the same folder or bucket for every sink and query node")
	}
	return a.Files(ctx)
}

func (a *App) fileJobs(library *media.Library) []stage.Job {
	return files.Jobs(library, fetch.Limits{BytesPerSecond: a.Config.MediaRate * 1e6})
}

func (a *App) diagnoseFiles(ctx context.Context, of *archive.Archive) []fault.Finding {
	library, err := a.library(of)
	if err != nil {
		// The check of the settings has said so.
		return nil
	}
	return library.Diagnose(ctx)
}
