package pending

import (
	"context"
	"fmt"
	"sync"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/schema"
)

const (
	// People mostly delete rows younger than this, and purges take older ones.
	youngRow = 90 * 24 * time.Hour
	// The index on row_ref finds this many rows without a whole scan.
	maxUrgent = 100
)

// Recent is what this process knows of the pending rows that it has stored.
type Recent struct {
	archive *archive.Archive

	mu       sync.Mutex
	storedAt time.Time
	// urgent holds the latest deletes of young rows.
	urgent []*schema.Delivery
}

// Watch follows an archive's writes from now on.
func Watch(a *archive.Archive) *Recent {
	r := &Recent{archive: a}
	a.WatchPending(r.note)
	return r
}

func (r *Recent) note(events []*schema.Delivery) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.storedAt = time.Now()
	young := r.storedAt.Add(-youngRow).Unix()
	for _, event := range events {
		if event.NamesOnlyRow() && event.Summary.GetOldest().GetWritten() > young {
			r.urgent = append(r.urgent[max(0, len(r.urgent)+1-maxUrgent):], event.CloneVT())
		}
	}
}

// StoredWithin reports whether this process has stored a pending row no longer ago than age.
func (r *Recent) StoredWithin(age time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.storedAt.IsZero() && time.Since(r.storedAt) <= age
}

// ResolveUrgent lets people's deletes overtake a purge that keeps Resolve busy.
// It promises nothing: Resolve comes to the same events in their turn.
func (r *Recent) ResolveUrgent(ctx context.Context) error {
	r.mu.Lock()
	urgent := r.urgent
	r.urgent = nil
	r.mu.Unlock()
	if err := resolve(ctx, r.archive, urgent); err != nil {
		return fmt.Errorf("resolve recent deletes: %w", err)
	}
	return nil
}
