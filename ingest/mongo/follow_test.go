package mongo

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

func TestFollowGivesWhatReadGives(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.Mongo(t))
	f.insert(bodies, bodyDoc(firstMid-1))
	r := f.follow(f.head())
	f.insert(bodies, bodyDoc(firstMid))
	f.insert("t_messages_backup", bodyDoc(firstMid+1))
	f.insert(groups, bson.M{"_mid": firstMid, "_gid": "g", "_sender": "bob"})
	f.insert(timeline, rowDoc(firstMid, "alice"))
	calls := f.drain(r)
	require.Equal(t, []string{"body", "row ", "row alice"}, names(calls))

	read, err := f.Read(t.Context(), nil, schema.MidRange{From: firstMid, To: firstMid + 9}, 1<<20)
	require.NoError(t, err)
	require.Equal(t, 3, read.Rows())
	read.Bodies[0].Version, read.Deliveries[0].Version, read.Deliveries[1].Version = calls[0].version, calls[1].version, calls[2].version
	require.Equal(t, []*schema.Body{calls[0].body}, read.Bodies)
	require.Equal(t, []*schema.Delivery{calls[1].row, calls[2].row}, read.Deliveries)

	now, err := f.Now(t.Context())
	require.NoError(t, err)
	require.Greater(t, calls[0].version, schema.NextEpoch(0, now.Add(-eventually)))
	require.Less(t, calls[2].version, schema.NextEpoch(0, now))
	r.stop()
	require.ErrorIs(t, r.err, context.Canceled)
}

func TestEveryKindOfWrite(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.Mongo(t))
	r := f.follow(f.head())
	id := bson.NewObjectID()
	f.insert(bodies, bodyDoc(firstMid))
	f.insert(timeline, with(rowDoc(firstMid, "alice"), "_id", id), with(rowDoc(firstMid, "bob"), "_id", "any"))
	f.set(bodies, bson.M{"_id": firstMid}, bson.M{"_searchable_key": "edited"})
	f.drain(r)
	f.must(f.writer.Collection(bodies).ReplaceOne(t.Context(), bson.M{"_id": firstMid}, with(bodyDoc(firstMid), "_searchable_key", "replaced")))
	f.set(timeline, bson.M{"_id": id}, bson.M{"_uid": "carol"})
	f.drain(r)
	session, err := f.writer.Client().StartSession()
	require.NoError(t, err)
	defer session.EndSession(t.Context())
	f.must(session.WithTransaction(t.Context(), func(ctx context.Context) (any, error) {
		f.must(f.writer.Collection(timeline).DeleteMany(ctx, bson.M{}))
		return f.writer.Collection(bodies).DeleteMany(ctx, bson.M{})
	}))
	calls := f.drain(r)

	require.Equal(t, []string{
		"body", "row alice", "row bob", "body", "body", "delete row", "row carol", "end",
		"delete row", "delete row", "delete body", "end",
	}, names(calls))
	require.Equal(t, "edited", calls[3].body.SearchableKey)
	require.Equal(t, "replaced", calls[4].body.SearchableKey)
	for put, deleted := range map[int]int{1: 5, 6: 8, 2: 9} {
		require.Equal(t, &schema.Delivery{RowRef: calls[put].row.RowRef, Version: calls[deleted].version}, calls[deleted].row)
	}
	require.Equal(t, id.Timestamp().Unix(), calls[8].deletion.Age.Written)
	require.Equal(t, new(schema.Age), calls[9].deletion.Age)
	require.Equal(t, &schema.Body{Mid: firstMid, Version: calls[10].version}, calls[10].body)
	deletion := calls[10].deletion
	require.Equal(t, &schema.Age{Mid: firstMid, Written: schema.MidTime(firstMid).Unix(), Row: firstMid}, deletion.Age)
	require.Equal(t, bodies, deletion.Table)
	require.WithinDuration(t, time.Now(), deletion.At, eventually)
	require.Zero(t, deletion.KeptFrom, "there is no TTL index")
}

