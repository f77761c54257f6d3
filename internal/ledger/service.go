// Package ledger makes and lists the operators' decisions, and keeps their copies outside
// ClickHouse: in the stream, and in the embedded engine's data folder.
package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/removal"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

const (
	streamTimeout = time.Minute
	// holdTimeout is how long a hold, which is already in force, waits for the stream.
	holdTimeout = 10 * time.Second
)

// errNotCopied is what Decide returns for a hold that is in the archive but not yet in the stream.
var errNotCopied = errors.New("the stream does not answer")

// Service takes requests, from any number of goroutines. Its caller has written each to the audit log.
type Service struct {
	Archive *archive.Archive
	// Stream is nil if none is set.
	Stream *Stream
	// Actor is who decides.
	Actor string
}

// Stream lets requests use the stream in turn.
type Stream struct {
	// Open is called for each use, so that a hold can be placed while the stream is down.
	Open func(context.Context) (stream.Reader, error)
	turn sync.Mutex
}

// use does nothing on a nil Stream.
func (s *Stream) use(ctx context.Context, timeout time.Duration, work func(context.Context, stream.Reader) error) error {
	if s == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	s.turn.Lock()
	defer s.turn.Unlock()
	opened, err := s.Open(ctx)
	if err != nil {
		return err
	}
	return work(ctx, opened)
}

// Action is one kind of request.
type Action func(Service, context.Context, Request) (*Outcome, error)

// Outcome says what a request did, or would do if it were confirmed.
type Outcome struct {
	// Decision has no id until it is Decided.
	Decision Entry `json:"decision"`
	Decided  bool  `json:"decided"`
	// Removes is what the decision removes at once, and Held what holds keep from an erasure.
	Removes removal.Tally `json:"removes"`
	Held    removal.Tally `json:"held"`
	// SourceKeeps, after an accepted purge, is the setting under which the next one needs no answer.
	SourceKeeps string `json:"sourceKeeps,omitempty"`
	// Notes are what the operator should know besides.
	Notes []string `json:"notes,omitempty"`
}

// Decide gives a decision its id and adds it to the ledger, in the stream first: a sink copies
// it from there if ClickHouse fails now or is rebuilt later. A hold cannot wait for the
// stream, so it goes to ClickHouse first. The decisions of a copy stay in it.
func (s Service) Decide(ctx context.Context, decision *schema.Decision) error {
	decision.Id = time.Now().UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:6])
	decision.Actor = s.Actor
	toStream := func(ctx context.Context, to stream.Reader) error { return publish(ctx, s.Archive, to, decision) }
	if decision.Kind != schema.Decision_HOLD {
		if err := s.Stream.use(ctx, streamTimeout, toStream); err != nil {
			return err
		}
		return s.Archive.Record(ctx, decision)
	}
	if err := s.Archive.Record(ctx, decision); err != nil {
		return err
	}
	if err := s.Stream.use(ctx, holdTimeout, toStream); err != nil {
		return fmt.Errorf("%w (%w)", errNotCopied, err)
	}
	return nil
}

// Sync comes before any request that can remove, as a rebuilt database may still lack a hold.
func (s Service) Sync(ctx context.Context) error {
	return s.Stream.use(ctx, streamTimeout, func(ctx context.Context, with stream.Reader) error { return Sync(ctx, s.Archive, with) })
}
