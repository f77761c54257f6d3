package mysql

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/internal/freeport"
	"wfarchive/schema"
)

func reading(s *site, _ testbed) {
	t, ctx := s.t, s.t.Context()
	s.exec(manyRows("t_user_messages_0 (_mid)", "", 3), "ANALYZE TABLE t_user_messages_0",
		"INSERT INTO t_messages_0 (id, _mid, _data, _dt) VALUES (7, 5000, '', '2025-03-15 12:00:01'), (8, 2000, '', '2020-01-01')",
		"INSERT INTO t_group_messages_0 (_mid, _dt) VALUES (3000, 9000), (3001, 1)")

	batch, err := s.Read(ctx, nil, schema.MidRange{From: 999, To: 3001}, 1<<20)
	require.NoError(t, err)
	assert.Len(t, batch.Deliveries, 3)
	require.Len(t, batch.Bodies, 1)
	assert.Equal(t, schema.SavedVersion(&schema.Age{Written: 1577836800, Row: 8}), batch.Bodies[0].Version)

	for _, c := range []struct {
		tables     []string
		from, want int64
	}{{nil, -5, 1}, {nil, 1001, 2000}, {[]string{"t_group_messages_0", "t_messages_9"}, 0, 3000}, {nil, 5001, 0}, {[]string{"t_messages_9"}, 0, 0}} {
		mid, found, err := s.NextMid(ctx, c.tables, schema.MidRange{From: c.from, To: 9000})
		require.NoError(t, err)
		assert.Equal(t, []any{c.want, c.want != 0}, []any{mid, found})
	}
	estimate, err := s.EstimateRows(ctx, []string{"t_user_messages_0"})
	require.NoError(t, err)
	assert.InDelta(t, 1000, estimate, 300)

	s.exec("ALTER TABLE t_messages_0 DROP _from")
	_, err = s.Read(ctx, nil, schema.AllMids, 1<<20)
	assert.Equal(t, restoreColumns, remedyOf(t, err))
}

func TestTablesDroppedDuringARead(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t))
	s.exec(deliver(1))
	for _, dropped := range []string{"t_messages_0", "t_group_messages_0"} {
		var seen []string
		require.NoError(t, s.selectEach(t.Context(), nil, func(table string, _ shape) string {
			s.exec("DROP TABLE IF EXISTS " + dropped)
			return "SELECT * FROM " + s.qualified(table)
		}, func(table string, _ row) { seen = append(seen, table) }))
		assert.Equal(t, []string{"t_user_messages_0"}, seen)
	}
}

func TestOpenNamesTheCauseAndNoPassword(t *testing.T) {
	t.Parallel()
	address := testenv.MySQL(t)
	for bad, want := range map[string]string{
		"mysql://user:s3cret@127.0.0.1:1:x/%zz":                                                   "not of the form",
		"mysql://user:12/s3cret@127.0.0.1/wfchat":                                                 "percent-encode",
		"mysql://user:s3cret@127.0.0.1":                                                           "names no database",
		"mysql://user:s3cret@127.0.0.1/wfchat?ssl=1":                                              `unknown parameter "ssl"`,
		address + "?tls=true;tls-ca=ca.pem":                                                       "percent-encode",
		"mysql://user:s3cret@" + unusedAddress(t) + "/wfchat":                                     "cannot reach MySQL",
		editURL(t, address, func(u *url.URL) { u.User = url.UserPassword("stranger", "s3cret") }): "refused the user",
		editURL(t, address, func(u *url.URL) { u.Path = "/absent" }):                              "has no database",
	} {
		_, err := Open(t.Context(), bad)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "s3cret")
		assert.NotContains(t, err.Error(), "\n")
	}
}

func unusedAddress(t *testing.T) string {
	port, err := freeport.Reserve()
	require.NoError(t, err)
	t.Cleanup(func() { _ = port.Close() })
	return port.Addr()
}

func TestLargeTablesNeedAnIndex(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t, testenv.MySQL(t)), t.Context()
	s.exec("ALTER TABLE t_user_messages_0 STATS_AUTO_RECALC = 0, DROP INDEX by_mid", deliver(1), "ANALYZE TABLE t_user_messages_0",
		fmt.Sprintf("UPDATE mysql.innodb_table_stats SET n_rows = %d WHERE database_name = DATABASE() AND table_name = 't_user_messages_0'", 2*unindexedLimit),
		"FLUSH TABLES t_user_messages_0")
	_, _, err := s.NextMid(ctx, nil, schema.AllMids)
	assert.Contains(t, remedyOf(t, err), "wfarchive doctor")
	_, err = s.Read(ctx, nil, schema.AllMids, 1<<20)
	assert.Contains(t, remedyOf(t, err), "wfarchive doctor")
	findings := s.Diagnose(ctx)
	require.Equal(t, fault.Failed, findings[len(findings)-1].Verdict)

	s.exec(remedyOf(t, s.checkIndexes(ctx, nil)))
	s.shapes = shapeCache{}
	assert.Len(t, s.readAll().Deliveries, 1)
}
