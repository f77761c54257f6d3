package seal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/durable"
	"wfarchive/internal/stream"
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

// StreamHead keeps it in the stream, apart from those of the archive's copies.
func StreamHead(a *archive.Archive, open func(context.Context) (stream.Reader, error)) Head {
	const timeout = 20 * time.Second
	with := func(ctx context.Context, use func(context.Context, stream.Reader, string) error) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		id, err := a.ID(ctx)
		if err != nil {
			return err
		}
		opened, err := open(ctx)
		if err != nil {
			return err
		}
		return use(ctx, opened, id)
	}
	return Head{
		Where: "the stream",
		Load: func(ctx context.Context) (signed []byte, err error) {
			err = with(ctx, func(ctx context.Context, from stream.Reader, id string) (err error) {
				signed, err = from.SealHead(ctx, id)
				return err
			})
			return signed, err
		},
		Save: func(ctx context.Context, signed []byte) error {
			return with(ctx, func(ctx context.Context, to stream.Reader, id string) error { return to.SetSealHead(ctx, id, signed) })
		},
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
