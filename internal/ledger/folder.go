package ledger

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/durable"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

const (
	idFile = "id"
	// The folder is private. Its files are not, so that the service can read what a command run by root wrote.
	folderMode, fileMode = 0o700, 0o644
)

// Folder is a copy of the ledger beside the embedded engine's files. Each write adds a file in the form
// of `wfarchive ledger --json`, and none is ever changed, so the service and commands need no lock.
type Folder string

// FolderIn returns the folder of a data folder.
func FolderIn(dataDir string) (Folder, error) {
	path, err := filepath.Abs(filepath.Join(dataDir, "ledger"))
	return Folder(path), err
}

func (f Folder) at(name string) string { return filepath.Join(string(f), name) }

// ID tells this folder from another at the same path, as on another machine. It is empty if there is none.
func (f Folder) ID() string {
	id, _ := os.ReadFile(f.at(idFile))
	return string(id)
}

func (f Folder) create() error {
	if f.ID() != "" {
		return nil
	}
	if err := os.MkdirAll(string(f), folderMode); err != nil {
		return err
	}
	return errors.Join(durable.WriteFile(f.at(idFile), []byte(rand.Text()), fileMode), durable.Sync(filepath.Dir(string(f))))
}

// Add returns once the decisions are on disk.
func (f Folder) Add(decisions ...*schema.Decision) error {
	if len(decisions) == 0 {
		return nil
	}
	entries, err := SavedEntries(decisions)
	if err != nil {
		return err
	}
	text, err := json.Marshal(entries)
	if err == nil {
		err = durable.WriteFile(f.at(time.Now().UTC().Format("20060102-150405-")+rand.Text()+".json"), text, fileMode)
	}
	if err != nil {
		return fmt.Errorf("the decision stands, but has no copy outside ClickHouse until the next start or backup: %w", err)
	}
	return nil
}

// Decisions returns all that the folder holds, which is nothing if it does not exist.
func (f Folder) Decisions() ([]*schema.Decision, error) {
	files, err := os.ReadDir(string(f))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var all []*schema.Decision
	for _, file := range files {
		if !strings.HasSuffix(file.Name(), ".json") {
			continue
		}
		decisions, err := readFile(f.at(file.Name()))
		if err != nil {
			return nil, fault.DamagedState.Haltf("put a good copy back; or delete it if ClickHouse is whole, and it is written again", "%v", err)
		}
		all = append(all, decisions...)
	}
	return Missing(nil, all), nil
}

// Sync gives the archive and the folder each other's decisions.
func (f Folder) Sync(ctx context.Context, a *archive.Archive) error {
	if err := f.create(); err != nil {
		return err
	}
	kept, err := f.Decisions()
	if err != nil {
		return err
	}
	archived, err := a.Decisions(ctx)
	if err != nil {
		return err
	}
	if err := f.Add(Missing(kept, archived)...); err != nil {
		return err
	}
	return a.Record(ctx, Missing(archived, kept)...)
}

// Read loads a ledger that was printed to a file, or a Folder.
func Read(path string) ([]*schema.Decision, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return readFile(path)
	}
	if Folder(path).ID() == "" {
		return nil, fmt.Errorf("%s is not the folder named ledger in a data folder", path)
	}
	return Folder(path).Decisions()
}

func readFile(path string) ([]*schema.Decision, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	decisions, err := ParseLedger(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not what `wfarchive ledger --json` prints: %w", path, err)
	}
	return decisions, nil
}
