package files

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"wfarchive/internal/archive/removal"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/disk"
	"wfarchive/internal/media"
	"wfarchive/internal/media/store"
)

// idleInterval spaces the looks for what a command has done: a removal pass of its own, or adopting the store.
const idleInterval = 15 * time.Second

// remover follows each removal pass. It takes the records whose message has gone, and
// each file that no other record has. The records go last, so it may be cut short anywhere.
type remover struct {
	*keeper
	// removal and binding are the archive's, as they were last followed.
	removal, binding string
	// looked is when the last good look began, and passes is the process's count of removal passes by then.
	looked time.Time
	passes uint64
}

func (r *remover) step(ctx context.Context) error {
	began, passes := time.Now(), r.Archive.Activity.RemovalPasses.Load()
	if passes == r.passes && began.Sub(r.looked) < idleInterval {
		return nil
	}
	if err := r.look(ctx); err != nil {
		return err
	}
	r.looked, r.passes = began, passes
	return nil
}

func (r *remover) look(ctx context.Context) error {
	binding, err := r.Binding(clickhouse.Polling(ctx))
	if err != nil {
		return err
	}
	if binding != r.binding {
		// An operator's adopting the store makes records wait again.
		r.binding = binding
		r.wakeAll()
	}
	last, err := r.Archive.LastRemoval(clickhouse.Polling(ctx))
	if err != nil || last == r.removal {
		return err
	}
	r.finding.Lock()
	r.finding.Unlock() //nolint:staticcheck // It only waits for a search that may have met the messages.
	err = removal.WithFilesToRemove(ctx, r.Archive, func(mids []int64) error { return r.remove(ctx, mids) })
	if err == nil {
		r.removal = last
	}
	return err
}

func (r *remover) remove(ctx context.Context, mids []int64) error {
	r.copying.Lock()
	defer r.copying.Unlock()
	if err := r.checkMayRemove(ctx); err != nil {
		return err
	}
	byMid, err := media.Of(ctx, r.Archive, mids)
	if err != nil {
		return err
	}
	records := slices.Concat(slices.Collect(maps.Values(byMid))...)
	unwanted, err := r.onlyOf(ctx, mids, records)
	if err != nil {
		return err
	}
	err = inParallel(ctx, unwanted, r.Store.Remove)
	if err != nil {
		return err
	}
	err = inParallel(ctx, records, func(ctx context.Context, record media.Record) error { return r.Store.RemovePointer(ctx, record.Ref) })
	if err != nil {
		return err
	}
	defer r.changed.Store(true)
	return removal.DropFileRecords(ctx, r.Archive, mids)
}

func (r *remover) checkMayRemove(ctx context.Context) error {
	// The message may be in a broken part, and come back with a backup. Its files would not.
	if err := disk.RefuseIfDamaged(ctx, r.Archive); err != nil {
		return err
	}
	label, err := r.prepare(ctx)
	if err != nil {
		return err
	}
	return r.CheckOwner(ctx, label)
}

// onlyOf returns the files that these records have, and no other message's.
func (r *remover) onlyOf(ctx context.Context, mids []int64, records []media.Record) ([]store.Hash, error) {
	files := map[string]store.Hash{}
	for _, record := range records {
		file := &record.File
		if record.State != media.Kept {
			// A crash may have come between the file and its record.
			var err error
			if file, err = r.Store.Pointer(ctx, record.Ref); err != nil && !errors.Is(err, store.ErrDamaged) {
				return nil, err
			}
		}
		if file != nil {
			files[strings.ToUpper(file.SHA256.String())] = file.SHA256
		}
	}
	if len(files) == 0 {
		return nil, nil
	}
	err := r.Archive.EachWith(ctx, func(row clickhouse.Rows) error {
		var shared string
		err := row.Scan(&shared)
		delete(files, shared)
		return err
	}, "SELECT DISTINCT hex(sha256) AS hash FROM message_files WHERE hash IN hashes AND mid NOT IN gone",
		clickhouse.Keys("hashes", slices.Collect(maps.Keys(files))), clickhouse.Keys("gone", mids))
	return slices.Collect(maps.Values(files)), err
}

func inParallel[T any](ctx context.Context, all []T, do func(context.Context, T) error) error {
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(2 * workers)
	for _, one := range all {
		tasks.Go(func() error { return do(ctx, one) })
	}
	return tasks.Wait()
}
