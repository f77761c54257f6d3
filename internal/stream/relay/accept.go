package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"wfarchive/internal/stream"
	"wfarchive/schema"
)

// A Handover is an inbox's change from one stream to another. As a Reader it
// gives what has come of the old stream, past any gaps.
type Handover struct {
	*Stream
	Old, New string
	// GivenUp lists the old stream's files that the archive will never get, once
	// the rest is consumed. Any from End on never came at all.
	GivenUp Numbers
	End     int64
	// Unopened means that the new stream's first file, which tells where the old one ends, has not come.
	Unopened bool
}

// Handover prepares the change to a stream whose files are waiting. With no id,
// there must be only one such stream.
func (s *Stream) Handover(id string) (*Handover, error) {
	state, err := s.in.state()
	if err != nil {
		return nil, err
	}
	if state.Stream == "" {
		return nil, fmt.Errorf("%s has no inbox that follows a stream: run this where the sink runs", s.dir)
	}
	strangers, err := s.in.strangers(state, s.in.waiting()...)
	id = strings.ToLower(id)
	if id == "" && len(strangers) == 1 {
		id = strangers[0]
	}
	switch {
	case err != nil:
		return nil, err
	case id == state.Stream:
		return nil, fmt.Errorf("the inbox follows stream %s already", id)
	case len(strangers) == 0:
		return nil, errors.New("no file of a new stream has come: run `wfarchive relay restart` at the outbox, and let the carrier bring its first file")
	case !slices.Contains(strangers, id):
		return nil, fmt.Errorf("name the oldest of the streams whose files are waiting: %s", strings.Join(strangers, ", "))
	}
	return &Handover{Stream: s, Old: state.Stream, New: id}, nil
}

// Consume hands over each whole file from a position on, and returns.
func (h *Handover) Consume(ctx context.Context, from []stream.Position, take func(stream.Record) error) error {
	found, err := h.in.index()
	if err != nil {
		return err
	}
	first := from[0].Offset
	files, err := found.all(first)
	if err != nil {
		return err
	}
	var stored []file
	for _, f := range files {
		p, err := f.read()
		if unusable(err) {
			// The sink may have moved it.
			if found, err = h.in.index(); err == nil {
				_, p, err = found.find(f.number)
			}
		}
		if p != nil {
			stored = append(stored, f)
			err = p.handOver(f.number, take)
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
	}
	_, opening, err := (&fileIndex{id: h.New, undated: h.in.waiting()}).find(0)
	if err != nil {
		return err
	}
	h.End = max(first, found.filed, numbersOf(files).end())
	h.Unopened = opening == nil
	if !h.Unopened {
		h.End = max(h.End, opening.filesOf(h.Old))
	}
	h.GivenUp = between(first, h.End).without(numbersOf(stored))
	return nil
}

// Accept makes the change. A running sink takes up the new stream by itself.
func (h *Handover) Accept(ctx context.Context) error {
	return h.in.update(ctx, func(state *inboxState) error {
		if state.Stream != h.Old {
			return errAccepted
		}
		*state = inboxState{Stream: h.New, Retired: append(state.Retired, h.Old)}
		return nil
	})
}

// NewMark is LastMark for the stream whose files are waiting.
func (h *Handover) NewMark() (*schema.Mark, error) {
	return (&fileIndex{id: h.New, undated: h.in.waiting()}).lastMark()
}
