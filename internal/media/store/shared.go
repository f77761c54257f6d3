package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"wfarchive/internal/durable"
	"wfarchive/internal/serverurl"
)

// This file is for a store that another program also writes to, as ClickHouse does its backups.

// deleteWorkers delete one object each, since not every S3 takes a request for many.
const deleteWorkers = 8

// Address returns the store's folder, or else its bucket.
func (s *Store) Address() (dir string, in *serverurl.Bucket) {
	if remote, ok := s.objects.(*bucket); ok {
		return "", remote.settings
	}
	return filepath.Clean(s.String()), nil
}

// Sub returns the store in a folder of this one.
func (s *Store) Sub(name string) *Store {
	remote, ok := s.objects.(*bucket)
	if !ok {
		return InFolder(filepath.Join(s.String(), name))
	}
	inner, settings := *remote, *remote.settings
	settings.Endpoint += name + "/"
	inner.prefix, inner.settings = inner.prefix+name+"/", &settings
	return &Store{&inner}
}

// Flush makes all that is in the store durable.
func (s *Store) Flush() error {
	dir, remote := s.Address()
	if remote != nil {
		return nil
	}
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return durable.Sync(path)
	})
	return errors.Join(err, durable.Sync(filepath.Dir(dir)))
}

// DeleteAll removes the store with all that is in it.
func (s *Store) DeleteAll(ctx context.Context) error {
	if dir, remote := s.Address(); remote == nil {
		return os.RemoveAll(dir)
	}
	deletes, deleting := errgroup.WithContext(ctx)
	deletes.SetLimit(deleteWorkers)
	err := s.List(ctx, "", func(name string, _ int64) error {
		deletes.Go(func() error { return s.Delete(deleting, name) })
		return nil
	})
	return errors.Join(err, deletes.Wait())
}
