package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"wfarchive/internal/archive"
	"wfarchive/internal/fault"
	"wfarchive/internal/stream"
)

var errProgressChanged = errors.New("archive_progress was changed by a restore or by another sink")

// place is the sink's position in every partition.
type place struct {
	partitions []archive.Progress
	// saved is what archive_progress should hold.
	saved []archive.Progress
	moved bool
}

// loadPlace halts if reading on from the saved position would skip records.
func loadPlace(ctx context.Context, a *archive.Archive, bounds stream.Bounds) (*place, error) {
	saved, err := a.Progress(ctx)
	if err != nil {
		return nil, err
	}
	p := newPlace(saved, bounds)
	if gap := p.gap(bounds); gap != "" {
		return nil, GapHalt(gap)
	}
	for i, partition := range p.partitions {
		if partition.NextOffset > bounds.End[i] {
			p.rewind(partition.Partition, bounds.Start[i])
		}
	}
	return p, nil
}

// GapHalt is the sink's halt at what Gap describes.
func GapHalt(gap string) *fault.Halt {
	return fault.StreamGap.Haltf("put back a newer backup if you have one, or "+fault.RepairCommand, "%s", gap)
}

func newPlace(saved []archive.Progress, bounds stream.Bounds) *place {
	p := &place{saved: saved}
	for partition := range int32(len(bounds.End)) {
		p.partitions = append(p.partitions, archive.Progress{
			Name: bounds.Name + "/" + strconv.Itoa(int(partition)), StreamID: bounds.ID, Partition: partition, LeaderEpoch: stream.NoEpoch,
		})
	}
	for _, partition := range saved {
		if partition.StreamID == bounds.ID && int(partition.Partition) < len(p.partitions) {
			p.partitions[partition.Partition] = partition
		}
	}
	return p
}

// gap describes records that the archive needs and the stream no longer holds.
func (p *place) gap(bounds stream.Bounds) string {
	if len(p.saved) > 0 && p.saved[0].Name == p.partitions[0].Name && p.saved[0].StreamID != bounds.ID {
		return fmt.Sprintf("%s was made again, and what was unread in it is gone", bounds.Name)
	}
	for i, partition := range p.partitions {
		if partition.NextOffset < bounds.Start[i] {
			return fmt.Sprintf("the archive needs %s from offset %d, but retention has removed everything before %d",
				partition.Name, partition.NextOffset, bounds.Start[i])
		}
	}
	return ""
}

func (p *place) positions() []stream.Position {
	positions := make([]stream.Position, len(p.partitions))
	for i, partition := range p.partitions {
		positions[i] = stream.Position{Offset: partition.NextOffset, LeaderEpoch: partition.LeaderEpoch}
	}
	return positions
}

func (p *place) advance(done *load) {
	for partition, read := range done.partitions {
		read.apply(&p.partitions[partition])
		p.moved = true
	}
}

func (p *place) rewind(partition int32, offset int64) {
	p.partitions[partition].NextOffset, p.partitions[partition].LeaderEpoch = offset, stream.NoEpoch
	p.moved = true
}

// save writes only if the table holds what was last saved. Writing over an
// older copy of ClickHouse would hide that it lacks the records in between.
func (p *place) save(ctx context.Context, a *archive.Archive) error {
	advanced, err := a.AdvanceProgress(ctx, p.saved, p.partitions)
	if err != nil {
		return err
	}
	if !advanced {
		return errProgressChanged
	}
	p.saved, p.moved = slices.Clone(p.partitions), false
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
	p := newPlace(saved, bounds)
	return p.gap(bounds), func(ctx context.Context) error {
		// Retention may have moved on, but not past what the copy saw.
		now, err := from.Bounds(ctx)
		if err != nil {
			return err
		}
		for i, partition := range p.partitions {
			if start := min(now.Start[i], bounds.End[i]); partition.NextOffset < start {
				p.rewind(partition.Partition, start)
			}
		}
		return p.save(ctx, a)
	}, nil
}
