package store

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
)

// EachFile visits the SHA-256 that each file is kept under.
func (s *Store) EachFile(ctx context.Context, visit func(Hash) error) error {
	return s.objects.list(ctx, "sha256", func(name string, _ int64) error {
		var hash Hash
		if hash.UnmarshalText([]byte(path.Base(name))) != nil || hash.name() != name {
			return nil
		}
		return visit(hash)
	})
}

// Strays returns those of some files that are there though no message's URL gave them. Given any, it reads every pointer.
func (s *Store) Strays(ctx context.Context, hashes []Hash) (strays []Hash, err error) {
	if len(hashes) == 0 {
		return nil, nil
	}
	unclaimed := map[Hash]bool{}
	for _, hash := range hashes {
		unclaimed[hash] = true
	}
	err = s.objects.list(ctx, path.Dir(path.Dir(Ref{}.name())), func(name string, _ int64) error {
		file, err := readNote[File](ctx, s, name)
		if file != nil {
			delete(unclaimed, file.SHA256)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, hash := range slices.DeleteFunc(hashes, func(hash Hash) bool { return !unclaimed[hash] }) {
		// A removal may have taken the file and its pointer meanwhile.
		if _, err := s.objects.size(ctx, hash.name()); err == nil {
			strays = append(strays, hash)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return strays, nil
}
