// Package localcache is a bounded cache in this process.
//
// It keeps otter's generic types out of other packages. Go compiles each use of them again
// in every package that can reach it, which took most of the time of a build.
package localcache

import (
	"context"
	"time"

	"github.com/maypok86/otter/v2"
)

// Options bounds a cache. Whatever is unset is no bound.
type Options[V any] struct {
	// Max counts entries, or with Weight, their weights.
	Max    uint64
	Weight func(V) uint32
	// Life runs from when a value is set.
	Life func(V) time.Duration
}

// For gives every value the same life.
func For[V any](life time.Duration) func(V) time.Duration {
	return func(V) time.Duration { return life }
}

// Cache is safe for concurrent use.
type Cache[K comparable, V any] struct{ entries entries }

type entries interface {
	GetIfPresent(key any) (any, bool)
	GetEntryQuietly(key any) (otter.Entry[any, any], bool)
	Get(ctx context.Context, key any, loader otter.Loader[any, any]) (any, error)
	Set(key, value any) (any, bool)
	SetIfAbsent(key, value any) (any, bool)
	Invalidate(key any) (any, bool)
	InvalidateAll()
}

// New returns an empty cache.
func New[K comparable, V any](o Options[V]) *Cache[K, V] {
	untyped := Options[any]{Max: o.Max}
	if o.Weight != nil {
		untyped.Weight = func(value any) uint32 { return o.Weight(value.(V)) }
	}
	if o.Life != nil {
		untyped.Life = func(value any) time.Duration { return o.Life(value.(V)) }
	}
	return &Cache[K, V]{newEntries(untyped)}
}

//go:noinline
func newEntries(o Options[any]) entries {
	options := &otter.Options[any, any]{MaximumSize: int(o.Max)}
	if o.Weight != nil {
		options.MaximumSize, options.MaximumWeight = 0, o.Max
		options.Weigher = func(_, value any) uint32 { return o.Weight(value) }
	}
	if o.Life != nil {
		options.ExpiryCalculator = otter.ExpiryWritingFunc(func(entry otter.Entry[any, any]) time.Duration { return o.Life(entry.Value) })
	}
	return otter.Must(options)
}

// GetIfPresent returns a key's value, and counts that as a use.
func (c *Cache[K, V]) GetIfPresent(key K) (V, bool) {
	found, present := c.entries.GetIfPresent(key)
	value, _ := found.(V)
	return value, present
}

// Peek returns a key's value, or the zero value, and does not count as a use.
func (c *Cache[K, V]) Peek(key K) V {
	entry, _ := c.entries.GetEntryQuietly(key)
	value, _ := entry.Value.(V)
	return value
}

// Get loads a value that is absent, once for all who ask meanwhile. A failure is not kept.
func (c *Cache[K, V]) Get(ctx context.Context, key K, load func(context.Context, K) (V, error)) (V, error) {
	found, err := c.entries.Get(ctx, key, otter.LoaderFunc[any, any](func(ctx context.Context, _ any) (any, error) { return load(ctx, key) }))
	value, _ := found.(V)
	return value, err
}

// GetOrMake returns a key's value, which all callers share even if several make one at once.
func (c *Cache[K, V]) GetOrMake(key K, fresh func() V) V {
	if value, present := c.GetIfPresent(key); present {
		return value
	}
	kept, _ := c.entries.SetIfAbsent(key, fresh())
	return kept.(V)
}

// Set replaces a key's value.
func (c *Cache[K, V]) Set(key K, value V) { c.entries.Set(key, value) }

// Invalidate drops a key's value.
func (c *Cache[K, V]) Invalidate(key K) { c.entries.Invalidate(key) }

// InvalidateAll empties the cache.
func (c *Cache[K, V]) InvalidateAll() { c.entries.InvalidateAll() }
