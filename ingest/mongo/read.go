package mongo

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"wfarchive/ingest"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// readBatch is the most documents in one answer to a range read.
const readBatch = 8192

// queryRange visits collections with the filter for a range of mids. Its queries see every
// write that the primary had applied at the start, and none that an election could undo.
func queryRange[T any](ctx context.Context, s *Source, tables []string, mids schema.MidRange, visit func(context.Context, collection, bson.M) (T, error)) ([]T, error) {
	// Bodies are read by _id, which always has an index.
	if len(tables) == 0 || slices.ContainsFunc(tables, func(table string) bool { return wildfire.KindOf(table) != wildfire.BodyTable }) {
		if err := s.requireIndexes(ctx); err != nil {
			return nil, err
		}
	}
	st, err := s.status(ctx)
	if err != nil {
		return nil, err
	}
	all, err := s.collections(ctx, tables)
	if err != nil {
		return nil, err
	}
	return inEach(ctx, all, func(ctx context.Context, c collection) (result T, err error) {
		err = s.readAfter(ctx, st.Applied, func(ctx context.Context) error {
			if mids.From == math.MinInt64 {
				if err := s.refuseMidless(ctx, c); err != nil {
					return err
				}
			}
			result, err = visit(ctx, c, bson.M{c.midField(): bson.M{"$gte": mids.From, "$lt": mids.To}})
			return err
		})
		return result, s.explain("read "+c.name, err)
	})
}

// refuseMidless halts at a document whose mid is no number, since no range holds it.
func (s *Source) refuseMidless(ctx context.Context, c collection) error {
	midless, err := s.lowest(ctx, c, bson.M{c.midField(): bson.M{"$not": bson.M{"$gte": int64(math.MinInt64)}}})
	if midless != nil {
		return c.withoutMid(midless)
	}
	return err
}

func (c collection) withoutMid(document []byte) error {
	return c.unreadable(document, fmt.Errorf("its %s is not a whole number", c.midField()))
}

// lowest returns the _id and mid of the match with the lowest mid, or nil.
func (s *Source) lowest(ctx context.Context, c collection, filter any) (bson.Raw, error) {
	ascending := bson.M{c.midField(): 1}
	document, err := s.db.Collection(c.name).FindOne(ctx, filter, options.FindOne().SetSort(ascending).SetProjection(ascending)).Raw()
	if errors.Is(err, mongo.ErrNoDocuments) {
		return nil, nil
	}
	return document, err
}

// NextMid returns the lowest mid in a range that any of the collections holds.
func (s *Source) NextMid(ctx context.Context, tables []string, mids schema.MidRange) (int64, bool, error) {
	firsts, err := queryRange(ctx, s, tables, mids, func(ctx context.Context, c collection, filter bson.M) (int64, error) {
		document, err := s.lowest(ctx, c, filter)
		if document == nil {
			return mids.To, err
		}
		mid, ok := wholeNumber(lookup(document, c.midField()))
		if !ok {
			return 0, c.withoutMid(document)
		}
		return mid, nil
	})
	if first := slices.Min(append(firsts, mids.To)); err == nil && first < mids.To {
		return first, true, nil
	}
	return 0, false, err
}

// Read returns the rows in a range of mids.
func (s *Source) Read(ctx context.Context, tables []string, mids schema.MidRange, maxBytes int) (*schema.Batch, error) {
	var used atomic.Int64
	parts, err := queryRange(ctx, s, tables, mids, func(ctx context.Context, c collection, filter bson.M) (*schema.Batch, error) {
		cursor, err := s.db.Collection(c.name).Find(ctx, filter, options.Find().SetBatchSize(readBatch))
		if err != nil {
			return nil, err
		}
		defer closeSoon(ctx, cursor)
		part := new(schema.Batch)
		for cursor.Next(ctx) {
			footprint, err := c.decodeInto(part, cursor.Current)
			if err != nil {
				return nil, c.unreadable(cursor.Current, err)
			}
			if used.Add(int64(footprint)) > int64(maxBytes) {
				return nil, ingest.ErrTooLarge
			}
		}
		return part, cursor.Err()
	})
	if err != nil {
		return nil, err
	}
	batch := new(schema.Batch)
	for _, part := range parts {
		batch.Append(part)
	}
	return batch, nil
}

func (c collection) decodeInto(batch *schema.Batch, document []byte) (footprint int, _ error) {
	if c.kind == wildfire.BodyTable {
		body, err := decodeBody(document)
		if err != nil {
			return 0, err
		}
		batch.Bodies = append(batch.Bodies, body)
		return body.Footprint(), nil
	}
	row, err := c.decodeDelivery(document)
	if err != nil {
		return 0, err
	}
	batch.Deliveries = append(batch.Deliveries, row)
	return row.Footprint(), nil
}
