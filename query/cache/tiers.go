package cache

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"wfarchive/internal/localcache"
	"wfarchive/internal/serverurl"
)

// Lifetimes bound memory, and how long withdrawn text lingers. They play no part in correctness.
const (
	maxLife      = 10 * time.Minute
	maxEmptyLife = time.Minute
	// The key, the cache's own node and the headers of a value.
	entryOverhead = 256
)

// Entry is a value that can be cached.
type Entry interface {
	// Size estimates the bytes held.
	Size() int
	// Empty reports whether the read found nothing.
	Empty() bool
}

// life is jittered, so that entries made together do not lapse together.
func life(entry Entry) time.Duration {
	longest := maxLife
	if entry.Empty() {
		longest = maxEmptyLife
	}
	return longest - rand.N(longest/4)
}

// NewLocal returns an in-process tier.
func NewLocal[K comparable, V Entry](maxBytes uint64) *localcache.Cache[K, V] {
	return localcache.New[K](localcache.Options[V]{
		Max:    maxBytes,
		Weight: func(value V) uint32 { return uint32(entryOverhead + value.Size()) },
		Life:   func(value V) time.Duration { return life(value) },
	})
}

var lookups = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "wfarchive_cache_lookups_total",
	Help: "Cache look-ups, by the kind of entry and where it was found: local, redis or miss.",
}, []string{"kind", "result"})

// Tally counts the look-ups of one kind of entry.
type Tally struct{ Local, Redis, Miss prometheus.Counter }

// NewTally returns the counters of one kind of entry.
func NewTally(kind string) Tally {
	return Tally{lookups.WithLabelValues(kind, "local"), lookups.WithLabelValues(kind, "redis"), lookups.WithLabelValues(kind, "miss")}
}

const (
	// A slower Redis is worse than none.
	readTimeout     = 100 * time.Millisecond
	writeTimeout    = time.Second
	restAfterError  = time.Second
	maxPendingBytes = 16 << 20
	clearPage       = 1000
	// Raised when the encoding of any entry changes.
	entryFormat = "1"
)

var redisErrors = promauto.NewCounter(prometheus.CounterOpts{
	Name: "wfarchive_cache_redis_errors_total",
	Help: "Redis commands that failed or were too slow. Requests are then answered from ClickHouse.",
})

// The client would write each failed dial to stderr, outside the log's format.
func init() { logging.Disable() }

// Dial prepares a Redis client, and connects to nothing.
func Dial(rawURL string) (*redis.Client, error) {
	const form = "bad Redis URL: write it as redis://:password@host:6379/0"
	parsed, params, err := serverurl.Parse(rawURL)
	if err != nil {
		return nil, fmt.Errorf("%s; %w", form, err)
	}
	if parsed.Scheme != "redis" && parsed.Scheme != "rediss" || parsed.Host == "" {
		return nil, errors.New(form)
	}
	secure, err := serverurl.TLSConfig(params)
	if err != nil {
		return nil, fmt.Errorf("bad Redis URL: %w", err)
	}
	parsed.RawQuery = params.Encode()
	options, err := redis.ParseURL(parsed.String())
	if err != nil {
		return nil, fmt.Errorf("bad Redis URL: %w", err)
	}
	if secure != nil {
		options.TLSConfig = secure
	}
	options.ContextTimeoutEnabled, options.MaxRetries, options.DialerRetries = true, -1, 1
	return redis.NewClient(options), nil
}

// Shared is the tier that all query nodes share. Its failures only cause
// misses. A nil Shared holds nothing.
type Shared struct {
	client  *redis.Client
	log     *zerolog.Logger
	pending *semaphore.Weighted
	// failed is when a command last failed, or nil while Redis works.
	failed atomic.Pointer[time.Time]
}

// NewShared uses Redis until ctx ends.
func NewShared(ctx context.Context, rawURL string) (*Shared, error) {
	client, err := Dial(rawURL)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = client.Close() })
	return &Shared{client: client, log: zerolog.Ctx(ctx), pending: semaphore.NewWeighted(maxPendingBytes)}, nil
}

func (s *Shared) usable() bool {
	if s == nil {
		return false
	}
	failed := s.failed.Load()
	return failed == nil || time.Since(*failed) > restAfterError
}

func (s *Shared) note(err error) {
	if err == nil {
		if s.failed.Swap(nil) != nil {
			s.log.Info().Msg("Redis answers again")
		}
		return
	}
	redisErrors.Inc()
	if s.failed.Swap(new(time.Now())) == nil {
		s.log.Warn().Err(err).Msg("answering without Redis")
	}
}

func (v *View) key(name string) string {
	return "wfarchive:" + v.archiveID + ":" + entryFormat + ":" + name
}

// Get visits each of the keys that is stored.
func Get[K fmt.Stringer](ctx context.Context, s *Shared, view *View, keys []K, visit func(key K, value []byte)) {
	if !s.usable() || len(keys) == 0 {
		return
	}
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = view.key(key.String())
	}
	// A request that has ended says nothing about Redis.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
	defer cancel()
	values, err := s.client.MGet(ctx, names...).Result()
	s.note(err)
	for i, value := range values {
		if text, found := value.(string); found {
			visit(keys[i], []byte(text))
		}
	}
}

// Clear deletes every entry of the view's archive.
func (s *Shared) Clear(ctx context.Context, view *View) (err error) {
	if s == nil {
		return nil
	}
	defer func() { s.note(err) }()
	for cursor := uint64(0); ; {
		var keys []string
		if keys, cursor, err = s.client.Scan(ctx, cursor, view.key("*"), clearPage).Result(); err == nil && len(keys) > 0 {
			err = s.client.Unlink(ctx, keys...).Err()
		}
		if err != nil || cursor == 0 {
			return err
		}
	}
}

// Shareable is an entry that can be kept in Redis.
type Shareable interface {
	Entry
	Encode() ([]byte, error)
}

// Put stores entries in the background, or drops them if too many are waiting.
func Put[K interface {
	comparable
	fmt.Stringer
}, V Shareable](s *Shared, view *View, entries map[K]V) {
	var size int64
	for _, entry := range entries {
		size += int64(entryOverhead + entry.Size())
	}
	if !s.usable() || !s.pending.TryAcquire(size) {
		return
	}
	go func() {
		defer s.pending.Release(size)
		ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
		defer cancel()
		_, err := s.client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			for key, entry := range entries {
				value, err := entry.Encode()
				if err != nil {
					return err
				}
				pipe.Set(ctx, view.key(key.String()), value, life(entry))
			}
			return nil
		})
		s.note(err)
	}()
}
