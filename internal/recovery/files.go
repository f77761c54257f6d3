package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/media"
	"wfarchive/internal/media/store"
	"wfarchive/internal/progress"
	"wfarchive/schema"
)

// All backups share one store of files. Each lists the files there that its archive no longer
// had, which are few, and a file is deleted once every backup that is kept lists it.

const (
	unusedName  = "unused-files.json"
	filesPage   = 200_000
	fileWorkers = 8
)

// compareFiles visits each file that the archive keeps, and returns those in the place that it does not.
// It goes through both by the first byte of the hash, so that it holds a 256th of them at a time.
func (t *turn) compareFiles(ctx context.Context, visit func(file store.File, backedUp bool) error) (unused []store.Hash, err error) {
	backups := t.Place.Sub(filesFolder)
	var page []store.File
	past, more := "", true
	for first := range 256 {
		sizes := map[store.Hash]int64{}
		err := backups.List(ctx, fmt.Sprintf("sha256/%02x/", first), func(name string, size int64) error {
			var hash store.Hash
			if hash.UnmarshalText([]byte(path.Base(name))) == nil {
				sizes[hash] = size
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		for {
			if len(page) == 0 && more {
				if page, err = keptFiles(ctx, t.Archive, past); err != nil {
					return nil, err
				}
				more = len(page) == filesPage
			}
			if len(page) == 0 || int(page[0].SHA256[0]) != first {
				break
			}
			file := page[0]
			page, past = page[1:], string(file.SHA256[:])
			size, there := sizes[file.SHA256]
			delete(sizes, file.SHA256)
			if err := visit(file, there && size == file.Bytes); err != nil {
				return nil, err
			}
		}
		unused = slices.AppendSeq(unused, maps.Keys(sizes))
	}
	return unused, nil
}

// keptFiles returns the next page of them, in the order of their hashes.
func keptFiles(ctx context.Context, a *archive.Archive, past string) ([]store.File, error) {
	return clickhouse.Collect(ctx, a, func(row clickhouse.Rows, file *store.File) error {
		var hash string
		err := row.Scan(&hash, &file.Bytes)
		copy(file.SHA256[:], hash)
		return err
	}, fmt.Sprintf(`SELECT sha256, any(bytes) FROM message_files FINAL WHERE state = 'kept' AND hex(sha256) > '%X' GROUP BY sha256 ORDER BY sha256 LIMIT %d
		SETTINGS max_bytes_before_external_group_by = 200000000`, past, filesPage))
}

func (t *turn) lacksFiles(ctx context.Context) (lacking bool, err error) {
	_, err = t.compareFiles(ctx, func(_ store.File, backedUp bool) error {
		lacking = lacking || !backedUp
		return nil
	})
	return lacking, err
}

func isLost(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, store.ErrDamaged)
}

// copyFiles follows the tables, so it meets every file that those name, unless that has been removed since.
func (t *turn) copyFiles(ctx context.Context, b *Backup) error {
	backups := t.Place.Sub(filesFolder)
	room, err := t.room(ctx)
	if err = errors.Join(err, backups.ClearSpool()); err != nil {
		return err
	}
	var lost atomic.Int64
	library := sync.OnceValue(func() error {
		_, err := (&media.Library{Archive: t.Archive, Store: t.Files}).Label(ctx)
		return err
	})
	copies, copying := errgroup.WithContext(ctx)
	copies.SetLimit(fileWorkers)
	unused, err := t.compareFiles(copying, func(file store.File, backedUp bool) error {
		b.Files++
		t.report.Count("backup_files", b.Files, 0, "copying file %d", b.Files)
		if backedUp {
			return nil
		}
		if room -= file.Bytes; room < 0 {
			return t.noRoom(-room)
		}
		if err := library(); err != nil {
			return err
		}
		copies.Go(func() error {
			err := t.Files.CopyFile(copying, backups, file)
			if !isLost(err) {
				return err
			}
			wanted, err := stillWanted(copying, t.Archive, file)
			if wanted {
				lost.Add(1)
			}
			return err
		})
		return nil
	})
	if err = cmp.Or(copies.Wait(), err); err != nil {
		return err
	}
	b.FilesLost = lost.Load()
	return t.Place.tablesOf(b.Name).writeJSON(ctx, unusedName, unused)
}

// stillWanted reports whether a message that is not removed has the file.
func stillWanted(ctx context.Context, a *archive.Archive, file store.File) (bool, error) {
	mids, err := clickhouse.Collect(ctx, a, clickhouse.Value[int64], "SELECT DISTINCT mid FROM message_files FINAL WHERE state = 'kept' AND sha256 = unhex(?)", file.SHA256.String())
	if err != nil {
		return false, err
	}
	heads, err := a.BodyHeads(ctx, mids)
	if err != nil {
		return false, err
	}
	batch := &schema.Batch{Bodies: slices.Collect(maps.Values(heads))}
	err = a.OmitRemoved(ctx, batch)
	return len(batch.Bodies) > 0, err
}

func (t *turn) dropUnusedFiles(ctx context.Context) error {
	listings := map[store.Hash]int{}
	for _, e := range t.entries {
		unused, err := readJSON[[]store.Hash](ctx, t.Place.tablesOf(e.Name), unusedName)
		if err != nil && !errors.Is(err, store.ErrDamaged) {
			return err
		}
		// A backup that has lost its list may need any file.
		if unused == nil || len(*unused) == 0 {
			return nil
		}
		for _, hash := range *unused {
			listings[hash]++
		}
	}
	backups := t.Place.Sub(filesFolder)
	deletes, deleting := errgroup.WithContext(ctx)
	deletes.SetLimit(fileWorkers)
	for hash, count := range listings {
		if count == len(t.entries) {
			deletes.Go(func() error { return backups.Remove(deleting, hash) })
		}
	}
	return deletes.Wait()
}

// MendFile puts a file back in the archive's store. It reports false if the backups have no good copy, or its messages were removed.
func (k *Keeper) MendFile(ctx context.Context, file store.File) (mended bool, err error) {
	if k.Place == nil {
		return false, nil
	}
	if _, err := (&media.Library{Archive: k.Archive, Store: k.Files}).Label(ctx); err != nil {
		return false, err
	}
	if wanted, err := stillWanted(ctx, k.Archive, file); err != nil || !wanted {
		return false, err
	}
	if err := k.Place.Sub(filesFolder).CopyFile(ctx, k.Files, file); isLost(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	// A removal that ran meanwhile has passed the file by.
	if wanted, err := stillWanted(ctx, k.Archive, file); err != nil || wanted {
		return wanted, err
	}
	return false, k.Files.Remove(ctx, file.SHA256)
}

// restoreFiles fills a new store. One that is in use stays as it is: it has the files, and may be another archive's.
func (p *Place) restoreFiles(ctx context.Context, into *media.Library, report progress.Func) error {
	if some, err := clickhouse.Any(ctx, into.Archive, "message_files WHERE state = 'kept'"); err != nil || !some {
		return err
	}
	if into.Store == nil {
		return errors.New("the backup has files: set WFARCHIVE_MEDIA_URL to where they are, or are to go, and run this again")
	}
	if label, err := into.Store.Label(ctx); err != nil || label != nil {
		return err
	}
	backups := p.Sub(filesFolder)
	copies, copying := errgroup.WithContext(ctx)
	copies.SetLimit(fileWorkers)
	var count int64
	err := media.EachKept(copying, into.Archive, schema.AllMids, func(record media.Record) error {
		count++
		report.Count("restore_files", count, 0, "restoring file %d", count)
		copies.Go(func() error {
			if err := into.Store.SetPointer(copying, record.Ref, record.File); err != nil {
				return err
			}
			has, err := into.Store.Has(copying, record.File)
			if err == nil && !has {
				err = backups.CopyFile(copying, into.Store, record.File)
			}
			if isLost(err) {
				return nil
			}
			return err
		})
		return copying.Err()
	})
	if err = cmp.Or(copies.Wait(), err); err != nil {
		return fmt.Errorf("restore the files: %w", err)
	}
	lacking, err := into.Adopt(ctx, report)
	if lacking > 0 {
		report.Note("files_not_restored", "The backups lack %d files, which the sink will try to fetch again.", lacking)
	}
	return err
}
