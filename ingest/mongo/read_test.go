package mongo

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

func TestRangesOfMids(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.Mongo(t))
	f.insert(bodies, bodyDoc(firstMid+10), bodyDoc(firstMid+20))
	// An import puts an old mid under a new _id.
	f.insert(timeline, rowDoc(firstMid+20, "alice"), rowDoc(firstMid+5, "alice"))
	f.insert("t_user_messages", rowDoc(firstMid, "alice"))
	for _, test := range []struct {
		tables []string
		mids   schema.MidRange
		next   int64
		rows   int
	}{
		{nil, schema.AllMids, firstMid + 5, 4},
		{[]string{bodies, groups}, schema.AllMids, firstMid + 10, 2},
		{nil, schema.MidRange{From: firstMid + 10, To: firstMid + 20}, firstMid + 10, 1},
		{nil, schema.MidRange{From: firstMid + 11, To: firstMid + 20}, 0, 0},
		{[]string{groups}, schema.AllMids, 0, 0},
	} {
		next, found, err := f.NextMid(t.Context(), test.tables, test.mids)
		require.NoError(t, err)
		require.Equal(t, []any{test.next, test.next != 0}, []any{next, found})
		batch, err := f.Read(t.Context(), test.tables, test.mids, 1<<20)
		require.NoError(t, err)
		require.Equal(t, test.rows, batch.Rows())
	}

	rows, err := f.EstimateRows(t.Context(), nil)
	require.NoError(t, err)
	require.EqualValues(t, 4, rows)

	script, err := f.PurgeScript(t.Context(), firstMid+11)
	require.NoError(t, err)
	require.Contains(t, script, fmt.Sprintf("NumberLong(\"%d\");\n", firstMid+11)+
		"db.t_messages_0.deleteMany({_id: {$lt: below}});\ndb.t_user_messages_1.deleteMany({_mid: {$lt: below}});\n")
	require.Contains(t, script, `db.runCommand({compact: "t_messages_0", force: true`)
}

func TestDocumentOutsideEveryRangeHalts(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.Mongo(t))
	for _, mid := range []any{nil, "17", 1.5, bson.A{firstMid}} {
		f.insert(timeline, with(rowDoc(0, "alice"), "_mid", mid))
		_, _, err := f.NextMid(t.Context(), nil, schema.AllMids)
		require.True(t, fault.IsHalt(err), "%v: %v", mid, err)
		_, err = f.Read(t.Context(), nil, schema.AllMids, 1<<20)
		require.True(t, fault.IsHalt(err), "%v: %v", mid, err)
		f.remove(timeline, bson.M{})
	}
}

func TestLargeTimelinesNeedAnIndex(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.Mongo(t))
	f.unindexedLimit = 100
	oldest := bson.NewObjectIDFromTimestamp(schema.MidTime(firstMid))
	rows := []any{with(rowDoc(firstMid+7, "alice"), "_id", oldest)}
	for i := range f.unindexedLimit {
		rows = append(rows, rowDoc(firstMid+i, "alice"))
	}
	f.insert(timeline, rows...)
	f.index(timeline, "_mid", options.Index().SetName("partial").SetPartialFilterExpression(bson.M{"_line": 1}))
	f.insert(bodies, bodyDoc(firstMid+2), bodyDoc(firstMid+1))
	f.insert(groups, bson.M{"_id": 4, "_mid": firstMid + 9}, bson.M{"_id": 5, "_mid": firstMid + 3})
	f.command(f.db.Name(), "create", "t_messages_1")

	_, err := f.Read(t.Context(), nil, schema.AllMids, 1<<30)
	require.True(t, fault.IsHalt(err), err)
	finding := f.finding("timeline indexes")
	require.Equal(t, fault.Failed, finding.Verdict)
	require.Contains(t, finding.Fix, "createIndex({_mid: 1})")
	require.ErrorContains(t, err, finding.Fix)

	f.index(timeline, "_mid", options.Index())
	batch, err := f.Read(t.Context(), []string{timeline}, schema.AllMids, 1<<30)
	require.NoError(t, err)
	require.Equal(t, len(rows), batch.Rows())
	require.Equal(t, fault.Warning, f.finding("timeline indexes").Verdict, "the small collection still has none")
}
