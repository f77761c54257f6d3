package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
	"wfarchive/internal/stream"
)

var errProgressChanged = errors.New("archive_progress was changed by a restore or by another sink")

// offsets say where the sink resumes in each partition.
type offsets struct {
	partitions []archive.Progress
	// saved is what archive_progress should hold.
	saved []archive.Progress
	moved bool
}

// loadOffsets halts if reading on from the saved position would skip records.
func loadOffsets(ctx context.Context, a *archive.Archive, bounds stream.Bounds) (*offsets, error) {
	saved, err := a.Progress(ctx)
	if err != nil {
		return nil, err
	}
	o := newOffsets(saved, bounds)
	if gap := o.gap(bounds); gap != "" {
		return nil, GapHalt(gap)
	}
	for i, partition := range o.partitions {
		if partition.NextOffset > bounds.End[i] {
			o.rewind(partition.Partition, bounds.Start[i])
		}
	}
	return o, nil
}

// GapHalt is the sink's halt at what Gap describes.
func GapHalt(gap string) *fault.Halt {
	return fault.StreamGap.Haltf("put back a newer backup if you have one, or "+fault.RepairCommand, "%s", gap)
}

func newOffsets(saved []archive.Progress, bounds stream.Bounds) *offsets {
	o := &offsets{saved: saved}
	for partition := range int32(len(bounds.End)) {
		o.partitions = append(o.partitions, archive.Progress{
			Name: bounds.Name + "/" + strconv.Itoa(int(partition)), StreamID: bounds.ID, Partition: partition, LeaderEpoch: stream.NoEpoch,
		})
	}
	for _, partition := range saved {
		if partition.StreamID == bounds.ID && int(partition.Partition) < len(o.partitions) {
			o.partitions[partition.Partition] = partition
		}
	}
	return o
}

// gap describes records that the archive needs and the stream no longer holds.
func (o *offsets) gap(bounds stream.Bounds) string {
	if len(o.saved) > 0 && o.saved[0].Name == o.partitions[0].Name && o.saved[0].StreamID != bounds.ID {
		return fmt.Sprintf("%s was made again, and what was unread in it is gone", bounds.Name)
	}
	for i, partition := range o.partitions {
		if partition.NextOffset < bounds.Start[i] {
			return fmt.Sprintf("the archive needs %s from offset %d, but retention has removed everything before %d",
				partition.Name, partition.NextOffset, bounds.Start[i])
		}
	}
	return ""
}

func (o *offsets) positions() []stream.Position {
	positions := make([]stream.Position, len(o.partitions))
	for i, partition := range o.partitions {
		positions[i] = stream.Position{Offset: partition.NextOffset, LeaderEpoch: partition.LeaderEpoch}
	}
	return positions
}

func (o *offsets) advance(done *load) {
	for partition, read := range done.partitions {
		read.apply(&o.partitions[partition])
		o.moved = true
	}
}

func (o *offsets) rewind(partition int32, offset int64) {
	o.partitions[partition].NextOffset, o.partitions[partition].LeaderEpoch = offset, stream.NoEpoch
	o.moved = true
}

// save writes only if the table holds what was last saved. Writing over an
// older copy of ClickHouse would hide that it lacks the records in between.
func (o *offsets) save(ctx context.Context, a *archive.Archive) error {
	advanced, err := a.AdvanceProgress(ctx, o.saved, o.partitions)
	if err != nil {
		return err
	}
	if !advanced {
		return errProgressChanged
	}
	o.saved, o.moved = slices.Clone(o.partitions), false
	return nil
}

// Gap says which records the archive needs that the stream no longer holds, if
// any. Calling skip moves the sink past them, so it is for after they have been
// copied from the source.
func Gap(ctx context.Context, a *archive.Archive, from stream.Reader) (gap string, skip func(context.Context) error, err error) {
	bounds, err := from.Bounds(ctx)
	if err != nil {
		return "", nil, err
	}
	saved, err := a.Progress(ctx)
	if err != nil {
		return "", nil, err
	}
	o := newOffsets(saved, bounds)
	return o.gap(bounds), func(ctx context.Context) error {
		// Retention may have moved on, but not past what the copy saw.
		now, err := from.Bounds(ctx)
		if err != nil {
			return err
		}
		for i, partition := range o.partitions {
			if start := min(now.Start[i], bounds.End[i]); partition.NextOffset < start {
				o.rewind(partition.Partition, start)
			}
		}
		return o.save(ctx, a)
	}, nil
}

const (
	awaitInterval = 100 * time.Millisecond
	// stallTimeout outlasts a standby's takeover. A pipeline that makes no
	// progress for this long is taken as stopped.
	stallTimeout = 15 * time.Second
)

// Await reports whether the archive has come to hold all that the source committed by a time.
// It looks until enough says to stop, or until the pipeline has stalled.
func Await(ctx context.Context, a *archive.Archive, through time.Time, enough func(partitions []archive.Progress, arrived bool) bool) (arrived bool, err error) {
	var last archive.Progress
	for moved := time.Now(); ; {
		partitions, err := a.Progress(ctx)
		if err != nil {
			return false, err
		}
		slowest := archive.Slowest(partitions)
		arrived = slowest.ReadThrough > through.UnixMilli()
		advanced := slowest.ReadThrough != last.ReadThrough || slowest.NextOffset != last.NextOffset
		if advanced && !arrived || slowest.CopyLeft != last.CopyLeft {
			moved = time.Now()
		}
		last = slowest
		if enough(partitions, arrived) || time.Since(moved) > stallTimeout {
			return arrived, nil
		}
		if !stage.Sleep(ctx, awaitInterval) {
			return false, ctx.Err()
		}
	}
}