func TestEditsThatAreReadLateStayApart(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.Mongo(t))
	f.insert(bodies, bodyDoc(firstMid))
	from := f.head()
	texts := []string{"YES", "NO", "MAYBE"}
	for _, text := range texts {
		f.set(bodies, bson.M{"_id": firstMid}, bson.M{"_data": []byte(text), "_searchable_key": text})
	}
	calls := f.drain(f.follow(from))
	require.Len(t, calls, len(texts))
	for i, text := range texts {
		require.Equal(t, []string{text, text}, []string{string(calls[i].body.Data), calls[i].body.SearchableKey})
	}
}

func TestVersionsIgnoreWhatALookupFinds(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.Mongo(t))
	from := f.head()
	from.version = 1 << 63 // far above the clock, so every version builds on the last
	live := f.follow(from)
	f.insert(timeline, rowDoc(firstMid, "alice"))
	f.set(timeline, bson.M{}, bson.M{"_line": 1})
	f.drain(live)
	f.remove(timeline, bson.M{})
	all := versions(f.drain(live))
	require.Len(t, all, 6)
	require.Equal(t, slices.Delete(all, 1, 4), versions(f.drain(f.follow(from))))
}

func TestResumingKeepsVersionsAndTransactionsWhole(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.Mongo(t))
	f.insert(timeline, rowDoc(firstMid, "alice"))
	r := f.follow(f.head())
	var rows []any
	for i := range int64(pageEvents + 100) {
		rows = append(rows, rowDoc(firstMid+i, "alice"))
	}
	f.insert(timeline, rows[:300]...)
	f.drain(r)
	session, err := f.writer.Client().StartSession()
	require.NoError(t, err)
	defer session.EndSession(t.Context())
	f.must(session.WithTransaction(t.Context(), func(ctx context.Context) (any, error) {
		return f.writer.Collection(timeline).InsertMany(ctx, rows)
	}))
	f.remove(timeline, bson.M{"_mid": firstMid})
	calls := f.drain(r)
	require.Equal(t, 300+len(rows), slices.Index(names(calls), "delete row"))
	_, checkpoints := r.snapshot()
	for _, saved := range checkpoints {
		require.False(t, saved.calls > 300 && saved.calls < 300+len(rows), "a checkpoint inside a transaction")
	}
	f.requireReplayable(r)
}

// The token of a change keeps the type of its _id in a field of its own.
func TestResumingFromTheTokenOfAChange(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.Mongo(t))
	from := f.head()
	for _, id := range []any{firstMid, 7.0, int32(8), firstMid + 1} {
		f.insert(bodies, with(bodyDoc(0), "_id", id))
	}
	r := f.followInto(from, &recorder{delay: reportInterval})
	require.Len(t, f.drain(r), 4)
	r.stop()
	require.Equal(t, 1, r.checkpoints[1].calls)
	f.requireReplayable(r)
}

func TestDropsAndRenames(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.Mongo(t))
	rename := func(from, to string) {
		f.command("admin", "renameCollection", f.db.Name()+"."+from, "to", f.db.Name()+"."+to)
	}
	r := f.follow(f.head())
	f.insert(timeline, rowDoc(firstMid, "alice"))
	rename(timeline, "old")
	f.insert("new", rowDoc(firstMid, "bob"))
	rename("new", timeline)
	copied, err := f.Read(t.Context(), []string{timeline}, schema.AllMids, 1<<20)
	require.NoError(t, err)
	f.remove(timeline, bson.M{})
	f.drain(r)
	require.NoError(t, f.writer.Drop(t.Context()))
	f.drain(r)
	afterInvalidate := r.latest()
	f.insert(bodies, bodyDoc(firstMid))
	require.NoError(t, f.writer.Collection(bodies).Drop(t.Context()))
	calls := f.drain(r)
	require.Equal(t, []string{
		"row alice", "emptied " + timeline, "emptied " + timeline, "filled " + timeline, "delete row", "end",
		"emptied " + timeline, "body", "emptied " + bodies,
	}, names(calls))
	require.Equal(t, copied.Deliveries[0].RowRef, calls[4].row.RowRef)
	require.Equal(t, 7, afterInvalidate.calls)
	f.requireReplayable(r)

	require.NoError(t, f.writer.Drop(t.Context()))
	atTheDrop := f.head()
	f.insert(bodies, bodyDoc(firstMid))
	require.Equal(t, []string{"body"}, names(f.drain(f.follow(atTheDrop))))
}

