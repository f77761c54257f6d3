package mongo

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"wfarchive/ingest/purging"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema"
)

func TestAPurgeSparesWhatIsWrittenMeanwhile(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, testenv.Mongo(t)), t.Context()
	var documents []any
	for i := range int64(3000) {
		documents = append(documents, bodyDoc(firstMid+i))
	}
	f.insert(bodies, documents...)
	f.insert(timeline, rowDoc(firstMid, "alice"), rowDoc(firstMid+2999, "alice"))
	below := firstMid + 2998
	survey, err := f.Survey(ctx, below)
	require.NoError(t, err)
	tables := purging.InOrder(survey.Tables)
	require.Equal(t, []int64{2998, 2, 1, 1}, []int64{tables[0].Rows, tables[0].Kept, tables[1].Rows, tables[1].Kept})
	require.NoError(t, f.CheckPurge(ctx, nil))

	// Each write comes too shortly before its step for the watch to have seen it.
	writes := []func(){
		func() { f.set(bodies, bson.M{"_id": firstMid + 5}, bson.M{"_searchable_key": "edited"}) },
		func() { f.insert(bodies, bodyDoc(firstMid-1)) },
		func() { f.set(bodies, bson.M{"_id": firstMid + 2997}, bson.M{"_searchable_key": "edited"}) },
	}
	session, err := f.BeginPurge(ctx, purging.Job{
		Watch: purging.NewWatch(below), Advanced: func(int64) {}, Waiting: func(string) {}, Shrunk: func(string) {},
		Pace: func(context.Context) error {
			for _, write := range writes {
				write()
			}
			writes = nil
			return nil
		},
	})
	require.NoError(t, err)
	defer session.Close()
	for _, table := range tables {
		require.NoError(t, session.Purge(ctx, table))
	}
	left, err := f.Read(ctx, nil, schema.AllMids, 1<<20)
	require.NoError(t, err)
	var ages []int64
	for _, body := range left.Bodies {
		ages = append(ages, body.Mid-firstMid)
	}
	require.ElementsMatch(t, []int64{-1, 5, 2997, 2998, 2999}, ages)
	require.Len(t, left.Deliveries, 1)
}
