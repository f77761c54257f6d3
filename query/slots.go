package query

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// What one user may have under way. An app sends a few pages at once, and a search with each key that is typed.
const pagesPerUser, searchesPerUser = 4, 1

// slots bound the load on ClickHouse, and share it out. A user's further requests wait in a queue
// of their own, where they hold up nobody else, and searches leave half of the slots to pages.
type slots struct {
	all, searches *semaphore.Weighted

	mu     sync.Mutex
	queues map[queueKey]*queue
}

type queueKey struct {
	user   string
	search bool
}

// queue exists while it has requests.
type queue struct {
	turns    *semaphore.Weighted
	requests int
}

func newSlots(count int) *slots {
	return &slots{all: semaphore.NewWeighted(int64(count)), searches: semaphore.NewWeighted(int64(count+1) / 2), queues: map[queueKey]*queue{}}
}

// take waits for a slot, and fails if none comes in time.
func (s *slots) take(ctx context.Context, user string, search bool, wait time.Duration) (free func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	key := queueKey{user, search}
	needed := []*semaphore.Weighted{s.join(key), s.all}
	if search {
		needed = slices.Insert(needed, 1, s.searches)
	}
	taken := 0
	free = func() {
		for _, slot := range needed[:taken] {
			slot.Release(1)
		}
		s.leave(key)
	}
	for ; taken < len(needed); taken++ {
		if err := needed[taken].Acquire(ctx, 1); err != nil {
			free()
			return nil, err
		}
	}
	return free, nil
}

func (s *slots) join(key queueKey) *semaphore.Weighted {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queues[key] == nil {
		turns := int64(pagesPerUser)
		if key.search {
			turns = searchesPerUser
		}
		s.queues[key] = &queue{turns: semaphore.NewWeighted(turns)}
	}
	s.queues[key].requests++
	return s.queues[key].turns
}

func (s *slots) leave(key queueKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queues[key].requests--
	if s.queues[key].requests == 0 {
		delete(s.queues, key)
	}
}
