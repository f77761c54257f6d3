package mongo

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"wfarchive/internal/fault"
	"wfarchive/schema/wildfire"
)

const (
	// parallelReads hides the round trips to 292 collections, and bounds the
	// answers in flight at 16 MB each.
	parallelReads = 4
	// Every range read scans all timeline rows that have no index on _mid, so a
	// copy's cost grows with their square. Up to here it stays within minutes.
	defaultUnindexedLimit = 2_000_000
	indexCheckInterval    = time.Minute
)

// collections lists those of the named collections that exist, or all of Wildfire's.
func (s *Source) collections(ctx context.Context, only []string) ([]collection, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	names, err := s.db.ListCollectionNames(ctx, bson.M{"type": "collection"})
	if err != nil {
		return nil, s.explain("list the collections", err)
	}
	slices.Sort(names)
	var found []collection
	for _, name := range names {
		if c := collectionNamed(name); c.kind != wildfire.OtherTable && (len(only) == 0 || slices.Contains(only, name)) {
			found = append(found, c)
		}
	}
	return found, nil
}

// inEach visits collections in parallel, and returns the results in their order.
func inEach[T any](ctx context.Context, all []collection, visit func(context.Context, collection) (T, error)) ([]T, error) {
	results := make([]T, len(all))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i, c := range all {
		group.Go(func() (err error) {
			if err = ctx.Err(); err == nil {
				results[i], err = visit(ctx, c)
			}
			return err
		})
	}
	return results, group.Wait()
}

type index struct {
	Key         bson.D
	ExpireAfter *float64 `bson:"expireAfterSeconds"`
	Partial     bson.Raw `bson:"partialFilterExpression"`
	Hidden      bool
}

// leadsWith reports whether the index orders every document by field.
func (i index) leadsWith(field string) bool {
	if len(i.Key) == 0 || i.Key[0].Key != field || i.Partial != nil {
		return false
	}
	_, special := i.Key[0].Value.(string) // such as "hashed"
	return !special
}

type indexList []index

func (s *Source) indexes(ctx context.Context, c collection) (indexList, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	var all indexList
	cursor, err := s.db.Collection(c.name).Indexes().List(ctx)
	if err == nil {
		err = cursor.All(ctx, &all)
	}
	return all, s.explain("list the indexes of "+c.name, err)
}

// ttl returns how long after its _dt every document expires.
func (l indexList) ttl() (after time.Duration, expires bool) {
	for _, i := range l {
		if i.ExpireAfter != nil && len(i.Key) == 1 && i.leadsWith("_dt") {
			return time.Duration(*i.ExpireAfter) * time.Second, true
		}
	}
	return 0, false
}

func (l indexList) serveMids() bool {
	return slices.ContainsFunc(l, func(i index) bool { return i.leadsWith("_mid") && !i.Hidden })
}

func (s *Source) count(ctx context.Context, c collection) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	rows, err := s.db.Collection(c.name).EstimatedDocumentCount(ctx)
	return rows, s.explain("count the documents of "+c.name, err)
}

// EstimateRows adds up the counts that MongoDB keeps.
func (s *Source) EstimateRows(ctx context.Context, tables []string) (int64, error) {
	all, err := s.collections(ctx, tables)
	if err != nil {
		return 0, err
	}
	return sum(inEach(ctx, all, s.count))
}

func sum(counts []int64, err error) (total int64, _ error) {
	for _, count := range counts {
		total += count
	}
	return total, err
}

// unindexedRows counts the timeline rows that a range read has to scan.
func (s *Source) unindexedRows(ctx context.Context) (int64, error) {
	all, err := s.collections(ctx, nil)
	if err != nil {
		return 0, err
	}
	return sum(inEach(ctx, all, func(ctx context.Context, c collection) (int64, error) {
		if c.kind == wildfire.BodyTable {
			return 0, nil
		}
		indexes, err := s.indexes(ctx, c)
		if err != nil || indexes.serveMids() {
			return 0, err
		}
		return s.count(ctx, c)
	}))
}

// requireIndexes halts rather than let range reads take quadratic time.
func (s *Source) requireIndexes(ctx context.Context) error {
	if passed := s.indexesPassed.Load(); passed != nil && time.Since(*passed) < indexCheckInterval {
		return nil
	}
	rows, err := s.unindexedRows(ctx)
	if err != nil {
		return err
	}
	if rows > s.unindexedLimit {
		return fault.SourceSetup.Haltf("run in mongosh: "+s.indexCommand(),
			"%d timeline rows have no index on _mid, so every step of a copy or a verify would scan them all", rows)
	}
	s.indexesPassed.Store(new(time.Now()))
	return nil
}

func (s *Source) indexCommand() string {
	return fmt.Sprintf(`db = db.getSiblingDB(%q); db.getCollectionNames().filter(n => /^t_(user|group)_messages_\d+$/.test(n)).forEach(n => db[n].createIndex({_mid: 1}))`, s.db.Name())
}