func TestUnreadableDocumentHaltsUntilAllowed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.Mongo(t))
	from := f.head()
	f.insert(bodies, with(bodyDoc(firstMid), "_data", "secret words"), with(bodyDoc(0), "_id", "secret words"), bodyDoc(firstMid+1))
	f.remove(bodies, bson.M{"_id": "secret words"})
	err := f.failure(f.follow(from))
	require.True(t, fault.IsHalt(err), err)
	require.ErrorContains(t, err, "t_messages_0 with _id 476630640230432768, because its _data (string) is not binary data")

	r := f.followInto(from, &recorder{allowGaps: true})
	calls := f.drain(r)
	require.Equal(t, []string{"unreadable " + bodies, "unreadable " + bodies, "body"}, names(calls))
	require.NotContains(t, calls[0].problem.Error()+calls[1].problem.Error(), "secret")
	f.requireReplayable(r)
}

func TestEventOver16MB(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.Mongo(t))
	r := f.follow(f.head())
	largest := bytes.Repeat([]byte{1}, 16<<20-200)
	f.insert(bodies, bodyDoc(firstMid))
	f.set(bodies, bson.M{"_id": firstMid}, bson.M{"_data": largest})
	f.insert(timeline, rowDoc(firstMid, "alice"))
	calls := f.drain(r)
	require.Equal(t, []string{"body", "body", "row alice"}, names(calls))
	require.True(t, bytes.Equal(largest, calls[1].body.Data))
}

func TestEventThatCannotBeSentHaltsUntilAllowed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.Mongo(t))
	before := f.follow(f.head())
	f.insert(timeline, rowDoc(firstMid, "alice"))
	f.drain(before)
	before.stop()
	from := before.latest()
	f.insert("other", bson.M{"_id": strings.Repeat("x", 1<<20), "data": make([]byte, 14<<20)})
	f.insert("other", bson.M{})
	err := f.failure(f.follow(from))
	require.True(t, fault.IsHalt(err), err)

	r := f.followInto(from, &recorder{allowGaps: true})
	require.False(t, fault.IsHalt(f.failure(r)))
	require.Equal(t, []string{"unreadable "}, names(r.calls))
	f.insert(bodies, bodyDoc(firstMid))
	require.Equal(t, []string{"body"}, names(f.drain(f.follow(r.latest()))))
}

// A position that fell back to the last change could have left the oplog long ago.
func TestPositionNeverFallsBack(t *testing.T) {
	t.Parallel()
	f, elsewhere := newFixture(t, testenv.Mongo(t)), newFixture(t, testenv.Mongo(t))
	r := f.follow(f.head())
	for i := range int64(4) {
		f.insert(bodies, bodyDoc(firstMid+i))
		elsewhere.insert(bodies, bodyDoc(firstMid+i))
		f.drain(r)
		time.Sleep(reportInterval) // the next change then makes a checkpoint
	}
	_, checkpoints := r.snapshot()
	var last clusterTime
	for _, saved := range checkpoints {
		p, err := parsePosition(saved.position)
		require.NoError(t, err)
		require.GreaterOrEqual(t, p.time(), last)
		last = p.time()
	}
}
