package relay

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"wfarchive/internal/stream"
)

var errAccepted = errors.New("the inbox has taken up another stream")

// An inboxReader is the stream.Lead of an inbox. It moves files as it reads, while it follows one stream.
type inboxReader struct {
	*Stream
	id     string
	resign context.CancelCauseFunc

	mu sync.Mutex
	// checked is the files in delayed and locked; completed finds the others.
	checked   map[int64]file
	completed *fileIndex
	// suspects is the files that failed their checksum, by path.
	suspects map[string]suspect
	// last is the file handed over last, and next the one wanted now.
	last name
	next int64
	// A file below lateBelow has been awaited since lateSince.
	lateBelow int64
	lateSince time.Time
	// stalled is when reading last failed, unless it has gone on since.
	stalled time.Time
	pruned  time.Time
}

func (s *Stream) newInboxReader(id string, resign context.CancelCauseFunc) (*inboxReader, error) {
	r := &inboxReader{
		Stream: s, id: id, resign: resign, checked: map[int64]file{}, suspects: map[string]suspect{},
		completed: &fileIndex{id: id, dated: s.in.at(completedDir)},
	}
	state, err := r.state()
	if err != nil {
		return nil, err
	}
	files, err := list(s.in.at(delayedDir), s.in.at(lockedDir))
	if err != nil {
		return nil, err
	}
	for _, f := range files {
		if f.stream == id {
			r.checked[f.number] = f
		} else if slices.Contains(state.Retired, f.stream) {
			err = errors.Join(err, r.complete(f))
		}
	}
	return r, err
}

func (r *inboxReader) state() (inboxState, error) {
	state, err := r.in.state()
	if err != nil {
		return state, err
	}
	r.completed.filed = state.Filed
	return state, r.follows(state)
}

// follows ends the term once another stream is accepted, so that no position
// in one stream is ever taken for a position in the other.
func (r *inboxReader) follows(state inboxState) error {
	if state.Stream != r.id {
		r.resign(errAccepted)
		return errAccepted
	}
	return nil
}

// Bounds also repeats what has stalled the sink.
func (r *inboxReader) Bounds(ctx context.Context) (stream.Bounds, error) {
	if err := r.check(ctx); err != nil {
		return stream.Bounds{}, err
	}
	return r.Stream.Bounds(ctx)
}

// Consume moves each file to locked before it hands it over.
func (r *inboxReader) Consume(ctx context.Context, from []stream.Position, take func(stream.Record) error) error {
	if err := r.savePosition(ctx, from[0].Offset); err != nil {
		return err
	}
	return consume(ctx, from[0].Offset, r.fetch, take)
}

// fetch claims a file. With no payload and no error, it is still to come.
func (r *inboxReader) fetch(ctx context.Context, number int64) (*payload, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next, r.stalled = number, time.Time{}
	p, err := r.seek(ctx)
	if err != nil {
		r.stalled = time.Now()
	}
	return p, unreadable(err)
}

// check repeats the error that stalled the sink, for as long as its cause
// lasts. The sink then stays halted instead of starting over in vain. Now and
// then it is let through, because its archive may have been replaced.
func (r *inboxReader) check(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, err := r.state(); err != nil || time.Since(r.stalled) > time.Minute {
		return err
	}
	_, err := r.seek(ctx)
	if err == nil {
		r.stalled = time.Time{}
	}
	return unreadable(err)
}

func (r *inboxReader) seek(ctx context.Context) (*payload, error) {
	state, err := r.state()
	if err != nil {
		return nil, err
	}
	f, p, err := r.find(ctx, r.next)
	if p == nil && err == nil {
		if err = r.sort(ctx, state); err == nil {
			f, p, err = r.find(ctx, r.next)
		}
	}
	if err != nil {
		return nil, err
	}
	if p == nil {
		return nil, r.overdue(state)
	}
	if r.last.number != f.number-1 || r.last.stream == "" {
		r.last = name{}
		if f.number > state.Start {
			before, _, err := r.find(ctx, f.number-1)
			if err != nil {
				return nil, err
			}
			r.last = before.name
		}
	}
	if r.last.stream != "" && r.last.checksum != p.previous {
		return nil, forkHalt(r.last)
	}
	if _, found := r.checked[f.number]; found {
		if r.checked[f.number], err = f.moveTo(r.in.at(lockedDir)); err != nil {
			return nil, err
		}
	}
	r.last = f.name
	if f.number+1 >= r.lateBelow {
		r.lateSince = time.Time{}
	}
	return p, nil
}

// find returns a whole copy from among those checked before, or a nil payload.
// A carrier that had the file open may have damaged it since.
func (r *inboxReader) find(ctx context.Context, number int64) (file, *payload, error) {
	if f, found := r.checked[number]; found {
		p, err := f.read()
		if !unusable(err) {
			return f, p, err
		}
		delete(r.checked, number)
		return file{}, nil, r.fail(ctx, f)
	}
	f, p, err := r.completed.find(number)
	if damaged, seen := r.completed.seen[number]; seen && p == nil && err == nil {
		err = r.fail(ctx, damaged)
	}
	return f, p, err
}

// overdue says why the next file cannot be waited for any longer, if it cannot.
func (r *inboxReader) overdue(state inboxState) error {
	all := &fileIndex{id: r.id, filed: state.Filed, undated: r.in.waiting(), dated: r.completed.dated}
	missing, damaged, err := r.in.lacking(all, r.next)
	if err != nil {
		return err
	}
	if r.lateSince.IsZero() && missing.has(r.next) {
		r.lateBelow, r.lateSince = missing.end(), time.Now()
	}
	late := damaged.has(r.next) || missing.has(r.next) && time.Since(r.lateSince) > r.timeout
	strangers, err := r.in.strangers(state, r.in.at(delayedDir))
	switch {
	case len(strangers) > 0:
		return r.in.strangerHalt(r.id, strangers)
	case late:
		return missingHalt(r.id, missing, damaged)
	}
	return err
}

// savePosition records the sink's position.
func (r *inboxReader) savePosition(ctx context.Context, next int64) error {
	return r.in.update(ctx, func(state *inboxState) error {
		state.Next, state.Filed = next, max(state.Filed, next)
		return r.follows(*state)
	})
}

// Commit moves files only once the state says where to look for them.
func (r *inboxReader) Commit(ctx context.Context, positions []stream.Position) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := positions[0].Offset
	if err := r.savePosition(ctx, next); err != nil {
		return err
	}
	for number, f := range r.checked {
		if number >= next {
			continue
		}
		if err := r.complete(f); err != nil {
			return err
		}
		delete(r.checked, number)
	}
	// A sink that is reading completed files again must not lose them midway.
	if state, err := r.state(); err != nil || next < state.Filed || time.Since(r.pruned) < pruneInterval {
		return err
	}
	r.pruned, r.completed.seen = time.Now(), nil
	if err := r.in.prune(ctx, r.pruned.Add(-r.retention)); err != nil {
		zerolog.Ctx(ctx).Warn().Err(err).Msg("completed relay files not pruned")
	}
	return nil
}
