package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
)

const (
	labelName    = "store.json"
	maxNoteBytes = 4 << 10
	// pointerShift gives the messages of about nineteen hours one folder of pointers.
	pointerShift = 47
)

// Label tells a store from any other, and from an empty folder where a disk should be mounted.
type Label struct {
	ID string `json:"id"`
	// Owner is the one archive that may remove files. A restored copy of it has another id.
	Owner string `json:"owner"`
	// LinkKey signs links. It lies beside the files, since it opens nothing else.
	LinkKey string `json:"linkKey"`
}

// NewLabel makes the label of a new store.
func NewLabel() *Label {
	return &Label{ID: rand.Text(), LinkKey: rand.Text() + rand.Text()}
}

// Label returns nil if the store is new.
func (s *Store) Label(ctx context.Context) (*Label, error) { return readNote[Label](ctx, s, labelName) }

// SetLabel replaces the label.
func (s *Store) SetLabel(ctx context.Context, label *Label) error {
	return s.writeNote(ctx, labelName, label)
}

// Ref is one URL in one message. Key is a hash of the URL.
type Ref struct {
	Mid int64
	Key uint64
}

func (r Ref) name() string {
	return fmt.Sprintf("pointers/%d/%d-%016x", r.Mid>>pointerShift, r.Mid, r.Key)
}

// A pointer says which file a message's URL gave. It is written before the file and
// removed after it, so no crash leaves a file that a removal cannot find. It also lets
// a rebuilt archive find its files again, when Wildfire no longer has them.

// Pointer returns nil if there is none.
func (s *Store) Pointer(ctx context.Context, ref Ref) (*File, error) {
	return readNote[File](ctx, s, ref.name())
}

// SetPointer writes a pointer.
func (s *Store) SetPointer(ctx context.Context, ref Ref, file File) error {
	return s.writeNote(ctx, ref.name(), file)
}

// RemovePointer deletes a pointer, if it is there.
func (s *Store) RemovePointer(ctx context.Context, ref Ref) error {
	return s.Delete(ctx, ref.name())
}

func readNote[T any](ctx context.Context, s *Store, name string) (*T, error) {
	from, err := s.Get(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer from.Close()
	text, err := io.ReadAll(io.LimitReader(from, maxNoteBytes))
	if err != nil {
		return nil, err
	}
	note := new(T)
	if json.Unmarshal(text, note) != nil {
		return nil, fmt.Errorf("read %s in %s: %w", name, s, ErrDamaged)
	}
	return note, nil
}

func (s *Store) writeNote(ctx context.Context, name string, note any) error {
	text, err := json.Marshal(note)
	if err != nil {
		return err
	}
	return s.Put(ctx, name, bytes.NewReader(text))
}
