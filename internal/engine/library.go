package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"wfarchive/internal/toolcache"
)

const (
	libraryVersion = "26.7.3-stable.1"
	libraryEntry   = "chdb-" + libraryVersion
	libraryFile    = "package/libchdb.so"
)

// ErrNoLibrary means that Fetch has not been run for this user.
var ErrNoLibrary = errors.New("the embedded ClickHouse is not installed: run `wfarchive engine fetch`, or set WFARCHIVE_CLICKHOUSE_URL")

var (
	npm = toolcache.Program{Name: "npm", HowToGet: "install Node.js, for example with `apt-get install npm` or `brew install node`"}
	tar = toolcache.Program{Name: "tar", HowToGet: "install it with the system's package manager"}

	libraryPackages = map[string]string{
		"linux/amd64":  "@chdb/lib-linux-x64-gnu",
		"linux/arm64":  "@chdb/lib-linux-arm64-gnu",
		"darwin/amd64": "@chdb/lib-darwin-x64",
		"darwin/arm64": "@chdb/lib-darwin-arm64",
	}
)

// Fetch downloads the pinned engine library into the user's cache directory,
// unless it is there already.
func Fetch(ctx context.Context, progress io.Writer) error {
	platform := runtime.GOOS + "/" + runtime.GOARCH
	name, ok := libraryPackages[platform]
	if !ok {
		return fmt.Errorf("there is no embedded ClickHouse for %s: set WFARCHIVE_CLICKHOUSE_URL", platform)
	}
	_, err := toolcache.Ensure(ctx, libraryEntry, progress, func(dir string) error {
		if err := npm.Run(ctx, dir, "pack", "--ignore-scripts", name+"@"+libraryVersion); err != nil {
			return err
		}
		files, err := os.ReadDir(dir)
		if err != nil || len(files) != 1 {
			return errors.Join(err, fmt.Errorf("npm left %d files instead of one archive", len(files)))
		}
		archive := filepath.Join(dir, files[0].Name())
		if err := tar.Run(ctx, dir, "-xzf", archive, libraryFile); err != nil {
			return err
		}
		return os.Remove(archive)
	})
	return err
}

func libraryPath() (string, error) {
	dir, complete, err := toolcache.Find(libraryEntry)
	if err != nil {
		return "", err
	}
	if !complete {
		return "", ErrNoLibrary
	}
	return filepath.Join(dir, libraryFile), nil
}

// Installed returns ErrNoLibrary unless Start would find the engine's library.
func Installed() error {
	_, err := libraryPath()
	return err
}
