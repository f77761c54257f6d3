package archive_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/archive/pending"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

func openFresh(t *testing.T) *archive.Archive {
	a, err := migrate.Open(t.Context(), testenv.ClickHouse(t))
	require.NoError(t, err)
	t.Cleanup(func() { _ = a.Close() })
	return a
}

// randomEvents edits, recalls and deletes messages whose bodies or rows may lack their conversation.
func randomEvents(random *rand.Rand) (events []*schema.Batch) {
	version := schema.NextEpoch(0, time.Now())
	next := func() uint64 { version += 16; return version }
	for i := range int64(40) {
		mid := schema.FirstMid(time.Date(2020+int(i%5), 1, 1, 0, 0, 0, 0, time.UTC)) + i
		bare := random.IntN(3) == 0
		for range 1 + random.IntN(4) {
			body := &schema.Body{Mid: mid, Version: next(), Sender: "alice", ConvTarget: "alice|bob", ContentType: 1, Data: []byte{byte(random.IntN(3))}}
			switch random.IntN(6) {
			case 0:
				body.ContentType, body.Data = wildfire.RecallType, []byte("recall")
			case 1:
				body.DeletedAt, body.ContentType, body.Data = 1, 0, nil
			}
			if bare {
				body.ConvTarget = ""
			}
			events = append(events, &schema.Batch{Bodies: []*schema.Body{body}})
		}
		for _, user := range []string{"alice", "bob"} {
			row := &schema.Delivery{Mid: mid, Version: next(), User: user, ConvTarget: []string{"alice|bob", "bob"}[random.IntN(2)], RowRef: random.Uint64()}
			row.Normalize()
			events = append(events, &schema.Batch{Deliveries: []*schema.Delivery{row}})
			if random.IntN(4) == 0 {
				events = append(events, &schema.Batch{Deliveries: []*schema.Delivery{{Version: next(), RowRef: row.RowRef, DeletedAt: 1}}})
			}
		}
	}
	return events
}

func contents(t *testing.T, a *archive.Archive) (rows []string) {
	for _, table := range []string{"bodies", "timelines"} {
		require.NoError(t, a.Each(t.Context(), func(row clickhouse.Rows) error {
			rows = append(rows, "")
			return row.Scan(&rows[len(rows)-1])
		}, "SELECT toString(tuple(* EXCEPT '_at$', deleted_at)) AS row FROM "+table+" FINAL ORDER BY row"))
	}
	return rows
}

func TestEventsInAnyOrderAndNumberGiveOneArchive(t *testing.T) {
	for seed := range uint64(2) {
		random := rand.New(rand.NewPCG(seed, 0))
		events := randomEvents(random)
		apply := func(events []*schema.Batch, perBatch int) []string {
			a := openFresh(t)
			for some := range slices.Chunk(events, perBatch) {
				batch := new(schema.Batch)
				for _, event := range some {
					batch.Append(event.CloneVT())
				}
				require.NoError(t, a.Write(t.Context(), batch))
				require.NoError(t, pending.Resolve(t.Context(), a, time.Hour))
			}
			// A delete waits for its row, which may have waited for its body.
			require.NoError(t, pending.Resolve(t.Context(), a, time.Hour))
			require.NoError(t, pending.FileBodies(t.Context(), a, 0))
			return contents(t, a)
		}
		want := apply(events, len(events))
		require.Greater(t, len(want), 120)
		shuffled := slices.Concat(events, events[:len(events)/2])
		random.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
		require.Equal(t, want, apply(shuffled, 50), "seed %d", seed)
	}
}

func TestOneBatchMaySpanAnyYears(t *testing.T) {
	a, batch := openFresh(t), new(schema.Batch)
	for year := range 130 {
		mid := schema.FirstMid(time.Date(2019+year, 1, 1, 0, 0, 0, 0, time.UTC))
		batch.Bodies = append(batch.Bodies, &schema.Body{Mid: mid, ConvTarget: "a|b", SearchableKey: fmt.Sprint("\xff not UTF-8 ", year)})
	}
	require.NoError(t, a.Write(t.Context(), batch))
	require.Len(t, contents(t, a), 130)
}

func TestRolesMayMigrateAtOnceButNotBackwards(t *testing.T) {
	url := testenv.ClickHouse(t)
	ids := make([]string, 3)
	var roles sync.WaitGroup
	for i := range ids {
		roles.Go(func() {
			a, err := migrate.Open(t.Context(), url)
			if err == nil {
				ids[i], err = a.ID(t.Context())
				_ = a.Close()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	roles.Wait()
	require.Len(t, slices.Compact(ids), 1)

	require.NoError(t, testenv.OpenClickHouse(t, url).Exec(t.Context(), "INSERT INTO migrations (version_id, is_applied) VALUES (99999, 1)"))
	_, err := migrate.Open(t.Context(), url)
	require.True(t, fault.IsHalt(err), err)
	require.ErrorContains(t, err, "upgrade wfarchive")
}
