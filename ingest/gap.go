package ingest

import (
	"cmp"
	"context"

	"wfarchive/internal/stream"
	"wfarchive/schema"
)

// Obstacle says what keeps ingest from going on until a repair, if anything does.
func Obstacle(ctx context.Context, source Follower, out stream.Writer) (string, error) {
	_, obstacle, err := inspect(ctx, source, out)
	return obstacle, err
}

// AllowGap lets a halted ingest pass its obstacle, which it returns. Ingest then
// copies the affected tables again, so what the source still holds is not lost.
func AllowGap(ctx context.Context, source Follower, out stream.Writer) (string, error) {
	checkpoint, obstacle, err := inspect(ctx, source, out)
	if err != nil || obstacle == "" {
		return "", err
	}
	now, err := source.Now(ctx)
	if err != nil {
		return "", err
	}
	checkpoint.PardonedUntil = max(now.UnixMilli(), checkpoint.Mark.ReadThrough+1)
	return obstacle, out.Save(ctx, checkpoint)
}

func inspect(ctx context.Context, source Follower, out stream.Writer) (*schema.Checkpoint, string, error) {
	checkpoint, lost, err := out.Checkpoint(ctx)
	if err != nil || checkpoint == nil {
		return nil, "", err
	}
	resumption, err := source.Resume(ctx, checkpoint.Mark.Position)
	return checkpoint, cmp.Or(lost, resumption.Gap, checkpoint.Halt), err
}
