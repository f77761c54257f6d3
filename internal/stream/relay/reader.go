package relay

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sort"
	"time"

	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

// LeadSink makes the inbox, and runs work while this is its one active sink.
// An inbox feeds one archive at a time, whichever that is.
func (s *Stream) LeadSink(ctx context.Context, _ string, waiting func(), work func(context.Context, stream.Lead) error) error {
	if err := s.in.create(readyDir, lockedDir, delayedDir, failedDir, completedDir); err != nil {
		return err
	}
	return s.in.lead(ctx, waiting, func(ctx context.Context) error {
		id, err := s.awaitStream(ctx)
		if err != nil {
			return err
		}
		term, resign := context.WithCancelCause(ctx)
		defer resign(nil)
		c, err := s.newInboxReader(id, resign)
		if err == nil {
			err = work(term, c)
		}
		if errors.Is(context.Cause(term), errAccepted) {
			return nil
		}
		return err
	})
}

// awaitStream returns the id of the inbox's stream, which a new inbox takes
// from the first whole file.
func (s *Stream) awaitStream(ctx context.Context) (id string, err error) {
	for began := time.Now(); ctx.Err() == nil; stage.Sleep(ctx, pollInterval) {
		if err := s.carry(); err != nil {
			return "", err
		}
		found, err := s.in.index()
		if err != nil {
			return "", err
		}
		if found.id != "" {
			err := s.in.update(ctx, func(state *inboxState) error {
				if state.Stream == "" {
					*state = inboxState{Stream: found.id, Start: found.start, Next: found.filed, Filed: found.filed}
				}
				id = state.Stream
				return nil
			})
			return id, err
		}
		if time.Since(began) > s.timeout {
			return "", s.nothingCame()
		}
	}
	return "", ctx.Err()
}

func (s *Stream) nothingCame() error {
	damaged, err := list(s.in.at(readyDir))
	if len(damaged) > 0 {
		return fault.RelayFileMissing.Haltf("check that the carrier copies in binary mode, then "+missingHalt("", numbersOf(damaged), nil).Remedy,
			"no file in %s is whole", s.in.at(readyDir))
	}
	return errors.Join(err, fmt.Errorf("no file has come yet: have a carrier move files from the outbox's ready folder to %s", s.in.at(readyDir)))
}

// index is the inbox's, or beside an outbox alone, that of its kept copies.
func (s *Stream) index() (*fileIndex, error) {
	if s.in.present() {
		return s.in.index()
	}
	return s.out.index()
}

// Bounds has one partition, whose offsets are the files' numbers. The name
// holds the id, so the sink reads a stream that was accepted from its start.
func (s *Stream) Bounds(context.Context) (stream.Bounds, error) {
	found, err := s.index()
	if err != nil {
		return stream.Bounds{}, err
	}
	end, err := found.end()
	return stream.Bounds{Name: "relay-" + found.id, ID: found.id, Start: []int64{found.start}, End: []int64{end}}, err
}

// OffsetsAt returns the first file closed at or after a time. A file that is
// not here counts as such, so that it is not passed over.
func (s *Stream) OffsetsAt(_ context.Context, t time.Time) ([]int64, error) {
	found, err := s.index()
	if err != nil {
		return nil, err
	}
	end, err := found.end()
	earlier := sort.Search(int(end-found.start), func(i int) bool {
		_, p, findErr := found.find(found.start + int64(i))
		err = errors.Join(err, findErr)
		return p == nil || !p.written.Before(t)
	})
	return []int64{found.start + int64(earlier)}, err
}

// Consume hands over each file as one record. It fails, with the numbers to
// send again, at a file that does not come.
func (s *Stream) Consume(ctx context.Context, from []stream.Position, take func(stream.Record) error) error {
	return consume(ctx, from[0].Offset, (&browser{Stream: s}).fetch, take)
}

func consume(ctx context.Context, number int64, fetch func(context.Context, int64) (*payload, error), take func(stream.Record) error) error {
	for ctx.Err() == nil {
		p, err := fetch(ctx, number)
		switch {
		case err != nil:
			return err
		case p == nil:
			stage.Sleep(ctx, pollInterval)
			continue
		}
		if err := p.handOver(number, take); err != nil {
			return err
		}
		number++
	}
	return ctx.Err()
}

func (p *payload) handOver(number int64, take func(stream.Record) error) error {
	value, err := p.batch()
	if err != nil {
		return fault.RelayConflict.Haltf(restartRemedy, "file %d passes its checksum but cannot be unpacked (%v)", number, err)
	}
	return take(stream.Record{Offset: number, LeaderEpoch: stream.NoEpoch, Value: value})
}

// A browser reads files wherever they lie, beside a sink or without one.
type browser struct {
	*Stream
	known *fileIndex
	// The wanted file has been late since lateSince, with lateBytes of it here.
	lateSince time.Time
	lateBytes int64
}

func (b *browser) fetch(_ context.Context, number int64) (*payload, error) {
	now, err := b.index()
	if err != nil {
		return nil, err
	}
	if b.known != nil && b.known.id != "" {
		if now.id != b.known.id {
			return nil, errAccepted
		}
		now.seen = b.known.seen
	}
	b.known = now
	_, p, err := now.find(number)
	if p != nil || err != nil {
		b.lateSince = time.Time{}
		return p, err
	}
	if end, err := now.end(); err != nil || number >= end {
		return nil, err
	}
	var size int64
	if info, err := os.Stat(now.seen[number].path()); err == nil {
		size = info.Size()
	}
	if b.lateSince.IsZero() || size != b.lateBytes {
		b.lateSince, b.lateBytes = time.Now(), size
	}
	if time.Since(b.lateSince) < b.timeout {
		return nil, nil
	}
	missing, damaged, err := b.in.lacking(now, number)
	if err != nil {
		return nil, err
	}
	return nil, missingHalt(now.id, union(append(missing, Span{number, number})), damaged)
}

// markSearch bounds the files that are opened to find a watermark. Only a repair's lack one.
const markSearch = 100

// LastMark returns the watermark of the newest whole file that has one, or nil.
func (s *Stream) LastMark(context.Context) (*schema.Mark, error) {
	found, err := s.index()
	if err != nil {
		return nil, err
	}
	return found.lastMark()
}

func (s *fileIndex) lastMark() (*schema.Mark, error) {
	end, err := s.end()
	if err != nil {
		return nil, err
	}
	for number := end - 1; number >= max(s.start, end-markSearch); number-- {
		_, p, err := s.find(number)
		if err != nil {
			return nil, err
		}
		if p == nil {
			continue
		}
		// A file that cannot be read is reported in its turn.
		value, _ := p.batch()
		if batch, _ := schema.DecodeBatch(value); batch.GetMark() != nil {
			return batch.Mark, nil
		}
	}
	return nil, nil
}
