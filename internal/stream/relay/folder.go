package relay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"wfarchive/internal/durable"
	"wfarchive/internal/stage"
)

// Files hold chat text. The group is the carrier's, and others get nothing.
// Modes are set outright, because a umask would shut the carrier out.
const (
	dirMode  = 0o770 | fs.ModeSetgid
	fileMode = 0o640
	lockPoll = 2 * time.Millisecond
)

// A folder is an outbox or an inbox.
type folder string

func (f folder) at(parts ...string) string { return filepath.Join(string(f), filepath.Join(parts...)) }

func (f folder) exists(part string) bool {
	_, err := os.Stat(f.at(part))
	return !errors.Is(err, fs.ErrNotExist)
}

func (f folder) create(parts ...string) error {
	for _, part := range parts {
		if err := makeDir(f.at(part)); err != nil {
			return err
		}
	}
	return nil
}

// locked runs a short step that no other process may interleave with.
func (f folder) locked(ctx context.Context, step func() error) error {
	lock := flock.New(f.at("write.lock"), flock.SetPermissions(fileMode))
	if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
		return fmt.Errorf("lock %s: %w", f, err)
	}
	defer lock.Close()
	return step()
}

// lead runs work while this process holds the folder's lead. The system frees
// it when a process dies. It is lost if the folder is removed or replaced.
func (f folder) lead(ctx context.Context, waiting func(), work func(context.Context) error) error {
	lock := flock.New(f.at("lead.lock"), flock.SetPermissions(fileMode))
	defer lock.Close()
	won, err := lock.TryLock()
	if err == nil && !won {
		waiting()
		_, err = lock.TryLockContext(ctx, pollInterval)
	}
	if err != nil {
		return fmt.Errorf("lock %s: %w", f, err)
	}
	checked, err := lock.Stat()
	if err != nil {
		return err
	}
	term, depose := context.WithCancelCause(ctx)
	defer depose(nil)
	go func() {
		for stage.Sleep(term, pollInterval) {
			if now, err := os.Stat(lock.Path()); err != nil || !os.SameFile(checked, now) {
				depose(fmt.Errorf("%s was removed or replaced", f))
			}
		}
	}()
	if err := work(term); term.Err() == nil {
		return err
	}
	return context.Cause(term)
}

// makeDir leaves a folder that exists as its owner set it up.
func makeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, dirMode); err != nil {
		return ignore(err, fs.ErrExist)
	}
	return errors.Join(os.Chmod(dir, dirMode), durable.Sync(filepath.Dir(dir)))
}

// replaceFile needs the folder's lock.
func replaceFile(path string, content []byte, mode fs.FileMode) error {
	return durable.WriteVia(filepath.Join(filepath.Dir(path), ".tmp"), path, content, mode)
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

// list returns the relay files of some folders, folder by folder. Given in the
// order in which files move, no file is overlooked while it moves.
func list(dirs ...string) ([]file, error) { return listByExtension(extension, dirs...) }

func listByExtension(extension string, dirs ...string) (files []file, err error) {
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if ignore(err, fs.ErrNotExist) != nil {
			return nil, err
		}
		for _, entry := range entries {
			if parsed, ok := parseName(entry.Name(), extension); ok && entry.Type().IsRegular() {
				files = append(files, file{parsed, dir, entry.Name()})
			}
		}
	}
	return files, nil
}

// today makes and returns the folder of the present date in UTC.
func today(parent string) (string, error) {
	dir := filepath.Join(parent, time.Now().UTC().Format(time.DateOnly))
	return dir, makeDir(dir)
}

// days returns the dated folders, oldest first.
func days(parent string) ([]string, error) { return daysBefore(parent, time.Unix(1<<40, 0)) }

// daysBefore returns the dated folders whose whole day lies before a time.
func daysBefore(parent string, limit time.Time) (dirs []string, err error) {
	entries, err := os.ReadDir(parent)
	for _, entry := range entries {
		if date, err := time.Parse(time.DateOnly, entry.Name()); err == nil && date.Add(day).Before(limit) {
			dirs = append(dirs, filepath.Join(parent, entry.Name()))
		}
	}
	return dirs, ignore(err, fs.ErrNotExist)
}

func ofStream(files []file, id string) []file {
	return slices.DeleteFunc(files, func(f file) bool { return f.stream != id })
}
