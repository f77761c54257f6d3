package mongo

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

func encode(t testing.TB, document any) []byte {
	t.Helper()
	encoded, err := bson.Marshal(document)
	require.NoError(t, err)
	return encoded
}

func TestDecodeBody(t *testing.T) {
	masked := bytes.Clone(textHi)
	for i := range masked {
		masked[i] ^= wildfire.XORMask
	}
	for _, test := range []struct {
		fields bson.M
		want   *schema.Body
	}{
		{bson.M{"_data": masked, "_searchable_key": nil, "new": bson.M{"_from": 1}}, &schema.Body{}},
		{bson.M{"_target": "alice"}, &schema.Body{}},
		{bson.M{"_type": 0.0, "_target": "alice", "_line": int64(2)}, &schema.Body{ConvTarget: "alice|bob", ConvLine: 2}},
		{bson.M{"_type": 1, "_target": "g", "_to": bson.A{"carol", "dan"}}, &schema.Body{ConvType: 1, ConvTarget: "g", Recipient: "carol"}},
		{bson.M{"_to": bson.A{}, "_searchable_key": "你好"}, &schema.Body{SearchableKey: "你好"}},
	} {
		for field, value := range (bson.M{"_id": int32(7), "_from": "bob", "_data": textHi}) {
			if test.fields[field] == nil {
				test.fields[field] = value
			}
		}
		document := encode(t, test.fields)
		body, err := decodeBody(document)
		require.NoError(t, err)
		clear(document)
		want := test.want
		want.Mid, want.Sender, want.Data, want.ContentType, want.Version = 7, "bob", textHi, 1, schema.SavedVersion(&schema.Age{Row: 7})
		require.Equal(t, want, body)
	}
}

func TestDecodeDelivery(t *testing.T) {
	superGroup := func(directed bool) *schema.Delivery {
		return &schema.Delivery{SuperGroup: true, ConvType: wildfire.Group, ConvTarget: "g", ShownTarget: "g", Directed: directed}
	}
	for _, test := range []struct {
		in     string
		fields bson.M
		want   *schema.Delivery
	}{
		{timeline, bson.M{"_uid": "alice"}, &schema.Delivery{User: "alice"}},
		{
			timeline, bson.M{"_uid": "alice", "_type": int64(0), "_target": "alice|bob", "_line": 3.0, "_cont_type": 80, "_directing": true},
			&schema.Delivery{User: "alice", ConvTarget: "alice|bob", ShownTarget: "bob", ConvLine: 3, ContentType: 80, Directed: true},
		},
		{timeline, bson.M{"_uid": ""}, &schema.Delivery{User: schema.Nobody}},
		{groups, bson.M{"_gid": ""}, &schema.Delivery{User: schema.Nobody, ConvType: wildfire.Group}},
		{groups, bson.M{"_gid": "g"}, superGroup(false)},
		{groups, bson.M{"_gid": "g", "_to": nil}, superGroup(false)},
		{groups, bson.M{"_gid": "g", "_to": ""}, superGroup(false)},
		{groups, bson.M{"_gid": "g", "_to": bson.A{}}, superGroup(false)},
		{groups, bson.M{"_gid": "g", "_to": []byte{}}, superGroup(false)},
		{groups, bson.M{"_gid": "g", "_to": "a"}, superGroup(true)},
		{groups, bson.M{"_gid": "g", "_to": bson.A{"a"}}, superGroup(true)},
		{groups, bson.M{"_gid": "g", "_to": []byte{0}}, superGroup(true)},
	} {
		row, err := collectionNamed(test.in).decodeDelivery(encode(t, with(with(test.fields, "_id", 1), "_mid", 7)))
		require.NoError(t, err)
		require.NotZero(t, row.RowRef)
		test.want.Mid, test.want.RowRef = 7, row.RowRef
		require.Equal(t, test.want, row, test.fields)
	}
}

func TestDocumentsThatCannotBeInterpreted(t *testing.T) {
	for _, test := range []struct {
		in, field string
		value     any
	}{
		{bodies, "_id", bson.NewObjectID()}, {bodies, "_id", 1.5}, {bodies, "_id", math.Pow(2, 63)}, {bodies, "_id", math.NaN()},
		{bodies, "_from", nil}, {bodies, "_to", bson.A{1}}, {bodies, "_line", int64(1) << 31},
		{timeline, "_mid", nil}, {timeline, "_uid", nil}, {timeline, "_type", "1"}, {groups, "_gid", nil},
	} {
		document := bodyDoc(firstMid)
		if test.in != bodies {
			document = with(with(rowDoc(firstMid, "alice"), "_id", 1), "_gid", "g")
		}
		_, err := collectionNamed(test.in).decodeInto(new(schema.Batch), encode(t, with(document, test.field, test.value)))
		require.ErrorContains(t, err, test.field, test)
	}
}

func TestRowRefIsFixedAndTellsRowsApart(t *testing.T) {
	refs := map[uint64]bool{}
	for _, name := range []string{timeline, "t_user_messages_11"} {
		for _, id := range []any{1, "1", int64(2), bson.M{"a": 1}, bson.NewObjectID(), nil} {
			refs[collectionNamed(name).rowRef(lookup(encode(t, bson.M{"_id": id}), "_id"))] = true
		}
	}
	require.Len(t, refs, 12)
	require.Equal(t, uint64(0x646bce09bd5015a1), collectionNamed(timeline).rowRef(lookup(encode(t, bson.M{"_id": 1}), "_id")), "archives store it")
}

func FuzzDecode(f *testing.F) {
	row := with(with(with(rowDoc(firstMid, "alice"), "_id", bson.NewObjectID()), "_gid", "g"), "_to", bson.A{"a"})
	f.Add(encode(f, with(bodyDoc(firstMid), "_to", bson.A{"a"})))
	f.Add(encode(f, row))
	f.Add(encode(f, bson.M{
		"_id": bson.M{"_data": "82"}, "operationType": "insert", "clusterTime": bson.Timestamp{T: 1},
		"ns": bson.M{"coll": timeline}, "documentKey": bson.M{"_id": 1}, "fullDocument": row,
	}))
	f.Fuzz(func(t *testing.T, document []byte) {
		original := bytes.Clone(document)
		if c, err := parseChange(document); err == nil {
			require.NotZero(t, c.time)
		}
		for _, name := range []string{bodies, timeline, groups} {
			c, batch := collectionNamed(name), new(schema.Batch)
			if _, err := c.decodeInto(batch, document); err != nil {
				require.Contains(t, c.unreadable(document, err).Cause, name)
			}
			for _, row := range batch.Deliveries {
				require.NotZero(t, row.RowRef)
				require.Equal(t, row.SuperGroup, row.User == "")
			}
		}
		require.True(t, bytes.Equal(original, document))
	})
}
