package ingest

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"wfarchive/internal/fault"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

const (
	// staleCheckpoint is long enough for another stream or epoch to have been used meanwhile.
	staleCheckpoint = time.Minute
	archiveTimeout  = 3 * time.Second
)

// resume returns a saved checkpoint from which the source can be followed.
func (in *Ingest) resume(ctx context.Context) (*schema.Checkpoint, error) {
	if err := in.Stream.Prepare(ctx); err != nil {
		return nil, err
	}
	checkpoint, lost, err := in.Stream.Checkpoint(ctx)
	if err != nil {
		return nil, err
	}
	site, err := Recognise(ctx, in.Source, checkpoint.GetMark())
	if err != nil {
		return nil, err
	}
	// Any other checkpoint may be a deposed leader's late one, from an epoch that has ended.
	ours := in.resumedAt != 0 && checkpoint.GetMark().GetVersion() >= in.resumedAt
	archived, fedBy := new(schema.Mark), ""
	if in.Archived != nil && checkpoint == nil {
		if archived, fedBy, err = in.Archived(ctx); err != nil {
			return nil, err
		}
	} else if in.Archived != nil && (!ours || lost != "") {
		// With a checkpoint, ingest does not depend on ClickHouse being up.
		brief, cancel := context.WithTimeout(ctx, archiveTimeout)
		defer cancel()
		if mark, stream, err := in.Archived(brief); err == nil {
			archived, fedBy = mark, stream
		}
	}
	// A checkpoint is void once another stream has taken the archive past it.
	if checkpoint == nil || fedBy != checkpoint.StreamId && archived.Version > checkpoint.Mark.Version {
		if checkpoint, err = in.begin(ctx, archived); err != nil {
			return nil, err
		}
		lost, site = "", checkpoint.Mark.Site
	}
	gapAllowed := checkpoint.PardonedUntil > checkpoint.Mark.ReadThrough
	if lost != "" && gapAllowed && archived.Position != "" {
		// The source's log may still hold what the stream lost.
		checkpoint.Mark.Position = archived.Position
	}
	resumption, err := in.Source.Resume(ctx, checkpoint.Mark.Position)
	if err != nil {
		return nil, err
	}
	gap := cmp.Or(lost, resumption.Gap)
	if gap != "" && !gapAllowed {
		code := fault.SourceGap
		if lost != "" {
			code = fault.StreamGap
		}
		return nil, &fault.Halt{Code: code, Cause: gap, Remedy: fault.RepairCommand}
	}
	if err := in.noteSite(ctx, checkpoint, site); err != nil {
		return nil, err
	}
	now, err := in.Source.Now(ctx)
	if err != nil {
		return nil, err
	}
	checkpoint.Mark.Position = resumption.Position
	stale := !ours && now.Sub(time.UnixMilli(checkpoint.Mark.ReadThrough)) > staleCheckpoint
	if left := in.leaveDirectory(checkpoint); gap == "" && !resumption.Moved && !stale && !left {
		return checkpoint, nil
	}
	if gap != "" {
		zerolog.Ctx(ctx).Warn().Str("gap", gap).Msg("going on after a repair, and copying the source again")
	}
	return checkpoint, in.startEpoch(ctx, checkpoint, now, gap != "", gap != "")
}

// noteSite saves where the site was found. A checkpoint of an earlier release names none.
func (in *Ingest) noteSite(ctx context.Context, checkpoint *schema.Checkpoint, site *schema.Site) (err error) {
	if site == nil {
		site, err = in.newSite(ctx, checkpoint.Mark.ReadThrough)
	}
	if err != nil || site.SamePlace(checkpoint.Mark.Site) {
		return err
	}
	checkpoint.Mark.Site = site
	return in.Stream.Save(ctx, checkpoint)
}

// begin saves a stream's first checkpoint: where the archive stands, which
// keeps the deletes made during a change of stream, or else the log's end.
func (in *Ingest) begin(ctx context.Context, archived *schema.Mark) (*schema.Checkpoint, error) {
	now, err := in.Source.Now(ctx)
	if err != nil {
		return nil, err
	}
	head, err := in.Source.Head(ctx)
	if err != nil {
		return nil, err
	}
	// A wrong setting or grant halts here, before any position is chosen.
	if _, err := in.Source.Resume(ctx, head); err != nil {
		return nil, err
	}
	checkpoint := &schema.Checkpoint{Mark: archived.CloneVT()}
	if checkpoint.Mark.Site, err = in.newSite(ctx, archived.ReadThrough); err != nil {
		return nil, err
	}
	if archived.Position != "" {
		// So a halt here means that the position is another kind of source's.
		if _, err := in.Source.Resume(ctx, archived.Position); fault.IsHalt(err) {
			checkpoint.Mark.Position = ""
		} else if err != nil {
			return nil, err
		}
	}
	if err := in.Stream.NoteOffsets(ctx, checkpoint); err != nil {
		return nil, err
	}
	copyAll := !in.Backfill.Off || archived.CopyLeft > 0
	if checkpoint.Mark.Position == "" {
		// A stream that was in use has lost its checkpoint, which never means "start now".
		copyAll = copyAll || slices.ContainsFunc(checkpoint.Offsets, func(end int64) bool { return end > 0 })
		checkpoint.Mark.Position, checkpoint.Mark.ReadThrough = head, now.UnixMilli()
	}
	zerolog.Ctx(ctx).Info().Str("position", checkpoint.Mark.Position).Msg("starting the stream")
	return checkpoint, in.startEpoch(ctx, checkpoint, now, copyAll, archived.Position != checkpoint.Mark.Position)
}

// startEpoch saves versions above all earlier ones before any event takes one.
func (in *Ingest) startEpoch(ctx context.Context, checkpoint *schema.Checkpoint, now time.Time, copyAll, unread bool) error {
	ended := checkpoint.Mark.Version
	epoch := schema.NextEpoch(ended, now)
	checkpoint.Mark.Version = epoch + schema.CopyVersions
	if copyAll {
		addCopy(checkpoint, "", epoch)
	}
	if err := in.Stream.NoteOffsets(ctx, checkpoint); err != nil {
		return err
	}
	if unread {
		// Any row that is not copied again may have been deleted in the gap.
		barrier := schema.UncountedDelete("", epoch, time.UnixMilli(checkpoint.Mark.ReadThrough))
		if err := in.Stream.Publish(ctx, &schema.Batch{Summaries: []*schema.DeleteSummary{barrier}}); err != nil {
			return err
		}
	}
	if noter, can := in.Stream.(epochNoter); can && ended != 0 {
		if err := noter.NoteEpoch(ctx, ended, checkpoint); err != nil {
			return err
		}
	}
	return in.Stream.Save(ctx, checkpoint)
}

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
