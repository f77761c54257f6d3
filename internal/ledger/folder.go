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
	"wfarchive/internal/stream"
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
	if err := a.Record(ctx, Missing(archived, kept)...); err != nil {
		return err
	}
	return copyOut(ctx, a, Missing(kept, archived), func(decision *schema.Decision) error { return f.Add(decision) })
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

// successorFile names the archive that a backup of the folder's archive was last restored into.
const successorFile = "restored-into"

// Origin goes into a backup, and tells a restore where the later decisions are. The first format has none.
type Origin struct {
	Archive string `json:"archive"`
	// Copy is set if the archive's decisions did not go to its stream.
	Copy bool `json:"copy,omitempty"`
	// Folder is empty for a ClickHouse server.
	Folder   Folder `json:"folder,omitempty"`
	FolderID string `json:"folderId,omitempty"`
}

// OriginOf describes an archive that is being backed up, and brings its folder up to date.
func OriginOf(ctx context.Context, a *archive.Archive, folder Folder) (origin Origin, err error) {
	if origin.Archive, err = a.ID(ctx); err != nil {
		return origin, err
	}
	if origin.Copy, err = IsCopy(ctx, a); err != nil || folder == "" {
		return origin, err
	}
	if err := folder.Sync(ctx, a); err != nil {
		return origin, err
	}
	origin.Folder, origin.FolderID = folder, folder.ID()
	// An archive that is still backed up was not replaced.
	if err := os.Remove(folder.at(successorFile)); !errors.Is(err, fs.ErrNotExist) {
		return origin, err
	}
	return origin, nil
}

// FindFolder returns the origin's folder, where it was or moved to own, or else nothing.
func (o Origin) FindFolder(own Folder) Folder {
	for _, folder := range []Folder{o.Folder, own} {
		if folder != "" && o.FolderID != "" && folder.ID() == o.FolderID {
			return folder
		}
	}
	return ""
}

// Successor names the archive that may have taken this one's place, and made decisions that the folder lacks.
func (f Folder) Successor() string {
	name, _ := os.ReadFile(f.at(successorFile))
	return string(name)
}

// SetSuccessor notes a restore from a backup of the folder's archive.
func (f Folder) SetSuccessor(name string) error {
	return durable.WriteFile(f.at(successorFile), []byte(name), fileMode)
}

// StreamKeeps reports whether the stream, if there is one, has an origin's later decisions. One
// that was lost with the archive and made again, or that is another's, has not.
func (s Service) StreamKeeps(ctx context.Context, origin Origin) (kept bool, err error) {
	err = s.Stream.use(ctx, streamTimeout, func(ctx context.Context, from stream.Reader) error {
		owner, err := from.Owner(ctx)
		if origin.Copy || errors.Is(err, stream.ErrNoLedger) {
			return nil
		}
		kept = owner != "" && owner == origin.Archive
		if err != nil || kept {
			return err
		}
		streamed, err := from.Decisions(ctx)
		if err != nil {
			return err
		}
		backedUp, err := s.Archive.Decisions(ctx)
		kept = len(streamed) > 0 && len(Missing(streamed, backedUp)) == 0
		return err
	})
	return kept && err == nil, err
}
