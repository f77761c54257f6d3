// Package durable writes small files that outlive a power cut.
package durable

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// WriteFile leaves the old content or the new, and has reached the disk when it returns.
// A crash may leave a file whose name starts with a dot.
func WriteFile(path string, content []byte, mode fs.FileMode) error {
	return WriteVia(filepath.Join(filepath.Dir(path), ".tmp"+rand.Text()), path, content, mode)
}

// WriteVia is WriteFile for writers that take turns. They can keep to one
// temporary path, so that crashes leave no litter.
func WriteVia(temporary, path string, content []byte, mode fs.FileMode) error {
	// What a crash left may be another user's. If it stays, the next step says so.
	_ = os.Remove(temporary)
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Chmod(mode), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return Sync(filepath.Dir(path))
}

// Sync makes a file, or the names in a folder, durable.
func Sync(path string) error {
	opened, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(opened.Sync(), opened.Close())
}
