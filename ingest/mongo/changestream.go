package mongo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

const (
	// tick is how often the position and the clock advance. A change ends the
	// server's wait at once, so it adds no delay.
	tick = 100 * time.Millisecond
	// The server also ends a page at 16 MB.
	pageEvents = 4096
	// After a page this small, a pause lets changes gather, which saves the
	// source a command for every few of them.
	smallPage   = 256
	gatherPause = 5 * time.Millisecond
)

// changePipeline drops the update description, which could push an event with
// its document past 16 MB. It leaves other collections for the client to pass
// over, because a $match on their names triples the server's work.
var changePipeline = mongo.Pipeline{
	{{Key: "$set", Value: bson.M{"fullDocument": documentAsEdited}}},
	{{Key: "$project", Value: bson.M{"updateDescription": 0}}},
}

// documentAsEdited puts an edit's own text into its document. MongoDB looks that
// up only when the change is read, and by then it may hold a later edit's.
var documentAsEdited = bson.M{"$cond": bson.A{
	bson.M{"$and": bson.A{"$updateDescription.updatedFields._data", "$fullDocument"}},
	bson.M{"$mergeObjects": bson.A{"$fullDocument", "$updateDescription.updatedFields"}},
	"$fullDocument",
}}

func (p position) streamOptions(batch int32) *options.ChangeStreamOptionsBuilder {
	settings := options.ChangeStream().SetMaxAwaitTime(tick).SetBatchSize(batch)
	if p.Token == nil {
		return settings.SetStartAtOperationTime(p.After.timestamp())
	}
	// Unlike resumeAfter, this also goes on after an invalidate.
	return settings.SetStartAfter(p.Token)
}

// watchKeys opens a change stream that says only when and where each change was made.
func (s *Source) watchKeys(ctx context.Context, from position, batch int32) (*mongo.ChangeStream, error) {
	keys := mongo.Pipeline{{{Key: "$project", Value: bson.M{"clusterTime": 1, "ns": 1, "documentKey": 1}}}}
	return s.db.Watch(ctx, keys, from.streamOptions(batch))
}

// page is one answer of the server. Reading goes on after token.
type page struct {
	events [][]byte
	token  bson.Raw
}

// fetch reads one page ahead of its consumer, so that the server works while
// the last page is decoded.
func (s *Source) fetch(ctx context.Context, from position, pages chan<- page) (err error) {
	defer close(pages)
	for err == nil {
		from.Token, err = s.fetchUntilInvalidated(ctx, from, pages)
	}
	return s.explain("watch the database", err)
}

func (s *Source) fetchUntilInvalidated(ctx context.Context, from position, pages chan<- page) (token bson.Raw, err error) {
	opening, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	changeStream, err := s.db.Watch(opening, changePipeline, from.streamOptions(pageEvents).SetFullDocument(options.UpdateLookup))
	if err != nil {
		return nil, err
	}
	defer closeSoon(ctx, changeStream)
	for timeout := scanTimeout; ; {
		next, err := nextPage(ctx, changeStream, timeout)
		if err != nil {
			return nil, err
		}
		select {
		case pages <- next:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if changeStream.ID() == 0 {
			return next.token, nil
		}
		// Only a change stream that is behind may have much of the oplog to pass over.
		timeout = scanTimeout
		if len(next.events) == 0 {
			timeout = s.timeout
		} else if len(next.events) < smallPage {
			time.Sleep(gatherPause)
		}
	}
}

func nextPage(ctx context.Context, changeStream *mongo.ChangeStream, timeout time.Duration) (page, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var next page
	cursor := changeStream.ID()
	for changeStream.TryNext(ctx) {
		next.events = append(next.events, bytes.Clone(changeStream.Current))
		if changeStream.RemainingBatchLength() == 0 {
			break
		}
	}
	if err := changeStream.Err(); err != nil {
		return page{}, err
	}
	// The driver reconnects by itself, to whichever replica set answers.
	if changeStream.ID() != cursor && changeStream.ID() != 0 {
		return page{}, errors.New("the change stream was interrupted")
	}
	next.token = bytes.Clone(changeStream.ResumeToken())
	return next, nil
}

// change is one event of the change stream. It shares the event's bytes.
type change struct {
	token      bson.Raw
	operation  []byte
	time       clusterTime
	at         time.Time
	collection []byte
	id         bsoncore.Value
	// document is nil if an updated document was gone when it was looked up.
	document []byte
	// renamedTo holds the db and coll of a rename's target.
	renamedTo []byte
}

func parseChange(event []byte) (change, error) {
	var c change
	f := fieldsOf(event)
	for f.next() {
		switch string(f.name) {
		case "_id":
			c.token = f.value.Data
		case "operationType":
			c.operation = textOf(f.value)
		case "clusterTime":
			seconds, counter, _ := f.value.TimestampOK()
			c.time = clusterTimeOf(bson.Timestamp{T: seconds, I: counter})
		case "wallTime":
			millis, _ := f.value.DateTimeOK()
			c.at = time.UnixMilli(millis).UTC()
		case "ns":
			c.collection = textOf(lookup(f.value.Data, "coll"))
		case "documentKey":
			c.id = lookup(f.value.Data, "_id")
		case "fullDocument":
			c.document, _ = f.value.DocumentOK()
		case "to":
			c.renamedTo = f.value.Data
		}
	}
	if f.err != nil || c.token == nil || c.time == 0 {
		return c, fmt.Errorf("MongoDB sent a change of %d bytes without a position in the oplog", len(event))
	}
	if c.at.IsZero() { // before MongoDB 6.0
		c.at = c.time.second()
	}
	return c, nil
}
