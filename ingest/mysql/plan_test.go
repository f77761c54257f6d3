package mysql

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/testenv"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// idOrders give the id of the nth oldest of a table's rows.
var idOrders = map[string]func(random *rand.Rand, n, rows int) int{
	"dense":    func(_ *rand.Rand, n, _ int) int { return 1 + n },
	"reversed": func(_ *rand.Rand, n, rows int) int { return rows - n },
	"stepped":  func(_ *rand.Rand, n, _ int) int { return 1 + n*(maxIDStep+1) },
	"shuffled": func(_ *rand.Rand, n, rows int) int { return 1 + n*7919%rows },
	"reset":    func(_ *rand.Rand, n, rows int) int { return 1 + (n+rows/3)%rows },
	"extremes": func(_ *rand.Rand, n, _ int) int { return []int{math.MinInt64 + n, math.MaxInt64 - n}[n/50%2] },
	"recalls": func(random *rand.Rand, n, rows int) int {
		if random.IntN(20) == 0 {
			return 1 + rows + n
		}
		return 1 + n
	},
}

var oddTimelines = []string{
	"COMMENT 'as Wildfire makes it'", "DROP INDEX by_mid", "DROP INDEX by_mid, ADD INDEX `by``mid` (_mid DESC, _uid)",
	"DROP PRIMARY KEY", "DROP PRIMARY KEY, ADD PRIMARY KEY (_mid, id)", "DROP _directing, DROP _cont_type",
}

func anyOrderOfIDs(s *site, _ testbed) {
	const rows, mids = 400, 200
	random := rand.New(rand.NewPCG(6, 6))
	written := map[string]int64{}
	table := 0
	fill := func(order, oddity string) {
		table++
		name := wildfire.UserTable.Table(table)
		var values []string
		for n := range rows {
			user, mid := fmt.Sprintf("%s %d in %d", order, n, table), int64(n*mids/rows+random.IntN(3))
			written[user] = mid
			values = append(values, fmt.Sprintf("(%d, %d, '%s')", idOrders[order](random, n, rows), mid, user))
		}
		s.exec("CREATE TABLE "+name+strings.Replace(userColumns, "INT NOT NULL AUTO_INCREMENT", "BIGINT NOT NULL", 1), "ALTER TABLE "+name+" "+oddity,
			"INSERT INTO "+name+" (id, _mid, _uid) VALUES "+strings.Join(values, ","))
	}
	for _, order := range slices.Sorted(maps.Keys(idOrders)) {
		fill(order, oddTimelines[0])
	}
	for _, oddity := range oddTimelines[1:] {
		fill("recalls", oddity)
	}
	for range 40 {
		from := random.Int64N(mids+10) - 5
		asked := schema.MidRange{From: from, To: from + 1 + random.Int64N(1+random.Int64N(mids))}
		want, got := map[string]int64{}, map[string]int64{}
		for user, mid := range written {
			if asked.Contains(mid) {
				want[user] = mid
			}
		}
		batch, err := s.Read(s.t.Context(), nil, asked, 1<<30)
		require.NoError(s.t, err)
		for _, row := range batch.Deliveries {
			got[row.User] = row.Mid
		}
		require.Equal(s.t, want, got, "%+v", asked)
		require.Len(s.t, batch.Deliveries, len(want))
	}
}

func tablesChangeBetweenReads(s *site, bed testbed) {
	t, ctx := s.t, s.t.Context()
	s.exec(manyRows("t_user_messages_0 (_mid)", "", 2))
	tables, err := s.shapedTables(ctx, []string{"t_user_messages_0"})
	require.NoError(t, err)
	ids, err := s.listIDs(ctx, tables, schema.AllMids, 1<<20)
	require.NoError(t, err)
	require.Len(t, *ids[tables[0]], 100)
	s.exec("UPDATE t_user_messages_0 SET id = id + 1000 WHERE _mid = 50")
	batch, err := s.fetch(ctx, tables, schema.AllMids, ids, 1<<20)
	require.NoError(t, err)
	assert.Len(t, batch.Deliveries, 100, "a row got another id after it was listed")

	hide := "ALTER INDEX by_mid INVISIBLE"
	if bed.mariaDB {
		hide = "ALTER INDEX by_mid IGNORED"
	}
	for _, change := range []string{"MODIFY id INT NOT NULL, DROP PRIMARY KEY", hide, "DROP INDEX by_mid", "DROP _directing"} {
		s.shapes = shapeCache{}
		s.readAll()
		s.exec("ALTER TABLE t_user_messages_0 " + change)
		assert.Len(t, s.readAll().Deliveries, 100, change)
	}
	s.exec("ALTER TABLE t_user_messages_0 ADD _directing TINYINT NOT NULL DEFAULT 1", "CREATE TABLE t_user_messages_1 "+userColumns,
		"INSERT INTO t_user_messages_1 (_mid, _directing) VALUES (1, 1)")
	rows := s.readAll().Deliveries
	require.Len(t, rows, 101)
	assert.True(t, rows[0].Directed && rows[100].Directed)
}

func TestAReadTouchesOnlyItsRangeWhateverTheStatisticsSay(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t))
	s.exec(manyRows("t_user_messages_0 (_mid)", "", 4), manyRows("t_messages_0 (_mid, _data)", ", ''", 4), manyRows("t_group_messages_0 (_mid)", "", 4))
	fetched := func() uint64 {
		rows, err := query(t.Context(), s.writer, "SELECT SUM(count_fetch) FROM performance_schema.table_io_waits_summary_by_table WHERE object_schema = DATABASE()")
		require.NoError(t, err)
		return number(rows[0][0])
	}
	// Listing the ids sees each timeline row once more.
	for believed, want := range map[int]int{0: 1500, 1: 1500, fewRows: 2000, 400: 2000, 10_000: 2000} {
		for _, table := range []string{"t_user_messages_0", "t_messages_0", "t_group_messages_0"} {
			s.exec("ALTER TABLE "+table+" STATS_AUTO_RECALC = 0", "ANALYZE TABLE "+table,
				fmt.Sprintf("UPDATE mysql.innodb_table_stats SET n_rows = %d, clustered_index_size = 1 WHERE database_name = DATABASE() AND table_name = '%s'", believed, table),
				"FLUSH TABLES "+table)
		}
		s.shapes = shapeCache{}
		before := fetched()
		batch, err := s.Read(t.Context(), nil, schema.MidRange{From: 5000, To: 5500}, 1<<30)
		require.NoError(t, err)
		require.Equal(t, 1500, batch.Rows())
		assert.InDelta(t, want, fetched()-before, 10, "with statistics of %d rows", believed)
	}
}
