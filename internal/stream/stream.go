// Package stream defines the durable path from ingest to the sink.
package stream

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"wfarchive/schema"
)

// Upgrade is the remedy for schema.ErrNewerFormat.
const Upgrade = "upgrade wfarchive on this machine"

// Writer is ingest's end of a stream.
type Writer interface {
	// LeadIngest calls waiting, waits until no other ingest is active, then
	// runs work. Work's context ends if the lead is lost.
	LeadIngest(ctx context.Context, waiting func(), work func(context.Context) error) error
	// Prepare creates what the stream lacks.
	Prepare(ctx context.Context) error
	// Checkpoint returns the last one saved, or nil. lost, if set, says that
	// the stream no longer holds all that it had acknowledged by then.
	Checkpoint(ctx context.Context) (checkpoint *schema.Checkpoint, lost string, err error)
	// Publish returns once the whole batch is durable.
	Publish(ctx context.Context, batch *schema.Batch) error
	// NoteOffsets notes in a checkpoint what the stream has acknowledged so far.
	NoteOffsets(ctx context.Context, checkpoint *schema.Checkpoint) error
	// Save replaces the checkpoint in one step.
	Save(ctx context.Context, checkpoint *schema.Checkpoint) error
}

// Inspector is what an onlooker may ask of ingest's end.
type Inspector interface {
	// PeekCheckpoint is Writer's Checkpoint, but it starts no session and disturbs none.
	PeekCheckpoint(ctx context.Context) (checkpoint *schema.Checkpoint, lost string, err error)
}

// Reader is the sink's end of a stream.
type Reader interface {
	Consumer
	// LeadSink is LeadIngest for the sinks of one archive.
	LeadSink(ctx context.Context, archiveID string, waiting func(), work func(context.Context, Lead) error) error
	// OffsetsAt returns each partition's first offset written at or after a time.
	OffsetsAt(ctx context.Context, t time.Time) ([]int64, error)
	// LastMark returns a watermark from near the stream's end, or nil.
	LastMark(ctx context.Context) (*schema.Mark, error)
	// Decisions returns the stream's copy of the ledger.
	Decisions(ctx context.Context) ([]*schema.Decision, error)
	// Decide adds to the stream's copy of the ledger.
	Decide(ctx context.Context, decision *schema.Decision) error
	// Owner returns the id of the one archive that may add to that copy, or nothing if none does yet.
	Owner(ctx context.Context) (archiveID string, err error)
	// SetOwner replaces the owner.
	SetOwner(ctx context.Context, archiveID string) error
	// SealHead returns what SetSealHead last kept for an archive, or nothing.
	SealHead(ctx context.Context, archiveID string) ([]byte, error)
	SetSealHead(ctx context.Context, archiveID string, signed []byte) error
}

// ErrNoLedger is what Owner and SetOwner return at a relay's outbox.
var ErrNoLedger = errors.New("the stream's ledger is in the relay's inbox, which is not here: run this beside the sink, once that has started")

// Consumer reads a stream's records. Any but a Lead only looks.
type Consumer interface {
	// Bounds returns what the stream holds now.
	Bounds(ctx context.Context) (Bounds, error)
	// Consume hands over the records from the given positions on, in order in
	// each partition, until ctx ends or take fails. It never skips a record.
	Consume(ctx context.Context, from []Position, take func(Record) error) error
}

// Lead is the stream as its active sink has it. A relay moves files only for this.
type Lead interface {
	Consumer
	// Commit tells the stream that everything before these positions is archived.
	Commit(ctx context.Context, positions []Position) error
}

// Position is the next record to read from one partition.
type Position struct {
	Offset int64
	// LeaderEpoch is that of the record before, or NoEpoch.
	LeaderEpoch int32
}

// NoEpoch is the LeaderEpoch of a position that follows no record read.
const NoEpoch = -1

// Positions turns bare offsets into positions.
func Positions(offsets []int64) []Position {
	positions := make([]Position, len(offsets))
	for i, offset := range offsets {
		positions[i] = Position{Offset: offset, LeaderEpoch: NoEpoch}
	}
	return positions
}

// Bounds describes a stream's partitions.
type Bounds struct {
	Name string
	// ID changes when the stream is deleted and made again.
	ID         string
	Start, End []int64
}

// Record is one schema.Batch as the stream holds it.
type Record struct {
	Partition   int32
	Offset      int64
	LeaderEpoch int32
	Key, Value  []byte
	// Shared means that other programs can write where the record came from.
	Shared bool
}

// ourKey matches a watermark's key, and the start of a conversation's.
var ourKey = regexp.MustCompile(`^(mark$|-?\d+:-?\d+:)`)

// Decode parses the record. Format 1 has no signature, and much that is not ours
// would parse as it, so in a shared place its key must be ours too.
func (r Record) Decode() (*schema.Batch, error) {
	if r.Shared && !schema.Signed(r.Value) && !ourKey.Match(r.Key) {
		return nil, schema.ErrForeign
	}
	return schema.DecodeBatch(r.Value)
}

// Truncation means that a partition's log was cut below what had been read.
// Other records may since have taken the offsets from Offset on.
type Truncation struct {
	Partition int32
	Offset    int64
}

func (t *Truncation) Error() string {
	return fmt.Sprintf("partition %d was cut back to offset %d", t.Partition, t.Offset)
}

var errAtEnd = errors.New("read to the end")

// Consume has the meaning of Reader.Consume.
type Consume func(ctx context.Context, from []Position, take func(Record) error) error

// ConsumeUntil hands over the records from the given positions up to end offsets, and returns.
func ConsumeUntil(ctx context.Context, consume Consume, from []Position, end []int64, take func(Record) error) error {
	unfinished := map[int32]bool{}
	for partition, position := range from {
		if position.Offset < end[partition] {
			unfinished[int32(partition)] = true
		}
	}
	if len(unfinished) == 0 {
		return nil
	}
	err := consume(ctx, from, func(record Record) error {
		if !unfinished[record.Partition] {
			return nil
		}
		if err := take(record); err != nil {
			return err
		}
		if record.Offset+1 >= end[record.Partition] {
			delete(unfinished, record.Partition)
		}
		if len(unfinished) == 0 {
			return errAtEnd
		}
		return nil
	})
	if errors.Is(err, errAtEnd) {
		return nil
	}
	return err
}
