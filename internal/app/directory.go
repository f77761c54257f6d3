package app

import (
	"context"

	"wfarchive/ingest"
	"wfarchive/ingest/mysql"
)

// directoryOpener returns nil unless the directory is apart from the source.
func (a *App) directoryOpener() func(context.Context) (ingest.OptionalSource, error) {
	if a.Config.DirectoryURL == "" {
		return nil
	}
	return func(ctx context.Context) (ingest.OptionalSource, error) {
		return a.directory.get(func() (ingest.OptionalSource, error) {
			source, err := mysql.OpenDirectory(ctx, a.Config.DirectoryURL)
			if err == nil {
				a.onClose(source.Close)
			}
			return source, err
		})
	}
}
