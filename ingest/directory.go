package ingest

import (
	"context"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
	"wfarchive/schema"
)

func directoryJob(run func(context.Context) error) stage.Job {
	return stage.Job{Name: "read_directory", Every: time.Second, Stage: fault.Ingest, Harm: "new names and memberships are not archived", Run: run}
}

// planOptional returns the Log for the source, and the jobs that read the optional tables beside it.
func (in *Ingest) planOptional(ctx context.Context, changes *changeLog) (Log, []stage.Job) {
	log := &optionalLog{changeLog: changes, missed: make(chan struct{}, 1)}
	if in.Directory != nil {
		return changes, []stage.Job{directoryJob(func(ctx context.Context) error { return in.followDirectory(ctx, log) })}
	}
	source, hasTables := in.Source.(OptionalSource)
	if !hasTables {
		return changes, nil
	}
	// So that their changes in a backlog are not passed over. The job reports a failure.
	brief, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	_ = log.survey(brief, source)
	return log, []stage.Job{directoryJob(optionalCopier{in, source, log}.run)}
}

// followDirectory reads the log of a directory that is apart from the source, with versions of its own.
func (in *Ingest) followDirectory(ctx context.Context, log *optionalLog) error {
	source, err := in.Directory(ctx)
	if err != nil {
		return err
	}
	from, err := log.resumeDirectory(ctx, source)
	if err != nil {
		return err
	}
	if err := log.survey(ctx, source); err != nil {
		return err
	}
	readers, ctx := errgroup.WithContext(ctx)
	readers.Go(func() error { return source.Follow(ctx, from.Position, from.Version, directoryLog{log}) })
	readers.Go(func() error { return optionalCopier{in, source, log}.run(ctx) })
	return readers.Wait()
}

// resumeDirectory needs no repair after a gap: a copy gives all that can still be known.
func (l *optionalLog) resumeDirectory(ctx context.Context, source Follower) (*schema.Mark, error) {
	var mark *schema.Mark
	var sourceVersion uint64
	l.queue.Update(func(p *pending) {
		mark, sourceVersion = p.checkpoint.DirectoryMark.CloneVT(), p.checkpoint.Mark.Version
	})
	site, err := source.Locate(ctx)
	if err != nil {
		return nil, err
	}
	isNew := mark == nil
	if isNew {
		mark = &schema.Mark{Version: sourceVersion, Site: &schema.Site{Database: site.Database}}
		if mark.Position, err = source.Head(ctx); err != nil {
			return nil, err
		}
	} else if site.Database != mark.Site.GetDatabase() {
		return nil, fault.OtherSitef("directory_url is the database %q, but names have come from %q so far", site.Database, mark.Site.GetDatabase())
	}
	resumption, err := source.Resume(ctx, mark.Position)
	if err != nil {
		return nil, err
	}
	now, err := source.Now(ctx)
	if err != nil {
		return nil, err
	}
	if resumption.Gap != "" {
		zerolog.Ctx(ctx).Warn().Str("gap", resumption.Gap).Msg("copying the directory again; names that came and went in the gap are lost")
	}
	mark.Position = resumption.Position
	if resumption.Gap != "" || resumption.Moved || now.Sub(time.UnixMilli(mark.ReadThrough)) > staleCheckpoint {
		mark.Version = schema.NextEpoch(mark.Version, now)
	}
	l.queue.Update(func(p *pending) {
		p.checkpoint.DirectoryMark = mark.CloneVT()
		if isNew || resumption.Gap != "" {
			p.checkpoint.Followed = nil
		}
	})
	return mark, nil
}

// leaveDirectory readies a checkpoint for the optional tables' return from a directory to the source,
// whose versions must then begin above the directory's. It reports whether that is the case.
func (in *Ingest) leaveDirectory(checkpoint *schema.Checkpoint) bool {
	if in.Directory != nil || checkpoint.DirectoryMark == nil {
		return false
	}
	checkpoint.Mark.Version = max(checkpoint.Mark.Version, checkpoint.DirectoryMark.Version)
	checkpoint.DirectoryMark, checkpoint.Followed = nil, nil
	return true
}

// directoryLog passes over any message tables that the directory's database has.
type directoryLog struct{ *optionalLog }

func (directoryLog) PutBody(*schema.Body) error                      { return nil }
func (directoryLog) PutDelivery(*schema.Delivery) error              { return nil }
func (directoryLog) DeleteBody(*schema.Body, Deletion) error         { return nil }
func (directoryLog) DeleteDelivery(*schema.Delivery, Deletion) error { return nil }
func (directoryLog) EndTransaction()                                 {}
func (directoryLog) Emptied(string, uint64, time.Time)               {}
func (directoryLog) Filled(string, uint64)                           {}

func (l directoryLog) Unreadable(table string, _ uint64, _ time.Time, _ *fault.Halt) error {
	if table == "" {
		l.Missed("")
	}
	return nil
}

func (l directoryLog) Reached(position string, version uint64, readThrough time.Time) {
	l.queue.Update(func(p *pending) {
		mark := p.checkpoint.DirectoryMark
		mark.Position, mark.Version, mark.ReadThrough = position, version, max(mark.ReadThrough, readThrough.UnixMilli())
	})
}
