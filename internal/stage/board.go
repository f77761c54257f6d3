package stage

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"wfarchive/internal/fault"
)

const (
	renewInterval = time.Minute
	// PostLife is how long a posted trouble counts unless it is renewed, so that
	// one ends with a job that is no longer run anywhere.
	PostLife       = 5 * renewInterval
	postTimeout    = 10 * time.Second
	firstPostRetry = time.Second
)

// Board holds the troubles of this process's jobs and stages, by name. A nil
// Board holds nothing.
type Board struct {
	changed chan struct{}

	mu      sync.Mutex
	entries map[string]entry
}

type entry struct {
	// trouble is nil if the job or stage is known to be well.
	trouble *fault.Trouble
	// postedAt is zero until other processes are told.
	postedAt time.Time
}

// NewBoard returns an empty board.
func NewBoard() *Board { return &Board{changed: make(chan struct{}, 1), entries: map[string]entry{}} }

// Set records a trouble, or with nil that there is none. It never waits.
func (b *Board) Set(name string, trouble *fault.Trouble) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if known, found := b.entries[name]; found && codeOf(known.trouble) == codeOf(trouble) {
		// New words for the same trouble wait for its renewal.
		b.entries[name] = entry{trouble, known.postedAt}
		return
	}
	b.entries[name] = entry{trouble: trouble}
	select {
	case b.changed <- struct{}{}:
	default:
	}
}

func codeOf(trouble *fault.Trouble) fault.Code {
	if trouble == nil {
		return ""
	}
	return trouble.Code
}

// Forget leaves a name to whichever process takes the work over. What was
// posted stands until that one succeeds.
func (b *Board) Forget(name string) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.entries, name)
}

// Merge returns the troubles that processes have posted, in order of name, with
// this process's own word wherever it has one.
func (b *Board) Merge(posted map[string]fault.Trouble) (troubles []fault.Trouble) {
	merged := map[string]fault.Trouble{}
	maps.Copy(merged, posted)
	for name, own := range b.snapshot() {
		if own.trouble == nil {
			delete(merged, name)
		} else {
			merged[name] = *own.trouble
		}
	}
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		troubles = append(troubles, merged[name])
	}
	return troubles
}

func (b *Board) snapshot() map[string]entry {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.entries)
}

// Publish posts each change, and renews each trouble, until ctx ends. While all
// is well it does nothing.
func (b *Board) Publish(ctx context.Context, post func(ctx context.Context, name string, trouble *fault.Trouble) error) {
	retry := firstPostRetry
	for {
		wait := renewInterval
		if err := b.postDue(ctx, post); err != nil {
			// The store's outage is reported by those who read it.
			wait = retry
			retry = min(2*retry, renewInterval)
		} else {
			retry = firstPostRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-b.changed:
		case <-time.After(wait):
		}
	}
}

func (b *Board) postDue(ctx context.Context, post func(context.Context, string, *fault.Trouble) error) error {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	for name, e := range b.snapshot() {
		due := e.postedAt.IsZero() || e.trouble != nil && time.Since(e.postedAt) >= renewInterval
		if !due {
			continue
		}
		if err := post(ctx, name, e.trouble); err != nil {
			return err
		}
		b.markPosted(name, e.trouble)
	}
	return nil
}

func (b *Board) markPosted(name string, posted *fault.Trouble) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e, found := b.entries[name]; found && codeOf(e.trouble) == codeOf(posted) {
		b.entries[name] = entry{e.trouble, time.Now()}
	}
}
