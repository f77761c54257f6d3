package seal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"wfarchive/internal/archive"
	"wfarchive/internal/durable"
)

// Head is a place outside ClickHouse that keeps the newest seal, so that dropping the end of the chain shows.
type Head struct {
	// Where completes "the newest seal in ...".
	Where string
	// Load returns nothing if none is kept yet.
	Load func(context.Context) ([]byte, error)
	Save func(context.Context, []byte) error
}

// FileHead keeps it in a file.
func FileHead(path string) Head {
	return Head{
		Where: path,
		Load: func(context.Context) ([]byte, error) {
			signed, err := os.ReadFile(path)
			if errors.Is(err, fs.ErrNotExist) {
				return nil, nil
			}
			return signed, err
		},
		Save: func(_ context.Context, signed []byte) error { return durable.WriteFile(path, signed, 0o644) },
	}
}

// headCheck is what the heads said before a pass. One that could not be read is not replaced.
type headCheck struct {
	read []Head
	lost []Fault
	// hashes has what each of read holds.
	hashes []string
	err    error
}

func checkHeads(ctx context.Context, a *archive.Archive, heads []Head, standing Standing) (c headCheck, err error) {
	for _, head := range heads {
		signed, err := head.Load(ctx)
		if err != nil {
			c.err = errors.Join(c.err, fmt.Errorf("read the newest seal in %s: %w", head.Where, err))
			continue
		}
		c.read, c.hashes = append(c.read, head), append(c.hashes, hashOf(signed))
		kept := open(signed, a.Receipts.Key, nil)
		if kept == nil || kept.At.Before(standing.RestoredAt) {
			continue
		}
		found, err := inChain(ctx, a, kept.Number, kept.Hash)
		if err != nil {
			return c, err
		}
		if !found {
			c.lost = append(c.lost, Fault{kept.Hash, Missing, kept.Number})
		}
	}
	return c, nil
}

func (c headCheck) save(ctx context.Context, newest *Seal) error {
	failures := c.err
	for i, head := range c.read {
		if c.hashes[i] == newest.Hash {
			continue
		}
		if err := head.Save(ctx, newest.signed); err != nil {
			failures = errors.Join(failures, fmt.Errorf("keep the newest seal in %s: %w", head.Where, err))
		}
	}
	if failures != nil {
		return fmt.Errorf("%w: %w", errHead, failures)
	}
	return nil
}

// errHead means that all is sealed, but the chain's end is not guarded everywhere.
var errHead = errors.New("the seals are made, but not all their copies")
