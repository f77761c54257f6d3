package watch

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"wfarchive/internal/match"
	"wfarchive/internal/stage"
)

const reloadInterval = 2 * time.Second

// File is a list of watch words that follows its file.
type File struct {
	path string
	// list is nil until the file has once been good.
	list atomic.Pointer[match.List]
	// seen is the file at the last look, and loaded as it was when last read, with fault as the outcome.
	seen, loaded os.FileInfo
	fault        error
}

// Open fails only if the file cannot be read, so that a slip in editing it never stops archiving. Fault reports that.
func Open(path string) (*File, error) {
	f := &File{path: path}
	if err := f.load(); err != nil {
		return nil, err
	}
	f.seen = f.loaded
	return f, nil
}

// Fault says what is wrong with the file's content. It is for use before ReloadJob starts.
func (f *File) Fault() error { return f.fault }

func (f *File) load() error {
	file, err := os.Open(f.path)
	if err != nil {
		return fmt.Errorf("read watch_words: %w", err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return fmt.Errorf("read watch_words: %w", err)
	}
	raw, err := io.ReadAll(io.LimitReader(file, match.MaxListBytes+1))
	if err != nil {
		return fmt.Errorf("read watch_words: %w", err)
	}
	f.loaded, f.fault = info, nil
	if list, err := match.ParseList(raw); err != nil {
		f.fault = fmt.Errorf("watch_words file %s: %w", f.path, err)
	} else {
		f.list.Store(list)
	}
	return nil
}

// ReloadJob is for every node that has the file, so that a standby takes over with today's list.
func (f *File) ReloadJob() stage.Job {
	return stage.Job{Name: "reload_watch_words", Every: reloadInterval, Harm: "the words in the file are not in force", Run: f.reload}
}

// reload waits until a changed file has stood still between two looks, since an editor may write it in parts.
func (f *File) reload(context.Context) error {
	before := f.seen
	now, err := os.Stat(f.path)
	if err != nil {
		return fmt.Errorf("read watch_words: %w", err)
	}
	f.seen = now
	if unchanged(before, now) && !unchanged(f.loaded, now) {
		if err := f.load(); err != nil {
			return err
		}
	}
	return f.fault
}

func unchanged(a, b os.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
