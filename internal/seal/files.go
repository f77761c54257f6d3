package seal

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"wfarchive/internal/archive/receipt"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/media"
	"wfarchive/internal/media/store"
)

const (
	// fileRecords is the table that names each stored file by its SHA-256. Its seals vouch for those.
	fileRecords = "message_files"
	// This many files are remembered as read, or looked up at once.
	filesHeld = 200_000
)

// checkFiles reads every file that the messages of a span name.
func (c *checking) checkFiles(ctx context.Context, span receipt.Span) error {
	// In another store than the archive's, every file would seem lost.
	if _, err := c.Files.Label(ctx); err != nil {
		return err
	}
	whole := map[store.Hash]bool{}
	return media.EachKept(ctx, c.Archive, midsOf(span), func(record media.Record) error {
		if whole[record.SHA256] {
			return nil
		}
		c.summary.Files++
		c.report().Count("check_files", c.summary.Files, 0, "checked %d files", c.summary.Files)
		failure := c.Files.Store.Check(ctx, record.File)
		c.rest(ctx)
		if failure == nil {
			if len(whole) == filesHeld {
				clear(whole)
			}
			whole[record.SHA256] = true
			return nil
		}
		damaged := errors.Is(failure, store.ErrDamaged)
		if !damaged && !errors.Is(failure, fs.ErrNotExist) {
			return failure
		}
		// A removal takes a message, then its files, and only then their records.
		stored, err := c.Archive.HasMessage(ctx, record.Mid)
		if stored {
			c.found(Difference{Kind: kindOf(true, damaged), Table: Files, Place: record.Mid, Detail: record.SHA256.String(), file: record.File})
		}
		return err
	})
}

// checkStrayFiles finds the files that wfarchive did not put in the store.
func (c *checking) checkStrayFiles(ctx context.Context) error {
	listed, unknown := map[store.Hash]bool{}, map[store.Hash]bool{}
	lookUp := func() error {
		var hashes []string
		for hash := range listed {
			hashes = append(hashes, string(hash[:]))
		}
		err := clickhouse.EachWanted(ctx, c.Archive, hashes, func(row clickhouse.Rows) error {
			var hash string
			err := row.Scan(&hash)
			if err == nil {
				delete(listed, store.Hash([]byte(hash)))
			}
			return err
		}, "SELECT DISTINCT sha256 FROM "+fileRecords+" WHERE sha256 IN (SELECT toFixedString(c0, 32) FROM wanted)")
		maps.Copy(unknown, listed)
		clear(listed)
		return err
	}
	err := c.Files.Store.EachFile(ctx, func(hash store.Hash) error {
		if listed[hash] = true; len(listed) < filesHeld {
			return nil
		}
		return lookUp()
	})
	if err == nil {
		err = lookUp()
	}
	if err != nil {
		return err
	}
	strays, err := c.Files.Store.Strays(ctx, slices.Collect(maps.Keys(unknown)))
	for _, hash := range strays {
		c.found(Difference{Kind: Added, Table: Files, Detail: hash.String(), file: store.File{SHA256: hash}})
	}
	return err
}
