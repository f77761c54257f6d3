package sink

import (
	"context"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/schema"
)

const (
	epochsKey = "epochs"
	// maxEpochs is far more restarts than come between two backups.
	maxEpochs = 200
)

// epochChange is where an ingest with no stream began to number the log anew.
// Only with these can the log be read again, and give each event the version that it had.
type epochChange struct {
	// Ended is the last version before it. Checkpoint is the first after it.
	Ended      uint64
	Checkpoint []byte
}

// NoteEpoch remembers a change of epoch.
func (d *Direct) NoteEpoch(ctx context.Context, ended uint64, first *schema.Checkpoint) error {
	encoded, err := first.MarshalVT()
	if err != nil {
		return err
	}
	changes, err := archive.LoadState[[]epochChange](ctx, d.Archive, epochsKey)
	if err != nil {
		return err
	}
	// One that ended no earlier was noted and then never saved.
	changes = slices.DeleteFunc(changes, func(c epochChange) bool { return c.Ended >= ended })
	return d.Archive.SaveState(ctx, epochsKey, append(changes[max(0, len(changes)-maxEpochs+1):], epochChange{ended, encoded}))
}

// Stretch is part of one epoch: from a checkpoint, up to a version.
type Stretch struct {
	From  *schema.Checkpoint
	Until uint64
}

// StretchesSince lists what an ingest with no stream has read since one of its checkpoints.
// It returns none if that is no longer known.
func StretchesSince(ctx context.Context, a *archive.Archive, from *schema.Checkpoint) (stretches []Stretch, err error) {
	now, err := DirectCheckpoint(ctx, a)
	if err != nil || now == nil {
		return nil, err
	}
	changes, err := archive.LoadState[[]epochChange](ctx, a, epochsKey)
	if err != nil || len(changes) == maxEpochs && changes[0].Ended >= from.Mark.Version {
		return nil, err
	}
	for _, change := range changes {
		if change.Ended < from.Mark.Version || change.Ended >= now.Mark.Version {
			continue
		}
		stretches = append(stretches, Stretch{from, change.Ended})
		if from, err = decodeCheckpoint(change.Checkpoint); err != nil {
			return nil, err
		}
	}
	return append(stretches, Stretch{from, now.Mark.Version}), nil
}
