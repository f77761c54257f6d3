package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"wfarchive/internal/durable"
)

const (
	folderMode = 0o700
	spoolName  = "incoming"
)

// folder keeps each object as a file. It spools on the same disk, so a rename stores one.
type folder string

func (f folder) String() string { return string(f) }

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) spoolDir() string { return f.path(spoolName) }

func (f folder) spool() (*os.File, error) {
	if err := makeDurably(f.spoolDir()); err != nil {
		return nil, err
	}
	return os.CreateTemp(f.spoolDir(), "")
}

func (f folder) put(_ context.Context, name string, spooled *os.File, _ int64) error {
	dir := filepath.Dir(f.path(name))
	if err := errors.Join(makeDurably(dir), spooled.Sync()); err != nil {
		return err
	}
	if err := os.Rename(spooled.Name(), f.path(name)); err != nil {
		return err
	}
	return durable.Sync(dir)
}

// makeDurably makes a folder whose own name outlives a power cut too.
func makeDurably(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDurably(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, folderMode); err != nil {
		return err
	}
	return durable.Sync(filepath.Dir(dir))
}

func (f folder) size(_ context.Context, name string) (int64, error) {
	info, err := os.Stat(f.path(name))
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f folder) open(_ context.Context, name string, offset int64) (io.ReadCloser, error) {
	file, err := os.Open(f.path(name))
	if err != nil {
		return nil, err
	}
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (f folder) remove(_ context.Context, name string) error {
	err := os.Remove(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return durable.Sync(filepath.Dir(f.path(name)))
}

func (f folder) list(ctx context.Context, folder string, visit func(string, int64) error) error {
	return fs.WalkDir(os.DirFS(string(f)), path.Clean(folder), func(name string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case name == spoolName:
			return fs.SkipDir
		case info.IsDir():
			return ctx.Err()
		default:
			return visit(name, info.Size())
		}
	})
}

// ClearSpool deletes what a crash left of unfinished files. Nothing may be spooling.
func (s *Store) ClearSpool() error {
	if local, ok := s.objects.(folder); ok {
		return os.RemoveAll(local.spoolDir())
	}
	return nil
}

// SpoolDisk measures, in bytes, the disk that fills while a file is copied.
func (s *Store) SpoolDisk() (free, total int64, err error) {
	if err := makeDurably(s.objects.spoolDir()); err != nil {
		return 0, 0, err
	}
	var disk unix.Statfs_t
	err = unix.Statfs(s.objects.spoolDir(), &disk)
	block := uint64(disk.Bsize)
	return int64(disk.Bavail * block), int64(disk.Blocks * block), err
}
