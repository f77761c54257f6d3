package files

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"

	"wfarchive/internal/archive"
	"wfarchive/internal/content"
	"wfarchive/internal/fault"
	"wfarchive/internal/media"
	"wfarchive/internal/media/fetch"
	"wfarchive/internal/media/store"
)

const (
	// minFree is left on any disk, and measured again after each measureEvery bytes of a file.
	minFree, measureEvery = 128 << 20, 16 << 20
)

// copier copies the files of one page.
type copier struct {
	*keeper
	// floor is the free space at which copying stops.
	floor int64
	// passedOver is set once a file was left untried, since its media store is down.
	passedOver atomic.Bool
}

func (k *keeper) newCopier(ctx context.Context) (*copier, error) {
	if _, err := k.prepare(ctx); err != nil {
		return nil, err
	}
	_, total, err := k.Store.SpoolDisk()
	c := &copier{keeper: k, floor: minFree}
	// Health reports a disk of ClickHouse's that cannot be measured.
	disks, _ := k.Archive.Space(ctx)
	for _, disk := range disks {
		// A disk of the same size is taken for the same disk, where files must stop well before messages do.
		if disk.Total == total {
			c.floor = max(c.floor, 2*disk.Reserve)
		}
	}
	return c, err
}

func (k *keeper) prepare(ctx context.Context) (*store.Label, error) {
	k.preparing.Lock()
	defer k.preparing.Unlock()
	label, err := k.Prepare(ctx)
	if err == nil && !k.spoolCleared {
		err = k.Store.ClearSpool()
		k.spoolCleared = err == nil
	}
	return label, err
}

// copy returns what has become of records that share a URL. Its error is a failure on our own side.
func (c *copier) copy(ctx context.Context, records []media.Record) (done []media.Record, err error) {
	var lacking []media.Record
	for _, record := range records {
		file, err := c.keptBefore(ctx, record.Ref)
		if err != nil {
			return nil, err
		}
		if file == nil {
			lacking = append(lacking, record)
		} else {
			done = append(done, kept(record, *file))
		}
	}
	if len(lacking) > 0 {
		fetched, err := c.fetch(ctx, lacking)
		if err != nil {
			return nil, err
		}
		done = append(done, fetched...)
	}
	for _, record := range done {
		if err := c.addListed(ctx, record); err != nil {
			return nil, err
		}
	}
	return done, nil
}

// keptBefore finds a file whose record was lost, by a crash or with the whole archive.
func (c *copier) keptBefore(ctx context.Context, ref store.Ref) (*store.File, error) {
	file, err := c.Store.Pointer(ctx, ref)
	if errors.Is(err, store.ErrDamaged) {
		return nil, nil
	}
	if file == nil {
		return nil, err
	}
	if has, err := c.Store.Has(ctx, *file); !has {
		return nil, err
	}
	return file, nil
}

func (c *copier) fetch(ctx context.Context, records []media.Record) ([]media.Record, error) {
	var outcome func(media.Record) media.Record
	prefix := c.fetcher.Of(records[0].URL)
	switch {
	case prefix == "":
		outcome = func(r media.Record) media.Record { return r.Become(media.Outside, "") }
	case !c.outages.mayTry(prefix):
		c.passedOver.Store(true)
		return nil, nil
	default:
		file, err := c.download(ctx, records)
		failure, failed := errors.AsType[*fetch.Error](err)
		if err != nil && (!failed || ctx.Err() != nil) {
			return nil, err
		}
		c.outages.note(prefix, failure)
		outcome = func(r media.Record) media.Record {
			if failed {
				return after(r, failure)
			}
			return kept(r, file)
		}
	}
	for i, record := range records {
		records[i] = outcome(record)
	}
	return records, nil
}

func (c *copier) download(ctx context.Context, records []media.Record) (store.File, error) {
	body, err := c.fetcher.Open(ctx, records[0].URL)
	if err != nil {
		return store.File{}, err
	}
	defer body.Close()
	spooled, err := c.Store.Spool(&withinRoom{Reader: body, copier: c})
	if err != nil {
		return store.File{}, err
	}
	defer spooled.Discard()
	for _, record := range records {
		if err := c.Store.SetPointer(ctx, record.Ref, spooled.File); err != nil {
			return store.File{}, err
		}
	}
	return spooled.File, c.Store.Keep(ctx, spooled)
}

// addListed records the files that a forward's list names. It comes before the list's own record, so a crash repeats it.
func (c *copier) addListed(ctx context.Context, record media.Record) error {
	if !record.IsList || record.State != media.Kept || record.Bytes > content.MaxJSON {
		return nil
	}
	from, err := c.Store.Read(ctx, record.SHA256, 0)
	if err != nil {
		return err
	}
	defer from.Close()
	list, err := io.ReadAll(from)
	if err != nil {
		return err
	}
	known, err := media.Of(ctx, c.Archive, []int64{record.Mid})
	if err != nil {
		return err
	}
	listed := slices.DeleteFunc(media.RecordsOf(record.Mid, content.ReadList(list).Files()), func(r media.Record) bool {
		_, found := media.Find(known[r.Mid], r.Key)
		return found
	})
	for i := range listed {
		// Lists in lists could go on without end.
		listed[i].IsList, listed[i].InList = false, true
	}
	return c.add(ctx, listed)
}

func kept(record media.Record, file store.File) media.Record {
	record = record.Become(media.Kept, "")
	record.File = file
	return record
}

// withinRoom fails before a file fills the disk.
type withinRoom struct {
	io.Reader
	*copier
	unmeasured int
}

func (w *withinRoom) Read(into []byte) (int, error) {
	if w.unmeasured <= 0 {
		free, _, err := w.Store.SpoolDisk()
		if err != nil {
			return 0, err
		}
		if free < w.floor {
			return 0, fault.FilesStore.Haltf("free some space, or move the files and set WFARCHIVE_MEDIA_URL; copying goes on by itself",
				"the disk that files are written to has under %s free", archive.Gigabytes(w.floor))
		}
		w.unmeasured = measureEvery
	}
	n, err := w.Reader.Read(into)
	w.unmeasured -= n
	return n, err
}
