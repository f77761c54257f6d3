// Package store keeps files in a folder or in S3, each once, under its SHA-256.
//
//	store.json             the label
//	sha256/ab/abcdef...    a file
//	pointers/12/MID-KEY    which file a message's URL gave
package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
)

// sniffBytes is all that http.DetectContentType looks at.
const sniffBytes = 512

var (
	// ErrDamaged marks an object that is there, but not as it was written.
	ErrDamaged = errors.New("it is damaged")

	errShape = errors.New("write it as file:///folder or s3://key:secret@host/bucket/prefix")
)

// backend holds objects under names. One that is not there is fs.ErrNotExist.
type backend interface {
	// spool makes an empty file in which an object is written.
	spool() (*os.File, error)
	// put returns once a spooled object is durable. Readers see all of it or none.
	put(ctx context.Context, name string, spooled *os.File, size int64) error
	size(ctx context.Context, name string) (int64, error)
	open(ctx context.Context, name string, offset int64) (io.ReadCloser, error)
	// remove succeeds if there is no such object.
	remove(ctx context.Context, name string) error
	// list visits the objects in a folder, at any depth.
	list(ctx context.Context, folder string, visit func(name string, size int64) error) error
	// spoolDir is the local folder that fills while a file is copied.
	spoolDir() string
	fmt.Stringer
}

// Store is safe for concurrent use, but its caller keeps Keep and Remove apart.
type Store struct{ objects backend }

// Open reads a store's URL. It neither connects nor creates anything.
func Open(rawURL string) (*Store, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(rawURL), "://")
	switch scheme = strings.ToLower(scheme); {
	case scheme == "file" && strings.HasPrefix(rest, "/"):
		return InFolder(rest), nil
	case scheme == "s3":
		objects, err := openBucket("s3://" + rest)
		if err != nil {
			return nil, err
		}
		return &Store{objects}, nil
	default:
		return nil, errShape
	}
}

// InFolder returns the store in a folder.
func InFolder(dir string) *Store { return &Store{folder(dir)} }

// String says where the store is, with no secret.
func (s *Store) String() string { return s.objects.String() }

// Hash is a file's SHA-256.
type Hash [sha256.Size]byte

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// MarshalText writes hexadecimal.
func (h Hash) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText reads hexadecimal.
func (h *Hash) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(h)) {
		return errors.New("a SHA-256 has 64 digits")
	}
	_, err := hex.Decode(h[:], text)
	return err
}

func (h Hash) name() string { return fmt.Sprintf("sha256/%02x/%s", h[0], h) }

// File describes the bytes of one file.
type File struct {
	SHA256 Hash  `json:"sha256"`
	Bytes  int64 `json:"bytes"`
	// Type is the media type that its first bytes show. Nobody's claim about it is kept.
	Type string `json:"type"`
}

// Playable reports whether it is a picture, a sound or a video, which can hold no script. Sniffing never gives SVG.
func (f File) Playable() bool {
	family, _, _ := strings.Cut(f.Type, "/")
	return (family == "image" || family == "audio" || family == "video") && !strings.Contains(f.Type, "xml")
}

// Spooled is a whole file on the local disk, which is not yet kept.
type Spooled struct {
	File
	content *os.File
}

// Spool copies a file to the local disk, since its name is known only at its end.
// The caller must discard it.
func (s *Store) Spool(from io.Reader) (*Spooled, error) {
	content, err := s.objects.spool()
	if err != nil {
		return nil, err
	}
	spooled, sum := &Spooled{content: content}, sha256.New()
	spooled.Bytes, err = io.Copy(io.MultiWriter(content, sum), from)
	head := make([]byte, min(spooled.Bytes, sniffBytes))
	if err == nil {
		_, err = content.ReadAt(head, 0)
	}
	if err != nil {
		spooled.Discard()
		return nil, err
	}
	spooled.SHA256, spooled.Type = Hash(sum.Sum(nil)), http.DetectContentType(head)
	return spooled, nil
}

// Discard frees the local copy. What Keep has kept stays.
func (s *Spooled) Discard() {
	_ = s.content.Close()
	_ = os.Remove(s.content.Name())
}

// Keep stores a file durably, unless the store has it.
func (s *Store) Keep(ctx context.Context, spooled *Spooled) error {
	if has, err := s.Has(ctx, spooled.File); has || err != nil {
		return err
	}
	return s.objects.put(ctx, spooled.SHA256.name(), spooled.content, spooled.Bytes)
}

// Has reports whether a file is there, at its full size.
func (s *Store) Has(ctx context.Context, file File) (bool, error) {
	size, err := s.objects.size(ctx, file.SHA256.name())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && size == file.Bytes, err
}

// Read gives a file from an offset to its end, or fs.ErrNotExist.
func (s *Store) Read(ctx context.Context, hash Hash, offset int64) (io.ReadCloser, error) {
	return s.objects.open(ctx, hash.name(), offset)
}

// CopyTo copies a whole file. At its end it fails with ErrDamaged if those were not the file's bytes.
func (s *Store) CopyTo(ctx context.Context, to io.Writer, file File) error {
	from, err := s.Read(ctx, file.SHA256, 0)
	if err != nil {
		return err
	}
	defer from.Close()
	sum := sha256.New()
	if _, err := io.Copy(io.MultiWriter(to, sum), from); err != nil {
		return err
	}
	return s.compare(Hash(sum.Sum(nil)), file)
}

func (s *Store) compare(read Hash, file File) error {
	if read != file.SHA256 {
		return fmt.Errorf("read %s in %s: %w", file.SHA256.name(), s, ErrDamaged)
	}
	return nil
}

// Check reads a whole file, and returns fs.ErrNotExist or ErrDamaged if it is not as it was kept.
func (s *Store) Check(ctx context.Context, file File) error { return s.CopyTo(ctx, io.Discard, file) }

// CopyFile gives another store a file, in place of any copy that it has. It passes on no damaged one.
func (s *Store) CopyFile(ctx context.Context, to *Store, file File) error {
	from, err := s.Read(ctx, file.SHA256, 0)
	if err != nil {
		return err
	}
	defer from.Close()
	spooled, err := to.Spool(from)
	if err != nil {
		return err
	}
	defer spooled.Discard()
	if err := s.compare(spooled.SHA256, file); err != nil {
		return err
	}
	return to.objects.put(ctx, file.SHA256.name(), spooled.content, spooled.Bytes)
}

// Remove deletes a file, if it is there.
func (s *Store) Remove(ctx context.Context, hash Hash) error {
	return s.objects.remove(ctx, hash.name())
}
