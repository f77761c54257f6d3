package relay

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
	"wfarchive/schema"
)

const (
	// maxBatchBytes leaves room for what is gathered already.
	maxBatchBytes = maxFileBytes - 2*rollBytes
	// restartRemedy is the way past files that nobody has any more.
	restartRemedy = "run `wfarchive relay restart` at the outbox, then `wfarchive relay accept` at the inbox"
)

var errRestarted = errors.New("the outbox has started a new stream")

// LeadIngest makes the outbox, and runs work while this is its one active ingest.
func (s *Stream) LeadIngest(ctx context.Context, waiting func(), work func(context.Context) error) error {
	s.ingests.Store(true)
	if err := s.out.create(stagingDir, readyDir, keptDir); err != nil {
		return err
	}
	return s.out.lead(ctx, waiting, func(ctx context.Context) error {
		tending, stop := context.WithCancel(ctx)
		var tender sync.WaitGroup
		tender.Go(func() { s.tendOutbox(tending) })
		err := work(ctx)
		stop()
		tender.Wait()
		last, cancel := stage.Lingering(ctx)
		defer cancel()
		return errors.Join(err, s.out.use(last, s.out.roll))
	})
}

// tendOutbox closes files on time, also while ingest is halted, and prunes.
func (s *Stream) tendOutbox(ctx context.Context) {
	var pruned time.Time
	for stage.Sleep(ctx, 2*pollInterval) {
		// Publish meets the same trouble, and reports it.
		_ = s.out.use(ctx, s.out.rollIfRipe)
		if time.Since(pruned) > pruneInterval {
			pruned = time.Now()
			if err := s.out.prune(pruned.Add(-s.retention)); err != nil {
				zerolog.Ctx(ctx).Warn().Err(err).Msg("kept copies not pruned")
			}
		}
	}
}

func (o *outbox) rollIfRipe() error {
	if o.journal.ripe() {
		return o.roll()
	}
	return nil
}

// write is use for a step that goes on from the checkpoint read last.
func (o *outbox) write(ctx context.Context, step func() error) error {
	return o.use(ctx, func() error {
		if o.resumed != "" && o.resumed != o.journal.stream {
			return errRestarted
		}
		return step()
	})
}

// Checkpoint returns the last one saved, or nil. Except for ingest, it only peeks.
func (s *Stream) Checkpoint(ctx context.Context) (checkpoint *schema.Checkpoint, lost string, err error) {
	if !s.ingests.Load() {
		return s.PeekCheckpoint(ctx)
	}
	var current file
	err = s.out.use(ctx, func() (err error) {
		current, s.out.resumed = s.out.journal.file, s.out.journal.stream
		checkpoint, err = s.out.checkpoint()
		return err
	})
	return checkpoint, s.out.lost(checkpoint, current), err
}

// PeekCheckpoint takes no lock and changes nothing.
func (s *Stream) PeekCheckpoint(context.Context) (checkpoint *schema.Checkpoint, lost string, err error) {
	var current file
	if checkpoint, err = s.out.checkpoint(); err == nil {
		current, _, err = s.out.journals()
	}
	return checkpoint, s.out.lost(checkpoint, current), err
}

func (o *outbox) lost(checkpoint *schema.Checkpoint, current file) string {
	if checkpoint == nil || checkpoint.StreamId == current.stream {
		return ""
	}
	return fmt.Sprintf("%s no longer holds stream %s (`wfarchive relay restart` repairs this without ClickHouse)", o.folder, checkpoint.StreamId)
}

// Publish returns once the batch is on disk. Beside an inbox alone it has
// nowhere to send a repair, which then goes only to the archive.
func (s *Stream) Publish(ctx context.Context, batch *schema.Batch) error {
	if !s.ingests.Load() && !s.out.present() {
		return nil
	}
	if size := batch.SizeVT(); size > maxBatchBytes {
		return fault.RecordTooLarge.Haltf("use Kafka or no stream for this source",
			"a batch of %d MB is over the %d MB that a relay file holds", size>>20, maxBatchBytes>>20)
	}
	return s.out.write(ctx, func() error {
		if s.out.journal.size >= rollBytes {
			// Closing it failed before, and it must not grow without bound.
			if err := s.out.roll(); err != nil {
				return err
			}
		}
		if err := s.out.journal.append(batch); err != nil {
			return err
		}
		if !s.ingests.Load() {
			// There may be no ingest running that would close the file.
			return s.out.roll()
		}
		return s.out.rollIfRipe()
	})
}

// NoteOffsets notes the number of the file being gathered, and its size so far.
func (s *Stream) NoteOffsets(ctx context.Context, checkpoint *schema.Checkpoint) error {
	return s.out.write(ctx, func() error {
		j := s.out.journal
		checkpoint.StreamId, checkpoint.Offsets = j.stream, []int64{j.number, j.size}
		return nil
	})
}

// Save replaces the checkpoint.
func (s *Stream) Save(ctx context.Context, checkpoint *schema.Checkpoint) error {
	return s.out.write(ctx, func() error { return s.out.save(checkpoint) })
}
