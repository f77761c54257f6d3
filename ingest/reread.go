package ingest

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"wfarchive/internal/stage"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

// epochNoter is a stream that keeps no events, and so remembers what Reread needs.
type epochNoter interface {
	// NoteEpoch is told the last version of an epoch, and the first checkpoint of the next, before that is saved.
	NoteEpoch(ctx context.Context, ended uint64, first *schema.Checkpoint) error
}

// Reread gives the events that an ingest made of the log from a checkpoint up to a version of the same
// epoch, with the versions that they had. It saves nothing, so the running ingest goes on undisturbed.
// It is not exact if the log is gone, or if that ingest also copied tables meanwhile.
func Reread(ctx context.Context, source Reader, keptFrom func(time.Time) time.Time, from *schema.Checkpoint, until uint64,
	take func(*schema.Batch) error,
) (exact bool, err error) {
	out := &rereader{take: take, copied: len(from.Copies) > 0}
	if from.Mark.Version >= until {
		return !out.copied, nil
	}
	resumption, err := source.Resume(ctx, from.Mark.Position)
	if err != nil || resumption.Gap != "" || resumption.Moved {
		return false, err
	}
	// The publisher would log that ingest is active.
	ctx = zerolog.Nop().WithContext(ctx)
	reading, stop := context.WithCancel(ctx)
	defer stop()
	log := &boundedLog{optionalLog: &optionalLog{changeLog: newChangeLog(from, keptFrom)}, apart: from.DirectoryMark != nil, until: until, stop: stop}
	followed := make(chan error, 1)
	go func() {
		defer stop()
		followed <- source.Follow(reading, resumption.Position, from.Mark.Version, log)
	}()
	p := publisher{Ingest: &Ingest{Source: source, Stream: out, Stage: stage.New("ingest")}, log: log.changeLog, saved: from}
	err = p.run(reading, ctx)
	stop()
	log.queue.Close()
	if readErr := <-followed; err != nil || !log.ended {
		return false, errors.Join(err, readErr)
	}
	err = p.flush(ctx, true)
	return err == nil && !out.copied, err
}

// rereader is the part of a stream that a publisher uses.
type rereader struct {
	stream.Writer
	take   func(*schema.Batch) error
	copied bool
}

func (r *rereader) Publish(_ context.Context, batch *schema.Batch) error { return r.take(batch) }

func (*rereader) NoteOffsets(context.Context, *schema.Checkpoint) error { return nil }

func (r *rereader) Save(_ context.Context, checkpoint *schema.Checkpoint) error {
	r.copied = r.copied || len(checkpoint.Copies) > 0
	return nil
}

var errPastEnd = errors.New("past the end")

// boundedLog takes no row beyond a version, since a later epoch gave those other versions.
type boundedLog struct {
	*optionalLog
	// apart means that the optional tables had a log of their own.
	apart bool
	until uint64
	stop  func()
	ended bool
}

func (l *boundedLog) Follows(table string) bool { return !l.apart && l.optionalLog.Follows(table) }

func (l *boundedLog) within(version uint64, put func() error) error {
	if version <= l.until {
		return put()
	}
	l.Reached("", version, time.Time{})
	return errPastEnd
}

func (l *boundedLog) PutBody(body *schema.Body) error {
	return l.within(body.Version, func() error { return l.changeLog.PutBody(body) })
}

func (l *boundedLog) PutDelivery(row *schema.Delivery) error {
	return l.within(row.Version, func() error { return l.changeLog.PutDelivery(row) })
}

func (l *boundedLog) DeleteBody(body *schema.Body, deletion Deletion) error {
	return l.within(body.Version, func() error { return l.changeLog.DeleteBody(body, deletion) })
}

func (l *boundedLog) DeleteDelivery(row *schema.Delivery, deletion Deletion) error {
	return l.within(row.Version, func() error { return l.changeLog.DeleteDelivery(row, deletion) })
}

func (l *boundedLog) Reached(position string, version uint64, readThrough time.Time) {
	l.changeLog.Reached(position, version, readThrough)
	if version >= l.until {
		l.ended = true
		l.queue.Close()
		l.stop()
	}
}
