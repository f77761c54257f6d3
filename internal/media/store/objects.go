package store

import (
	"context"
	"io"
)

// Beside its files, a store holds objects under names of the program's own, with slashes between folders.

// Put replaces an object in one durable step.
func (s *Store) Put(ctx context.Context, name string, content io.Reader) error {
	spooled, err := s.Spool(content)
	if err != nil {
		return err
	}
	defer spooled.Discard()
	return s.objects.put(ctx, name, spooled.content, spooled.Bytes)
}

// Get reads an object, or returns fs.ErrNotExist.
func (s *Store) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	return s.objects.open(ctx, name, 0)
}

// Delete removes an object, if it is there.
func (s *Store) Delete(ctx context.Context, name string) error { return s.objects.remove(ctx, name) }

// List visits the objects at any depth of a folder, whose name is empty or ends in a slash.
func (s *Store) List(ctx context.Context, folder string, visit func(name string, size int64) error) error {
	return s.objects.list(ctx, folder, visit)
}
