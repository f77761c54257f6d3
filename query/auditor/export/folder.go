package export

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"wfarchive/internal/durable"
	"wfarchive/internal/people"
	"wfarchive/internal/seal"
	"wfarchive/query/auditor"
)

const (
	fileMode   = 0o600
	folderMode = 0o700
	// Until the export is whole, every name in its folder ends in partial, and journalName says how to go on.
	partial     = ".partial"
	journalName = "UNFINISHED"
	lockName    = ".lock"
)

type journal struct {
	Manifest Manifest     `json:"manifest"`
	Last     *auditor.Key `json:"last"`
}

type folder struct {
	dir  string
	open *os.File
	// newMedia is set once this run has written into the folder of files.
	newMedia bool
}

// ToFolder writes the export into a folder that is new or empty, or goes on
// with the same export where it stopped there.
func (e *Export) ToFolder(ctx context.Context, dir string) (Manifest, error) {
	f := &folder{dir: dir}
	defer func() { _ = f.open.Close() }()
	if err := os.MkdirAll(dir, folderMode); err != nil {
		return Manifest{}, err
	}
	// Checked before the lock, so as to leave nothing in somebody else's folder, and again under it.
	if err := f.checkFree(); err != nil {
		return Manifest{}, err
	}
	lock := flock.New(f.path(lockName), flock.SetPermissions(fileMode))
	if locked, err := lock.TryLock(); !locked {
		return Manifest{}, errors.Join(fmt.Errorf("cannot lock %s: another export may be writing there", dir), err)
	}
	defer func() { _, _ = lock.Unlock(), os.Remove(f.path(lockName)) }()
	if err := f.checkFree(); err != nil {
		return Manifest{}, err
	}
	last, err := e.resume(f)
	if err != nil {
		return Manifest{}, err
	}
	if err = e.writeChecked(ctx, f, last); err == nil {
		err = e.publish(f)
	}
	if errors.Is(err, seal.ErrDiffers) {
		// What was written may hold the altered rows, and must not be resumed after a repair.
		return Manifest{}, errors.Join(fmt.Errorf("nothing was exported: %w", err), f.discard())
	}
	if err != nil {
		return Manifest{}, fmt.Errorf("the export is unfinished; run the same command to go on with it: %w", err)
	}
	return e.manifest, nil
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) discard() error {
	entries, err := os.ReadDir(f.dir)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), partial) || entry.Name() == journalName {
			err = errors.Join(err, os.RemoveAll(f.path(entry.Name())))
		}
	}
	return err
}

func (f *folder) checkFree() error {
	entries, err := os.ReadDir(f.dir)
	unfinished := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == journalName })
	used := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != lockName && e.Name() != journalName+partial })
	if used && !unfinished {
		return fmt.Errorf("%s is not empty, and an export overwrites nothing: name a new folder", f.dir)
	}
	return err
}

// resume takes over the files that an earlier run finished, and returns its last key.
func (e *Export) resume(f *folder) (*auditor.Key, error) {
	text, err := os.ReadFile(f.path(journalName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, f.save(journalName, journal{Manifest: e.manifest})
	}
	var earlier journal
	if err == nil {
		err = json.Unmarshal(text, &earlier)
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read, so name a new folder: %w", f.path(journalName), err)
	}
	// A name may have passed to someone else meanwhile.
	sameParties := slices.EqualFunc(earlier.Manifest.About, e.manifest.About, func(a, b people.Party) bool { return a.Ref == b.Ref })
	if earlier.Manifest.About != nil && !sameParties || earlier.Manifest.Request != e.manifest.Request || earlier.Manifest.Archive != e.manifest.Archive {
		return nil, fmt.Errorf("%s holds part of another export: repeat the request in its file %s, or name a new folder", f.dir, journalName)
	}
	for i, file := range earlier.Manifest.Files {
		// The earlier run may have stopped while it gave the files their names.
		name := f.path(e.fileName(i))
		if err := os.Rename(name, name+partial); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if sum, err := sumOf(name + partial); sum != file.SHA256 {
			return nil, changed(name+partial, err)
		}
	}
	e.manifest = earlier.Manifest
	for _, stale := range []string{ManifestName, SignatureName, e.fileName(len(e.manifest.Files)) + partial} {
		if err := os.Remove(f.path(stale)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return earlier.Last, f.resumeMedia(e.manifest.Media)
}

// resumeMedia also deletes the files of the unfinished part, whose messages may have been erased since.
func (f *folder) resumeMedia(written []Media) error {
	dir := f.path(mediaFolder + partial)
	if err := os.Rename(f.path(mediaFolder), dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, file := range written {
		name := filepath.Join(dir, filepath.Base(file.Name))
		if sum, err := sumOf(name); sum != file.SHA256.String() {
			return changed(name, err)
		}
	}
	if len(written) == 0 {
		return os.RemoveAll(dir)
	}
	entries, err := os.ReadDir(dir)
	wanted := namesOf(written)
	for _, entry := range entries {
		if !wanted[mediaFolder+"/"+entry.Name()] {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

func changed(name string, cause error) error {
	return errors.Join(fmt.Errorf("%s has changed since it was written: name a new folder", name), cause)
}

func sumOf(path string) (string, error) {
	return sumIn(os.DirFS(filepath.Dir(path)), filepath.Base(path))
}

func (e *Export) publish(f *folder) error {
	for i := range e.manifest.Files {
		if err := os.Rename(f.path(e.fileName(i)+partial), f.path(e.fileName(i))); err != nil {
			return err
		}
	}
	if len(e.manifest.Media) > 0 {
		if err := os.Rename(f.path(mediaFolder+partial), f.path(mediaFolder)); err != nil {
			return err
		}
	}
	if err := e.writeManifest(f.saveBytes); err != nil {
		return err
	}
	return os.Remove(f.path(journalName))
}

func (f *folder) create(name string) (_ io.Writer, err error) {
	if err := f.closeLast(); err != nil {
		return nil, err
	}
	path := f.path(name + partial)
	if base, isMedia := strings.CutPrefix(name, mediaFolder+"/"); isMedia {
		path, f.newMedia = filepath.Join(f.path(mediaFolder+partial), base), true
		if err := os.MkdirAll(filepath.Dir(path), folderMode); err != nil {
			return nil, err
		}
	}
	f.open, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fileMode)
	return f.open, err
}

func (f *folder) closeLast() error {
	if f.open == nil {
		return nil
	}
	defer func() { f.open = nil }()
	return errors.Join(f.open.Sync(), f.open.Close())
}

func (f *folder) closed(soFar Manifest, last *auditor.Key) error {
	err := f.closeLast()
	if err == nil && f.newMedia {
		err = durable.Sync(f.path(mediaFolder + partial))
	}
	if err != nil {
		return err
	}
	return f.save(journalName, journal{soFar, last})
}

// save replaces a small file in one durable step.
func (f *folder) save(name string, value any) error {
	var text bytes.Buffer
	if err := writeJSON(&text, value); err != nil {
		return err
	}
	return f.saveBytes(name, text.Bytes())
}

func (f *folder) saveBytes(name string, content []byte) error {
	return durable.WriteVia(f.path(name+partial), f.path(name), content, fileMode)
}
