package pending_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/archive/pending"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema"
)

func TestAPersonsDeleteOvertakesAPurge(t *testing.T) {
	a, ctx := openFresh(t), t.Context()
	const rows, persons = 1000, 500
	version := schema.NextEpoch(0, time.Now())
	written, deleted := new(schema.Batch), new(schema.Batch)
	for i := range uint64(rows) {
		sent := time.Now().AddDate(-2, 0, 0)
		if i == persons {
			sent = time.Now()
		}
		row := &schema.Delivery{Mid: schema.FirstMid(sent) + int64(i), Version: version + i, User: "bob", ConvTarget: "alice|bob", RowRef: i + 1}
		row.Normalize()
		written.Deliveries = append(written.Deliveries, row)
		deleted.Deliveries = append(deleted.Deliveries, &schema.Delivery{
			RowRef: row.RowRef, Version: row.Version + rows, DeletedAt: 1, Summary: &schema.DeleteSummary{Oldest: &schema.Age{Written: sent.Unix()}},
		})
	}
	recent := pending.Watch(a)
	require.NoError(t, a.Write(ctx, written))
	require.NoError(t, a.Write(ctx, deleted))
	hidden := func() (refs []uint64) {
		require.NoError(t, a.QueryRow(ctx, "SELECT groupArray(row_ref) FROM timelines FINAL WHERE deleted_at != 0").Scan(&refs))
		return refs
	}

	require.NoError(t, recent.ResolveUrgent(ctx))
	require.Equal(t, []uint64{persons + 1}, hidden())
	require.NoError(t, pending.Resolve(ctx, a, time.Hour))
	require.Len(t, hidden(), rows)
}

func TestResolvingADeleteDoesNotStoreAnErasedRowAnew(t *testing.T) {
	a, ctx := openFresh(t), t.Context()
	require.NoError(t, a.Exec(ctx, "SYSTEM STOP MERGES timelines"))
	version := schema.NextEpoch(0, time.Now())
	for i, user := range []string{"alice", "bob"} {
		row := &schema.Delivery{Mid: schema.FirstMid(time.Now().Add(-time.Hour)), Version: version, User: user, ConvTarget: "alice|bob", RowRef: uint64(i) + 1}
		row.Normalize()
		require.NoError(t, a.Write(ctx, &schema.Batch{Deliveries: []*schema.Delivery{row, {RowRef: row.RowRef, Version: version + 1, DeletedAt: 1}}}))
	}
	now := time.Now().UnixMilli()
	require.NoError(t, a.Record(ctx, &schema.Decision{Id: "e", Kind: schema.Decision_ERASE, User: "bob", At: now, Until: now}))
	time.Sleep(archive.RulesLife)

	require.NoError(t, pending.Resolve(ctx, a, time.Hour))
	var deleters []string
	require.NoError(t, a.QueryRow(ctx, "SELECT groupArray(user_id) FROM timelines WHERE deleted_at != 0").Scan(&deleters))
	require.Equal(t, []string{"alice"}, deleters)
}

func TestReleasedDeletesNeedNoLookUp(t *testing.T) {
	a, ctx, now := openFresh(t), t.Context(), time.Now()
	until, version := now.AddDate(-1, 0, 0), schema.NextEpoch(0, now)
	require.NoError(t, a.Record(ctx, &schema.Decision{Id: "r", Kind: schema.Decision_RELEASE, At: now.UnixMilli(), Until: until.UnixMilli()}))
	old := until.AddDate(0, -1, 0)
	for i, c := range []struct {
		sent, deleted time.Time
		written       int64
	}{
		{old, now, old.Unix()},
		{old, now, old.Unix()},
		{old, now.Add(-time.Second), old.Unix()},                    // before the release
		{until.Add(time.Minute), now, until.Add(-time.Hour).Unix()}, // by a writer whose clock was slow
		{now, now, 0}, // with an _id that tells no time
	} {
		row := &schema.Delivery{Mid: schema.FirstMid(c.sent) + int64(i), Version: version, User: "bob", ConvTarget: "alice|bob", RowRef: uint64(i) + 1}
		row.Normalize()
		require.NoError(t, a.Write(ctx, &schema.Batch{Deliveries: []*schema.Delivery{row, {
			RowRef: row.RowRef, Version: version + row.RowRef, DeletedAt: c.deleted.UnixMilli(),
			Summary: &schema.DeleteSummary{Table: "t_user_messages_0", Oldest: &schema.Age{Written: c.written}},
		}}}))
	}

	require.NoError(t, pending.Resolve(ctx, a, time.Hour))
	var found []uint64
	var waiting uint64
	require.NoError(t, a.QueryRow(ctx, `SELECT (SELECT arraySort(groupArray(row_ref)) FROM timelines WHERE deleted_at != 0),
		(SELECT count() FROM unplaced FINAL WHERE NOT settled)`).Scan(&found, &waiting))
	require.Equal(t, []uint64{3, 4, 5}, found)
	require.Zero(t, waiting)
}

func openFresh(t *testing.T) *archive.Archive {
	a, err := migrate.Open(t.Context(), testenv.ClickHouse(t))
	require.NoError(t, err)
	t.Cleanup(func() { _ = a.Close() })
	return a
}
