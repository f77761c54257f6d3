package relay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"wfarchive/internal/durable"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

// What an outbox holds.
const (
	stagingDir     = ".staging"
	readyDir       = "ready"
	keptDir        = "kept"
	checkpointFile = "checkpoint"
)

// outbox is the sending half. Any number of processes may use it at once.
type outbox struct {
	folder
	// oldest spares listing a day's copies each time that the bounds are asked for.
	oldest atomic.Pointer[file]

	mu      sync.Mutex
	journal *journal
	// resumed is the stream whose checkpoint this process read last.
	resumed string
}

func (o *outbox) present() bool { return o.exists(keptDir) }

// use runs a step on an outbox whose staging folder is in order.
func (o *outbox) use(ctx context.Context, step func() error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.locked(ctx, func() error {
		if err := o.recover(); err != nil {
			return err
		}
		return step()
	})
}

// journals finds more than one only in the middle of a roll.
func (o *outbox) journals() (newest file, all []file, err error) {
	if all, err = listByExtension(journalExtension, o.at(stagingDir)); len(all) > 0 {
		newest = all[len(all)-1]
	}
	return newest, all, err
}

// recover takes up what a crash or another process left in staging.
func (o *outbox) recover() error {
	newest, all, err := o.journals()
	if err != nil {
		return err
	}
	if len(all) == 0 {
		return o.renew(noChecksum)
	}
	info, err := os.Stat(newest.path())
	if err != nil {
		return err
	}
	if o.journal == nil || o.journal.file != newest || o.journal.size != info.Size() {
		if err := o.load(newest); err != nil {
			return err
		}
	}
	if err := removeFiles(all[:len(all)-1]); err != nil {
		return err
	}
	return o.dispatch()
}

// load reads a journal that this process did not write last. If it lacks what
// was acknowledged, its number may have gone out already, so the stream ends.
func (o *outbox) load(f file) error {
	found := &journal{file: f}
	var err error
	if _, found.size, err = found.read(); err != nil {
		return err
	}
	if found.size > 0 {
		found.due = time.Now()
	}
	checkpoint, err := o.checkpoint()
	if err != nil {
		return err
	}
	known, noted := o.journal, checkpoint.GetOffsets()
	if known != nil && found.lacks(known.stream, known.number, known.size) ||
		len(noted) == 2 && found.lacks(checkpoint.StreamId, noted[0], noted[1]) {
		return o.renew(noChecksum)
	}
	o.journal = found
	return nil
}

// renew starts a stream under a new id. previous is a streamEnd, or noChecksum if the last one's end is not known.
func (o *outbox) renew(previous string) error {
	if err := o.create(stagingDir); err != nil {
		return err
	}
	_, all, err := o.journals()
	if err == nil {
		err = removeFiles(all)
	}
	if err != nil {
		return err
	}
	created, err := createJournal(o.at(stagingDir), name{newStreamID(), 0, previous})
	if err == nil {
		o.journal = created
	}
	return err
}

// roll turns the journal into a file. Making the next journal is the step that
// counts: a file staged before it is thrown away, and after it is sent as it is.
// So after a crash, staging may hold journal 7 with file 7, which recover removes,
// or journal 8 with file 7 and perhaps journal 7, and then recover sends the file.
func (o *outbox) roll() error {
	j := o.journal
	if j.size == 0 {
		return nil
	}
	batch, size, err := j.read()
	if err != nil {
		return err
	}
	if size < j.size {
		return o.renew(noChecksum)
	}
	value, err := batch.MarshalVT()
	if err != nil {
		return err
	}
	closed, content := pack(j.stream, j.number, j.checksum, time.Now(), value)
	if err := replaceFile(o.at(stagingDir, closed.String()), content, fileMode); err != nil {
		return err
	}
	next, err := createJournal(j.dir, name{j.stream, j.number + 1, closed.checksum})
	if err != nil {
		return err
	}
	o.journal = next
	return o.recover()
}

// dispatch keeps the staged file that the journal follows, and hands it to the carrier.
func (o *outbox) dispatch() error {
	staged, err := list(o.at(stagingDir))
	if err != nil {
		return err
	}
	for _, f := range staged {
		if f.name != (name{o.journal.stream, o.journal.number - 1, o.journal.checksum}) {
			if err := os.Remove(f.path()); err != nil {
				return err
			}
			continue
		}
		kept, err := today(o.at(keptDir))
		if err != nil {
			return err
		}
		if err := ignore(os.Link(f.path(), filepath.Join(kept, f.base)), fs.ErrExist); err != nil {
			return fmt.Errorf("an outbox needs a file system with hard links: %w", err)
		}
		// A carrier may remove a folder that it has emptied.
		if err := errors.Join(durable.Sync(f.dir), durable.Sync(kept), o.create(readyDir)); err != nil {
			return err
		}
		if _, err := f.moveTo(o.at(readyDir)); err != nil {
			return err
		}
		if err := ignore(durable.Sync(o.at(readyDir)), fs.ErrNotExist); err != nil {
			return err
		}
	}
	return nil
}

func removeFiles(files []file) error {
	for _, f := range files {
		if err := ignore(os.Remove(f.path()), fs.ErrNotExist); err != nil {
			return err
		}
	}
	return nil
}

func (o *outbox) checkpoint() (*schema.Checkpoint, error) {
	value, err := os.ReadFile(o.at(checkpointFile))
	if err != nil {
		return nil, ignore(err, fs.ErrNotExist)
	}
	checkpoint := new(schema.Checkpoint)
	if checkpoint.UnmarshalVT(value) != nil || checkpoint.Mark == nil {
		return nil, fault.DamagedState.Haltf("delete it, and ingest will copy the source again", "%s is damaged", o.at(checkpointFile))
	}
	return checkpoint, nil
}

func (o *outbox) save(checkpoint *schema.Checkpoint) error {
	value, err := checkpoint.MarshalVT()
	if err != nil {
		return err
	}
	return replaceFile(o.at(checkpointFile), value, fileMode)
}

// prune spares the day of any file that the carrier has yet to take, and all later days.
func (o *outbox) prune(limit time.Time) error {
	expired, err := daysBefore(o.at(keptDir), limit)
	if err != nil {
		return err
	}
	for _, dir := range expired {
		kept, err := list(dir)
		if err != nil || slices.ContainsFunc(kept, func(f file) bool { return o.exists(filepath.Join(readyDir, f.base)) }) {
			return err
		}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	return nil
}

// index finds the kept copies, and changes nothing.
func (o *outbox) index() (*fileIndex, error) {
	s := &fileIndex{dated: o.at(keptDir)}
	newest, all, err := o.journals()
	if len(all) == 0 {
		return s, err
	}
	s.id, s.start, s.filed = newest.stream, newest.number, newest.number
	if oldest := o.oldest.Load(); oldest != nil && oldest.stream == s.id {
		if _, err := os.Stat(oldest.path()); err == nil {
			s.start = oldest.number
			return s, nil
		}
	}
	dirs, err := days(s.dated)
	for _, dir := range dirs {
		kept, err := list(dir)
		if err != nil {
			return nil, err
		}
		if kept = ofStream(kept, s.id); len(kept) > 0 {
			s.start = kept[0].number
			o.oldest.Store(new(kept[0]))
			break
		}
	}
	return s, err
}
