package ingest

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"wfarchive/internal/stage"
	"wfarchive/schema"
)

// publisher writes batches to the stream, and then the checkpoint they cover.
type publisher struct {
	*Ingest
	log     *changeLog
	saved   *schema.Checkpoint
	savedAt time.Time
	// wrote is signalled after a batch with bodies.
	wrote chan<- struct{}
}

// run publishes until reading ends. Writes use the other context, so that a
// stop does not cut one short.
func (p *publisher) run(reading, writing context.Context) error {
	p.savedAt = time.Now().Add(-checkpointInterval / 2)
	for {
		due := p.savedAt.Add(checkpointInterval)
		p.log.queue.WaitAny(reading, due)
		p.log.queue.WaitFull(reading, time.Now().Add(publishInterval))
		if reading.Err() != nil {
			return nil
		}
		if err := p.flush(writing, time.Now().After(due)); err != nil {
			return err
		}
	}
}

func (p *publisher) flush(ctx context.Context, withCheckpoint bool) error {
	var batch *schema.Batch
	var checkpoint *schema.Checkpoint
	var deleted []deletedBody
	p.log.queue.Take(func(taken *pending) {
		deleted, taken.deletedBodies = taken.deletedBodies, nil
		batch, taken.batch = taken.batch, taken.batch.Successor()
		if withCheckpoint {
			checkpoint = taken.snapshot()
		}
	})
	if withCheckpoint {
		p.savedAt = time.Now()
		if proto.Equal(checkpoint, p.saved) {
			checkpoint = nil
		}
	}
	batch.Mark = checkpoint.GetMark()
	if batch.Empty() && checkpoint == nil {
		return nil
	}
	if source, can := p.Source.(Duplicating); can && len(deleted) > 0 {
		if err := keepBodiesLeft(ctx, source, batch, deleted); err != nil {
			return err
		}
	}
	rows := batch.Rows()
	batch.Resolve()
	if err := p.Stream.Publish(ctx, batch); err != nil {
		return err
	}
	p.Stage.Passed(rows)
	if len(batch.Bodies) > 0 {
		select {
		case p.wrote <- struct{}{}:
		default:
		}
	}
	if checkpoint == nil {
		return nil
	}
	noted := checkpoint.CloneVT()
	if err := p.Stream.NoteOffsets(ctx, noted); err != nil {
		return err
	}
	if err := p.Stream.Save(ctx, noted); err != nil {
		return err
	}
	p.saved = checkpoint
	p.Stage.ReadThrough.Store(checkpoint.Mark.ReadThrough)
	if checkpoint.Halt == "" && p.log.reached.Load() {
		p.Stage.Set(ctx, stage.Active)
	}
	return nil
}
