package ledger

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"wfarchive/internal/archive"
	"wfarchive/internal/durable"
	"wfarchive/internal/stream"
)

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
