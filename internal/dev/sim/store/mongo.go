package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"
)

const mongoDuplicateKey = 11000

// mongoTransient are the server's codes for shutdown, an election and an interrupted operation.
// Writes to many documents get them without the retryable label.
var mongoTransient = []int{91, 11600, 189, 10107, 11602, 13435, 13436, 11601, 262}

var mongoOperators = map[string]string{"=": "$eq", "<": "$lt", "<=": "$lte"}

type mongoStore struct {
	db *mongo.Database
	MongoOptions
}

func openMongo(ctx context.Context, url string, opts MongoOptions) (Store, error) {
	parsed, err := connstring.ParseAndValidate(url)
	if err != nil || parsed.Database == "" {
		return nil, errors.New("the source URL must look like mongodb://host:port/database")
	}
	// The short heartbeat finds a new primary soon after an election.
	client, err := mongo.Connect(options.Client().SetHeartbeatInterval(time.Second).ApplyURI(url))
	if err != nil {
		return nil, err
	}
	s := &mongoStore{client.Database(parsed.Database), opts}
	if err := client.Ping(ctx, nil); err != nil {
		return nil, errors.Join(fmt.Errorf("open MongoDB: %w", err), s.Close())
	}
	return s, nil
}

func (s *mongoStore) Close() error { return s.db.Client().Disconnect(context.Background()) }

func (s *mongoStore) Create(ctx context.Context, t Table) error {
	var indexes []mongo.IndexModel
	if s.MidIndexes && t.Kind != Bodies {
		indexes = append(indexes, mongo.IndexModel{Keys: bson.M{"_mid": 1}})
	}
	if s.TTL > 0 {
		expiry := options.Index().SetExpireAfterSeconds(int32(s.TTL.Seconds()))
		indexes = append(indexes, mongo.IndexModel{Keys: bson.M{"_dt": 1}, Options: expiry})
	}
	return retry(ctx, mongoRetryable, func(bool) error {
		if len(indexes) == 0 {
			return s.db.CreateCollection(ctx, t.String())
		}
		_, err := s.collection(t).Indexes().CreateMany(ctx, indexes)
		return err
	})
}

func (s *mongoStore) collection(t Table) *mongo.Collection { return s.db.Collection(t.String()) }

func (s *mongoStore) Insert(ctx context.Context, rows ...Row) error {
	// Every _id is fixed before the first attempt, so a repeat can only collide with itself.
	docs := make([]bson.D, len(rows))
	for i, r := range rows {
		docs[i] = s.document(r)
	}
	return retry(ctx, mongoRetryable, func(again bool) error {
		_, err := s.collection(rows[0].Table()).InsertMany(ctx, docs, options.InsertMany().SetOrdered(false))
		if again && onlyDuplicates(err) {
			return nil
		}
		return err
	})
}

func onlyDuplicates(err error) bool {
	failed, ok := errors.AsType[mongo.BulkWriteException](err)
	return ok && failed.WriteConcernError == nil &&
		!slices.ContainsFunc(failed.WriteErrors, func(e mongo.BulkWriteError) bool { return e.Code != mongoDuplicateKey })
}

func (s *mongoStore) Upsert(ctx context.Context, b *Body) error {
	bodies, id, fields := s.collection(b.Table()), bson.M{"_id": b.Mid}, s.document(b)[1:]
	return retry(ctx, mongoRetryable, func(bool) (err error) {
		if s.Replace {
			_, err = bodies.ReplaceOne(ctx, id, fields, options.Replace().SetUpsert(true))
		} else {
			_, err = bodies.UpdateOne(ctx, id, bson.M{"$set": fields}, options.UpdateOne().SetUpsert(true))
		}
		return err
	})
}

// document puts _id first.
func (s *mongoStore) document(row Row) bson.D {
	var doc bson.D
	put := func(name string, value any) {
		if small, ok := value.(int32); ok && s.Int64 {
			value = int64(small)
		}
		doc = append(doc, bson.E{Key: name, Value: value})
	}
	putConversation := func(c Conversation) {
		put("_type", c.Type)
		put("_target", c.Target)
		put("_line", c.Line)
	}
	putTimeline := func(mid, seq int64, contentType int32, at time.Time) {
		written := time.Now()
		if s.DatedIDs {
			written = at
		}
		put("_id", bson.NewObjectIDFromTimestamp(written))
		put("_mid", mid)
		put("_seq", seq)
		put("_cont_type", contentType)
		put("_dt", at)
	}
	switch r := row.(type) {
	case *Body:
		put("_id", r.Mid)
		put("_from", r.From)
		put("_data", r.Data)
		put("_dt", r.Time)
		if r.SearchableKey != nil {
			put("_searchable_key", *r.SearchableKey)
		}
		if !s.BareBodies {
			putConversation(r.Conversation)
			put("_content_type", r.ContentType)
			put("_to", r.To)
		}
	case *UserRow:
		putTimeline(r.Mid, r.Seq, r.ContentType, r.Time)
		putConversation(r.Conversation)
		put("_uid", r.User)
		put("_directing", r.Directing)
	case *GroupRow:
		putTimeline(r.Mid, r.Seq, r.ContentType, r.Time)
		put("_sender", r.Sender)
		put("_gid", r.Group)
		put("_line", r.Line)
		if len(r.To) > 0 {
			put("_to", r.To)
		}
	}
	return doc
}

func (s *mongoStore) Delete(ctx context.Context, t Table, f Filter) (deleted bool, err error) {
	filter := bson.M{}
	for _, c := range f.conditions() {
		if c.column == "_mid" && t.Kind == Bodies {
			c.column = "_id"
		}
		filter[c.column] = bson.M{mongoOperators[c.operator]: c.value}
	}
	err = retry(ctx, mongoRetryable, func(bool) error {
		chosen, err := s.limit(ctx, t, filter, f.Limit)
		if err != nil {
			return err
		}
		result, err := s.collection(t).DeleteMany(ctx, chosen)
		deleted = err == nil && result.DeletedCount > 0
		return err
	})
	return deleted, err
}

// limit narrows a filter to its first n documents, since deleteMany takes no limit.
func (s *mongoStore) limit(ctx context.Context, t Table, filter bson.M, n int) (bson.M, error) {
	if n == 0 {
		return filter, nil
	}
	cursor, err := s.collection(t).Find(ctx, filter, options.Find().SetLimit(int64(n)).SetProjection(bson.M{"_id": 1}))
	if err != nil {
		return nil, err
	}
	var docs []bson.M
	err = cursor.All(ctx, &docs)
	ids := bson.A{}
	for _, doc := range docs {
		ids = append(ids, doc["_id"])
	}
	return bson.M{"_id": bson.M{"$in": ids}}, err
}

func (s *mongoStore) Truncate(ctx context.Context, t Table) error {
	if err := retry(ctx, mongoRetryable, func(bool) error { return s.collection(t).Drop(ctx) }); err != nil {
		return err
	}
	return s.Create(ctx, t)
}

func mongoRetryable(err error) bool {
	refusal, answered := errors.AsType[mongo.ServerError](err)
	if !answered {
		return !errors.Is(err, mongo.ErrClientDisconnected)
	}
	// The driver reports its own failures, such as a cleared pool, as server errors with no code.
	return refusal.HasErrorCode(0) || mongo.IsNetworkError(err) || refusal.HasErrorLabel("RetryableWriteError") ||
		slices.ContainsFunc(mongoTransient, refusal.HasErrorCode)
}
