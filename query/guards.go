package query

import (
	"context"
	"errors"
	"math"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofiber/fiber/v2"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"wfarchive/internal/im"
	"wfarchive/internal/localcache"
	"wfarchive/internal/web"
)

const (
	burstSeconds    = 5
	maxLimitedUsers = 100_000
)

func (s *service) authenticate(c *fiber.Ctx) (user string, err error) {
	// Fiber reuses the header's bytes, and the IM client keeps the code.
	authCode := strings.Clone(c.Get("authCode"))
	switch {
	case authCode == "":
		return "", web.Fail(fiber.StatusUnauthorized, "authCode is required")
	case s.im == nil:
		return "", web.Unavailable("users cannot be identified: set WFARCHIVE_IM_ADMIN_URL and WFARCHIVE_IM_SECRET", nil)
	}
	user, err = s.im.User(im.From(c.UserContext(), callerAddress(c)), authCode)
	switch {
	case errors.Is(err, im.ErrShed):
		return "", web.Unavailable("too many invalid authCodes have come: try again", nil)
	case err != nil:
		return "", explain(c.UserContext(), err)
	case user == "":
		return "", web.Fail(fiber.StatusUnauthorized, "invalid authCode")
	}
	return user, nil
}

// callerAddress believes a proxy on a private network about whom it forwards for.
func callerAddress(c *fiber.Ctx) netip.Addr {
	peer, _ := netip.AddrFromSlice(c.Context().RemoteIP())
	peer = peer.Unmap()
	lines := c.Request().Header.PeekAll(fiber.HeaderXForwardedFor)
	if len(lines) == 0 || !peer.IsLoopback() && !peer.IsPrivate() {
		return peer
	}
	// All but the last entry are the caller's own words.
	last := string(lines[len(lines)-1])
	last = strings.TrimSpace(last[strings.LastIndexByte(last, ',')+1:])
	if forwarded, err := netip.ParseAddr(last); err == nil {
		return forwarded
	}
	// Some proxies add the caller's port.
	if forwarded, err := netip.ParseAddrPort(last); err == nil {
		return forwarded.Addr()
	}
	return peer
}

// userRates limits each user's requests to this node. A nil userRates allows all.
type userRates struct {
	perSecond float64
	limiters  *localcache.Cache[string, *rate.Limiter]
}

func newUserRates(perSecond float64) *userRates {
	if perSecond < 0 {
		return nil
	}
	return &userRates{perSecond, localcache.New[string](localcache.Options[*rate.Limiter]{Max: maxLimitedUsers})}
}

func (u *userRates) allow(user string) error {
	if u == nil {
		return nil
	}
	limiter := u.limiters.GetOrMake(user, func() *rate.Limiter {
		return rate.NewLimiter(rate.Limit(u.perSecond), int(min(math.Ceil(u.perSecond*burstSeconds), math.MaxInt32)))
	})
	if limiter.Allow() {
		return nil
	}
	refusal := web.Fail(fiber.StatusTooManyRequests, "too many requests: a user may make %g a second", u.perSecond)
	refusal.RetryAfter = int(math.Ceil(1 / u.perSecond))
	return refusal
}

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
