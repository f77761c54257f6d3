package relay

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/rs/zerolog"
)

// A suspect may still be on its way, for as long as it changes.
type suspect struct {
	size            int64
	modified, since time.Time
}

// sort takes every whole file out of ready.
func (r *inboxReader) sort(ctx context.Context, state inboxState) error {
	if err := r.carry(); err != nil {
		return err
	}
	// A carrier that stalled may finish a file after it was moved to failed.
	files, err := list(r.in.at(readyDir), r.in.at(failedDir))
	if err != nil {
		return err
	}
	before := r.suspects
	r.suspects = map[string]suspect{}
	for _, f := range files {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err := ignore(r.examine(ctx, f, before[f.path()], state), fs.ErrNotExist); err != nil {
			return err
		}
	}
	return nil
}

func (r *inboxReader) examine(ctx context.Context, f file, known suspect, state inboxState) error {
	info, err := os.Stat(f.path())
	if err != nil {
		return err
	}
	if known.size != info.Size() || !known.modified.Equal(info.ModTime()) {
		if _, err := f.read(); err == nil {
			return r.takeIn(ctx, f, state)
		} else if !errors.Is(err, errDamaged) {
			return err
		}
		known = suspect{info.Size(), info.ModTime(), time.Now()}
	}
	if f.dir == r.in.at(failedDir) || time.Since(known.since) < r.timeout {
		r.suspects[f.path()] = known
		return nil
	}
	// Times are coarse, so a change may have gone unseen.
	if _, err := f.read(); err == nil {
		return r.takeIn(ctx, f, state)
	}
	return r.fail(ctx, f)
}

// takeIn moves a whole file to where it belongs.
func (r *inboxReader) takeIn(ctx context.Context, f file, state inboxState) error {
	if failed := r.in.at(failedDir, f.String()); failed != f.path() {
		if err := ignore(os.Remove(failed), fs.ErrNotExist); err != nil {
			return err
		}
	}
	switch {
	case slices.Contains(state.Retired, f.stream):
		return r.complete(f)
	case f.stream != r.id:
		_, err := f.moveTo(r.in.at(delayedDir))
		return err
	case f.number < min(state.Start, r.next):
		return os.Remove(f.path())
	}
	twin, p, err := r.find(ctx, f.number)
	switch {
	case err != nil:
		return err
	case p != nil && twin.name != f.name:
		return forkHalt(f.name)
	case p != nil:
		return os.Remove(f.path())
	}
	into := delayedDir
	if f.number == r.next {
		into = lockedDir
	}
	if f, err = f.moveTo(r.in.at(into)); err == nil {
		r.checked[f.number] = f
	}
	return err
}

func (r *inboxReader) fail(ctx context.Context, f file) error {
	_, err := f.moveTo(r.in.at(failedDir))
	if err == nil {
		zerolog.Ctx(ctx).Warn().Int64("number", f.number).Str("file", f.String()).Msg("a damaged relay file was moved to failed")
	}
	return ignore(err, fs.ErrNotExist)
}

func (r *inboxReader) complete(f file) error {
	dir, err := today(r.completed.dated)
	if err == nil {
		_, err = f.moveTo(dir)
	}
	return ignore(err, fs.ErrNotExist)
}

// carry is the carrier of a process that runs both ingest and the sink.
func (s *Stream) carry() error {
	// A carrier may remove a folder that it finds empty.
	if err := s.in.create(readyDir); err != nil || !s.ingests.Load() {
		return err
	}
	files, err := list(s.out.at(readyDir))
	for _, f := range files {
		if _, err := f.moveTo(s.in.at(readyDir)); ignore(err, fs.ErrNotExist) != nil {
			return err
		}
	}
	return err
}
