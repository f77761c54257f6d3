package mongo

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"wfarchive/ingest/purging"
	"wfarchive/internal/dev/stack"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema"
)

func jobBelow(below int64) purging.Job {
	return purging.Job{
		Watch: purging.NewWatch(below), Pace: func(context.Context) error { return nil },
		Advanced: func(int64) {}, Waiting: func(string) {}, Shrunk: func(string) {},
	}
}

func (f *fixture) beginPurge(job purging.Job) *purge {
	session, err := f.BeginPurge(f.t.Context(), job)
	require.NoError(f.t, err)
	f.t.Cleanup(session.Close)
	return session.(*purge)
}

// purgeWhole compacts on every member, without the minutes of waiting that Finish begins with.
func (f *fixture) purgeWhole(p *purge, name string) (members int) {
	ctx, table := f.t.Context(), purging.Table{Name: name}
	require.NoError(f.t, p.Purge(ctx, table))
	left, err := f.writer.Collection(name).CountDocuments(ctx, bson.M{})
	require.NoError(f.t, err)
	require.Zero(f.t, left)
	all, err := p.members(ctx)
	require.NoError(f.t, err)
	f.must(p.compact(ctx, all, table))
	for _, member := range all {
		require.NoError(f.t, member.Disconnect(ctx))
	}
	return len(all)
}

func (f *fixture) requirePurgeWaitsForAMember(set *stack.MongoSet) {
	ctx, p := f.t.Context(), f.beginPurge(jobBelow(firstMid+1))
	primary, err := set.Primary(ctx)
	require.NoError(f.t, err)
	secondary := set.Members[(slices.Index(set.Members, primary)+1)%len(set.Members)]
	admin := connect(f.t, secondary.URL()).Database("admin")
	awaitLag := func(want bool) {
		require.Eventually(f.t, func() bool {
			f.insert(timeline, rowDoc(firstMid+1, "alice"))
			reason, err := p.Lagging(ctx)
			return err == nil && strings.Contains(reason, secondary.Addr()) == want
		}, eventually, 500*time.Millisecond)
	}
	require.NoError(f.t, admin.RunCommand(ctx, bson.D{{Key: "fsync", Value: 1}, {Key: "lock", Value: true}}).Err())
	awaitLag(true)
	require.NoError(f.t, admin.RunCommand(ctx, bson.M{"fsyncUnlock": 1}).Err())
	awaitLag(false)
	p.Close()

	p = f.beginPurge(jobBelow(firstMid + 2))
	require.Equal(f.t, len(set.Members), f.purgeWhole(p, timeline))
	p.Close()
}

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
	job := jobBelow(below)
	job.Pace = func(context.Context) error {
		for _, write := range writes {
			write()
		}
		writes = nil
		return nil
	}
	session := f.beginPurge(job)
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
