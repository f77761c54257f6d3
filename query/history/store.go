// Package history reads from the archive what one user may see.
package history

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/im"
	"wfarchive/internal/localcache"
	"wfarchive/query/cache"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

const (
	maxWindowBytes = 32 << 20
	maxBodyBytes   = 64 << 20
	maxReaderBytes = 4 << 20
)

// Options configures a Store.
type Options struct {
	Archive *archive.Archive
	Feed    *cache.Feed
	IM      *im.Client
	// Cached keeps what is read in this process, and in Shared if that is set.
	Cached bool
	Shared *cache.Shared
	// Chatrooms lets every user read every chatroom.
	Chatrooms bool
}

// Store is safe for concurrent use.
type Store struct {
	archive   *archive.Archive
	feed      *cache.Feed
	im        *im.Client
	chatrooms bool

	shared  *cache.Shared
	windows *localcache.Cache[timelineKey, windows]
	bodies  *localcache.Cache[bodyKey, versions]
	readers *localcache.Cache[schema.Conversation, readers]
	reads   singleflight.Group
	guesses *semaphore.Weighted

	// largeMids and largeScans remember where a plain read went over its limits, by conversation and by user.
	largeMids  *localcache.Cache[uint64, schema.MidRange]
	largeScans *localcache.Cache[string, struct{}]
	hugeReads  *semaphore.Weighted
}

// New returns a Store.
func New(options Options) *Store {
	store := &Store{
		archive: options.Archive, feed: options.Feed, im: options.IM, chatrooms: options.Chatrooms, shared: options.Shared,
		guesses:   semaphore.NewWeighted(maxGuesses),
		largeMids: newHints[uint64, schema.MidRange](), largeScans: newHints[string, struct{}](), hugeReads: semaphore.NewWeighted(maxHugeReads),
	}
	if options.Cached {
		store.windows = cache.NewLocal[timelineKey, windows](maxWindowBytes)
		store.bodies = cache.NewLocal[bodyKey, versions](maxBodyBytes)
		store.readers = cache.NewLocal[schema.Conversation, readers](maxReaderBytes)
	}
	return store
}

// Forget empties the caches.
func (s *Store) Forget(ctx context.Context, view *cache.View) error {
	s.windows.InvalidateAll()
	s.bodies.InvalidateAll()
	s.readers.InvalidateAll()
	return s.shared.Clear(ctx, view)
}

// Reading is one request of one user.
type Reading struct {
	// Basis says what the results so far depend on.
	Basis Basis
	// Queries counts the reads that the cache could not answer.
	Queries atomic.Int32

	ctx           context.Context
	store         *Store
	view          *cache.View
	cached        bool
	user          string
	began         time.Time
	firstReadable map[string]int64
	// removals are as of began.
	removals rules.Removals
	// overLimit is set once a plain read of bodies has gone over its limits.
	overLimit atomic.Bool
	readsHuge bool
}

// Read begins a request, which lasts until ctx ends.
func (s *Store) Read(ctx context.Context, user string) (*Reading, error) {
	if user == "" {
		return nil, errors.New("the empty user id owns the rows of all super groups, and may not read")
	}
	view, err := s.feed.View(ctx)
	if err != nil {
		return nil, err
	}
	cached, now := s.windows != nil && view.Vouches(), time.Now()
	return &Reading{
		Basis: Basis{stamp: view.Stamp, Traceable: cached},
		ctx:   ctx, store: s, view: view, cached: cached, user: user, began: now, firstReadable: map[string]int64{},
		removals: view.Rules.Removals(now),
	}, nil
}

// ReuseUntil ends the life of a cached reply that holds more than messages.
func (r *Reading) ReuseUntil(end time.Time) { r.Basis.endBy(end) }

// Basis is everything that could make a result wrong.
type Basis struct {
	// Traceable is false if a change could matter without showing in the basis.
	Traceable bool

	stamp int64
	spans []archive.Span
	until time.Time
}

// Holds reports whether reading again would give the same result.
func (b *Basis) Holds(view *cache.View) bool {
	return b.Traceable && (b.until.IsZero() || time.Now().Before(b.until)) && view.Unchanged(b.stamp, b.spans...)
}

func (b *Basis) cover(conv uint64, mids schema.MidRange) {
	if mids.Empty() {
		return
	}
	for i, span := range b.spans {
		if span.Conv == conv {
			b.spans[i].Mids = span.Mids.Join(mids)
			return
		}
	}
	if b.Traceable {
		b.spans = append(b.spans, archive.Span{Conv: conv, Mids: mids})
	}
}

func (b *Basis) endBy(end time.Time) {
	if b.until.IsZero() || end.Before(b.until) {
		b.until = end
	}
}

func midsIn(mids schema.MidRange) string {
	// A lower mid is for auditors alone: the apps cannot page past one.
	return clickhouse.Within("mid", max(mids.From, 1), mids.To)
}

var readSettings = clickhouse.Settings{
	// Requests are many and small: handing one to other threads costs more than it saves.
	"max_threads": 1, "use_concurrency_control": 0,
	// The primary key finds a granule or two, so planning anything cleverer is most of a query's time.
	// Queries name their own PREWHERE, which spares the other columns of the parts that hold nothing.
	"optimize_move_to_prewhere": 0, "use_skip_indexes": 0, "query_plan_optimize_lazy_materialization": 0, "use_top_k_dynamic_filtering": 0,
	"query_plan_split_filter": 0, "query_plan_remove_unused_columns": 0, "optimize_extract_common_expressions": 0,
}

// readSettingsWith gives readSettings and some more.
func readSettingsWith(further clickhouse.Settings) clickhouse.Settings {
	settings := maps.Clone(readSettings)
	maps.Copy(settings, further)
	return settings
}

// collect runs a query, and gives each row to scan.
func collect[T any](ctx context.Context, store *archive.Archive, settings clickhouse.Settings, query string, scan func(clickhouse.Rows, *T) error) ([]T, error) {
	// A read may be shared, or outlast the request that no longer needs it.
	// Cancelling it would fail the others, and cost the connection.
	if deadline, bounded := ctx.Deadline(); bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(context.WithoutCancel(ctx), deadline)
		defer cancel()
	}
	var values []T
	err := store.EachUnlogged(ctx, settings, clickhouse.Into(&values, scan), query)
	return values, err
}

// shareRead is collect, merged with any equal read under the same view. A read
// begun under an older view may lack a change that this request must show.
func shareRead[T any](r *Reading, query string, scan func(clickhouse.Rows, *T) error) ([]T, error) {
	return shareReadWith(r, readSettings, query, scan)
}

func shareReadWith[T any](r *Reading, settings clickhouse.Settings, query string, scan func(clickhouse.Rows, *T) error) ([]T, error) {
	r.Queries.Add(1)
	if !r.cached {
		return collect(r.ctx, r.store.archive, settings, query, scan)
	}
	values, err, _ := r.store.reads.Do(clickhouse.Number(r.view.Stamp)+query, func() (any, error) {
		return collect(r.ctx, r.store.archive, settings, query, scan)
	})
	return values.([]T), err
}
