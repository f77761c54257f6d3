package query

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// crowd sends requests that hold their slots until done closes, and says how many have got one.
func crowd(t *testing.T, s *slots, done <-chan struct{}, search bool, users ...string) (served func() int) {
	var mu sync.Mutex
	count := 0
	for _, user := range users {
		go func() {
			release, err := s.take(t.Context(), user, search, time.Minute)
			if err != nil {
				return
			}
			mu.Lock()
			count++
			mu.Unlock()
			<-done
			release()
		}()
	}
	synctest.Wait()
	return func() int {
		synctest.Wait()
		mu.Lock()
		defer mu.Unlock()
		return count
	}
}

func TestOneUsersRequestsWaitOnlyForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, done := newSlots(defaultConcurrency), make(chan struct{})
		var hog, many []string
		for i := range 64 {
			hog, many = append(hog, "hog"), append(many, fmt.Sprint("user", i))
		}
		searches := crowd(t, s, done, true, hog...)
		require.Equal(t, 1, searches())
		pages := crowd(t, s, done, false, hog...)
		require.Equal(t, pagesPerUser, pages(), "the same user's pages do not wait for their searches")
		require.Equal(t, defaultConcurrency/2-1, crowd(t, s, done, true, many...)())
		require.Equal(t, 8, crowd(t, s, done, false, many[:8]...)(), "pages have room beside any number of searches")

		_, err := s.take(t.Context(), "hog", true, time.Second)
		require.Error(t, err)
		close(done)
		require.Equal(t, []int{64, 64}, []int{searches(), pages()})
		require.Empty(t, s.queues)
		require.True(t, s.all.TryAcquire(defaultConcurrency))
	})
}
