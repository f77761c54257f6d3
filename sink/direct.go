package sink

import (
	"context"
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

const (
	// DirectStream is the stream id of an archive that is fed with no stream.
	DirectStream  = "direct"
	checkpointKey = "checkpoint"
)

var errCheckpointChanged = errors.New("the checkpoint in ClickHouse was changed by a restore or by another ingest")

// Direct stands in for a stream when ingest and sink share a process: a batch
// is durable once it is in ClickHouse, and the checkpoint is kept there too.
type Direct struct {
	Archive *archive.Archive
	Stage   *stage.Stage
	// Board hears how the jobs fare.
	Board *stage.Board
	// MoreJobs, if set, gives the jobs that need settings, anew for each term.
	MoreJobs func() []stage.Job

	// jobs is nil unless this is the running ingest's writer.
	jobs     *jobRunner
	sites    siteGate
	progress archive.Progress
	// checkpoint is what the archive should hold.
	checkpoint []byte
}

var _ stream.Writer = (*Direct)(nil)

// LeadIngest has no election to wait for. Two at once only repeat each other.
func (d *Direct) LeadIngest(ctx context.Context, _ func(), work func(context.Context) error) error {
	d.jobs = newJobRunner(ctx, d.Archive, d.Board, d.MoreJobs)
	defer d.jobs.pause()
	return work(ctx)
}

// Prepare makes the tables again if they were dropped.
func (d *Direct) Prepare(ctx context.Context) error {
	err := migrate.Run(ctx, d.Archive)
	switch {
	case d.jobs == nil:
	case err == nil:
		d.jobs.start()
	default:
		d.jobs.pause()
	}
	return err
}

// Checkpoint can lose nothing, since it is restored together with the rows.
func (d *Direct) Checkpoint(ctx context.Context) (checkpoint *schema.Checkpoint, lost string, err error) {
	progress, err := d.Archive.Progress(ctx)
	if err != nil {
		return nil, "", err
	}
	d.sites = siteGate{archive: d.Archive}
	d.progress = archive.Progress{Name: DirectStream, StreamID: DirectStream, LastMid: archive.Slowest(progress).LastMid}
	if d.checkpoint, err = d.Archive.State(ctx, checkpointKey); err != nil {
		return nil, "", err
	}
	checkpoint, err = decodeCheckpoint(d.checkpoint)
	return checkpoint, "", err
}

// DirectCheckpoint returns the checkpoint of an ingest with no stream, or nil.
func DirectCheckpoint(ctx context.Context, a *archive.Archive) (*schema.Checkpoint, error) {
	saved, err := a.State(ctx, checkpointKey)
	if err != nil {
		return nil, err
	}
	return decodeCheckpoint(saved)
}

func decodeCheckpoint(saved []byte) (*schema.Checkpoint, error) {
	if len(saved) == 0 {
		return nil, nil
	}
	checkpoint := new(schema.Checkpoint)
	if err := checkpoint.UnmarshalVT(saved); err != nil {
		return nil, fault.DamagedState.Haltf("run ALTER TABLE state DELETE WHERE key = 'checkpoint', and ingest will copy the source again",
			"the checkpoint in ClickHouse is damaged (%v)", err)
	}
	return checkpoint, nil
}

// Publish returns once the batch is in ClickHouse.
func (d *Direct) Publish(ctx context.Context, batch *schema.Batch) error {
	if err := d.sites.pass(ctx, batch.Mark); err != nil {
		return err
	}
	if err := Store(ctx, d.Archive, batch); err != nil {
		return err
	}
	d.Stage.Passed(batch.Rows())
	var read partitionRead
	read.note(batch)
	read.apply(&d.progress)
	if batch.Mark == nil {
		return nil
	}
	d.Stage.ReadThrough.Store(d.progress.ReadThrough)
	d.Stage.Set(ctx, stage.Active)
	return d.Archive.SaveProgress(ctx, []archive.Progress{d.progress})
}

// NoteOffsets has no offsets to note.
func (*Direct) NoteOffsets(_ context.Context, checkpoint *schema.Checkpoint) error {
	checkpoint.StreamId = DirectStream
	return nil
}

// Save refuses to write over a checkpoint that it has not seen: ClickHouse may
// have been put back to an older copy.
func (d *Direct) Save(ctx context.Context, checkpoint *schema.Checkpoint) error {
	encoded, err := checkpoint.MarshalVT()
	if err != nil {
		return err
	}
	swapped, err := d.Archive.SwapState(ctx, checkpointKey, d.checkpoint, encoded)
	if err != nil {
		return err
	}
	if !swapped {
		return errCheckpointChanged
	}
	d.checkpoint = encoded
	return nil
}

// Store writes events that came by no stream. Those that can never be stored
// become a dead letter.
func Store(ctx context.Context, a *archive.Archive, batch *schema.Batch) error {
	var letters []archive.DeadLetter
	if invalid, flaw := batch.TakeInvalid(); flaw != nil {
		value, err := invalid.MarshalVT()
		if err != nil {
			return err
		}
		letters = append(letters, archive.DeadLetter{
			ID: fmt.Sprintf("%s/%016x", DirectStream, xxhash.Sum64(value)), Value: value, Error: flaw.Error(),
		})
	}
	if err := addDeadLetters(ctx, a, letters); err != nil {
		return err
	}
	return a.Write(ctx, batch)
}
