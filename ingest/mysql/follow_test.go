package mysql

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	sqldriver "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/ingest"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/internal/fault"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// testbed is a server that the cases take turns on.
type testbed struct {
	url           string
	mariaDB, full bool
}

var logCases = map[string]func(*site, testbed){
	"both paths give the same events": bothPathsAgree, "odd columns": oddColumns, "character sets": characterSets,
	"updates and deletes": updatesAndDeletes, "versions": versionsRepeat, "compression": compression,
	"partial images": partialImages, "statement format": statementFormat, "XA": xaTransactions, "savepoints": savepoints,
	"tables come and go": tablesComeAndGo, "harmless DDL": harmlessDDL, "old install": oldInstall,
	"reordered columns": reorderedColumns, "unlogged DDL": unloggedDDL, "grants": grants, "advice": advice, "reading": reading,
	"large events": largeEvents, "any order of ids": anyOrderOfIDs, "tables change between reads": tablesChangeBetweenReads,
	"system versioning": systemVersioning, "cascades": cascades, "converted while behind": convertedWhileBehind, "no grants": noGrants,
}

func TestLog(t *testing.T) {
	servers := map[string]func(*testing.T) testbed{
		"MySQL": func(t *testing.T) testbed { return testbed{url: testenv.PrivateMySQL(t, "--local-infile").URL()} },
		"MySQL with GTIDs and full metadata": func(t *testing.T) testbed {
			return testbed{full: true, url: testenv.PrivateMySQL(t, append(withGTIDs, "--local-infile", "--binlog-row-metadata=FULL", "--binlog-rows-query-log-events")...).URL()}
		},
		"MariaDB": func(t *testing.T) testbed { return testbed{mariaDB: true, url: testenv.PrivateMariaDB(t).URL()} },
	}
	for name, start := range servers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := start(t)
			for name, run := range logCases {
				t.Run(name, func(t *testing.T) { run(newSite(t, bed.url), bed) })
			}
			t.Run("lost log", func(t *testing.T) { lostLog(newSite(t, bed.url), bed) })
		})
	}
}

var withGTIDs = []string{"--gtid-mode=ON", "--enforce-gtid-consistency=ON"}

func bothPathsAgree(s *site, _ testbed) {
	log := s.logOf(
		"INSERT INTO t_messages_0 (_mid, _data, _searchable_key, _to) VALUES (1, "+hi+", '你好😀', 'alice')",
		"INSERT INTO t_messages_0 (_mid, _data, _type, _target, _line) VALUES (2, x'b5bcafbfd5d4fdbe', 1, 'team', -3)",
		"INSERT INTO t_user_messages_0 (_mid, _directing, _cont_type) VALUES (1, 1, 1), (3, 0, 80)",
		"INSERT INTO t_group_messages_0 (_mid, _to) VALUES (4, NULL), (5, ''), (6, x'0a01')",
		"CREATE TABLE t_messages_0_old LIKE t_messages_0", "INSERT INTO t_messages_0_old SELECT * FROM t_messages_0")
	want := []string{
		`body 1 {Type:0 Line:0 Target:alice|bob} "bob" "alice" 1 0 0801120268694003 "你好😀"`,
		`body 2 {Type:1 Line:-3 Target:team} "bob" "" 1 0 0801120268694003 ""`,
		`row 1 {Type:0 Line:0 Target:alice|bob} "alice" "bob" 1 super=false directed=true`,
		`row 3 {Type:0 Line:0 Target:alice|bob} "alice" "bob" 80 super=false directed=false`,
		`row 4 {Type:1 Line:0 Target:team} "" "team" 0 super=true directed=false`,
		`row 5 {Type:1 Line:0 Target:team} "" "team" 0 super=true directed=false`,
		`row 6 {Type:1 Line:0 Target:team} "" "team" 0 super=true directed=true`,
	}
	assert.Equal(s.t, want, contents(log.batch()))
	assert.Equal(s.t, want, contents(s.readAll()))

	from := s.head()
	newSite(s.t, s.url).exec(deliver(7), "TRUNCATE t_messages_0")
	assert.Empty(s.t, s.replay(from, firstVersion).summary(), "another database")
}

func oddColumns(s *site, _ testbed) {
	var members []string
	for i := range 300 {
		members = append(members, fmt.Sprintf("'m%d'", i))
	}
	extras := [][2]string{
		{"DECIMAL(30,11)", "-1234567890123456789.01234567891"}, {"DECIMAL(3,0) UNSIGNED", "7"}, {"FLOAT", "1.5"}, {"DOUBLE", "2.5"},
		{"BIT(1)", "1"}, {"BIT(17)", "5"}, {"YEAR", "2024"}, {"DATE", "'2024-02-29'"}, {"TIME(3)", "'-10:00:00.5'"},
		{"DATETIME(6)", "NOW(6)"}, {"TIMESTAMP(1) NULL", "NOW(1)"}, {"SMALLINT", "-2"}, {"MEDIUMINT UNSIGNED", "3"},
		{"ENUM(" + strings.Join(members, ",") + ")", "'m299'"}, {"SET(" + strings.Join(members[:20], ",") + ")", "'m1,m19'"},
		{"CHAR(3)", "'abc'"}, {"CHAR(255)", "REPEAT('é', 255)"}, {"BINARY(4)", "'a'"}, {"VARBINARY(9)", "'a'"},
		{"TINYBLOB", "'a'"}, {"MEDIUMTEXT CHARSET koi8r", "'a'"}, {"LONGBLOB", "REPEAT('a', 70000)"},
		{"JSON", `'{"a":[1]}'`}, {"POINT", "POINT(1, 2)"}, {"INT", "NULL"},
	}
	var added, values []string
	for i, extra := range extras {
		added = append(added, fmt.Sprintf("ADD x%d %s AFTER id", i, extra[0]))
		values = append(values, fmt.Sprintf("x%d = %s", i, extra[1]))
	}
	s.exec("ALTER TABLE t_user_messages_0 "+strings.Join(added, ", "),
		`ALTER TABLE t_user_messages_0 MODIFY id INT UNSIGNED NOT NULL, MODIFY _type TINYINT UNSIGNED, MODIFY _dt DATETIME(3),
			MODIFY _uid VARCHAR(64) CHARSET gbk, MODIFY _target CHAR(100) CHARSET latin1, ADD twice BIGINT AS (_seq * 2) VIRTUAL AFTER _seq`)
	from := s.head()
	s.exec("INSERT INTO t_user_messages_0 SET id = 4294967295, _mid = 1, _uid = '张三', _type = 255, _target = 'é€', _cont_type = 9, " +
		"_dt = '2025-03-15 12:00:00.999', " + strings.Join(values, ", "))
	want := []string{`row 1 {Type:255 Line:0 Target:é€} "张三" "é€" 9 super=false directed=false`}
	assert.Equal(s.t, want, contents(s.readAll()))
	s.exec("DELETE FROM t_user_messages_0")

	log := s.replay(from, firstVersion)
	require.Equal(s.t, "+1, -1, end", log.summary())
	assert.Equal(s.t, want, contents(log.batch()))
	age := log.changes[1].deletion.Age
	assert.Equal(s.t, []int64{1, defaultWritten, 4294967295}, []int64{age.Mid, age.Written, age.Row})
}

// Every character that the server can store must come out of the log as the server converts it.
func characterSets(s *site, _ testbed) {
	var all strings.Builder
	for r := rune(1); r <= 0xffff; r++ {
		all.WriteRune(r)
	}
	s.exec("SET SESSION sql_mode = ''")
	from := s.head()
	charsets := []string{"latin1", "gbk", "ucs2", "utf16", "utf16le", "utf32", "utf8mb3"}
	for i, charset := range charsets {
		table := wildfire.BodyTable.Table(i + 1)
		s.exec("CREATE TABLE "+table+strings.Replace(bodyColumns, "TEXT", "MEDIUMTEXT CHARSET "+charset, 1),
			fmt.Sprintf("INSERT INTO %s (_mid, _data, _searchable_key) VALUES (%d, '', CONVERT(_utf8mb4 x'%x' USING %s))", table, i, all.String()+"😀", charset))
	}
	logged, read := s.replay(from, firstVersion).batch(), s.readAll()
	require.Len(s.t, logged.Bodies, len(charsets))
	for _, body := range read.Bodies {
		assert.Contains(s.t, body.SearchableKey, "é")
		assert.True(s.t, body.SearchableKey == logged.Bodies[body.Mid].SearchableKey, charsets[body.Mid])
	}
	s.exec("ALTER TABLE t_user_messages_0 MODIFY _uid VARCHAR(64) CHARSET sjis DEFAULT 'a'")
	log := s.logOf(deliver(1))
	require.Equal(s.t, "unreadable t_user_messages_0", log.summary())
	assert.Contains(s.t, log.changes[0].problem.Remedy, "utf8mb4")
}

func updatesAndDeletes(s *site, bed testbed) {
	recent := wildfiretest.NewMid(time.Now().AddDate(0, -34, 0), 1, 1)
	s.exec(deliver(1), "INSERT INTO t_messages_0 (_mid, _data) VALUES (1, "+hi+")",
		fmt.Sprintf("INSERT INTO t_group_messages_0 (_mid, _dt) VALUES (%d, 1742040000999)", recent))
	from := s.head()
	before, _ := s.Now(s.t.Context())
	s.exec("UPDATE t_user_messages_0 SET _seq = 5", "UPDATE t_user_messages_0 SET _uid = 'bob'", "UPDATE t_user_messages_0 SET _cont_type = 80",
		"UPDATE t_messages_0 SET _data = x'0850'", "UPDATE t_messages_0 SET _mid = 2",
		"BEGIN", "DELETE FROM t_messages_0", "DELETE FROM t_group_messages_0", "COMMIT")
	after, _ := s.Now(s.t.Context())
	log := s.replay(from, firstVersion)
	require.Equal(s.t, fmt.Sprintf("+1, -1, +1, end, -1, +1, end, +body 1, -body 1, +body 2, end, -body 2, -%d, end", recent), log.summary())
	assert.Equal(s.t, "alice", log.changes[1].delivery.User)

	old, young := log.changes[11].deletion, log.changes[12].deletion
	assert.Equal(s.t, []any{"t_messages_0", true, int64(defaultWritten), int64(1)}, []any{old.Table, schema.MidTime(old.Age.Mid).Before(old.KeptFrom), old.Age.Written, old.Age.Row})
	assert.Equal(s.t, []any{false, recent}, []any{schema.MidTime(young.Age.Mid).Before(young.KeptFrom), young.Age.Mid})
	if bed.mariaDB {
		before = before.Truncate(time.Second)
	}
	assert.WithinRange(s.t, old.At, before, after)
}

func versionsRepeat(s *site, _ testbed) {
	s.exec("CREATE TABLE other (n INT)")
	from := s.head()
	live, _ := s.followLive(from)
	var stops []mark
	for _, step := range [][]string{
		{deliver(1), "INSERT INTO other VALUES (1)", "FLUSH BINARY LOGS"},
		{"BEGIN", deliver(2), "UPDATE t_user_messages_0 SET _line = 1", "COMMIT", "TRUNCATE t_messages_0"},
		{"RENAME TABLE t_messages_0 TO t_messages_1", deliver(3)},
	} {
		stops = append(stops, live.last())
		s.exec(step...)
		s.awaitReadThroughNow(live)
	}
	end := live.last()
	require.Equal(s.t, "+1, +2, -1, +1, -2, +2, end, emptied t_messages_0, emptied t_messages_0, filled t_messages_1, +3", live.summary())
	for _, stop := range stops {
		assert.Equal(s.t, ingest.Resumption{Position: stop.position}, s.resume(stop.position))
		again := s.replay(stop.position, stop.version)
		require.Len(s.t, again.changes, end.changes-stop.changes)
		for i, c := range again.changes {
			assert.Equal(s.t, live.changes[stop.changes+i].version, c.version)
		}
		assert.Equal(s.t, end.version, again.last().version)
	}
	reached, _ := parsePosition(end.position)
	head, _ := parsePosition(s.head())
	assert.Equal(s.t, head.GTIDs, reached.GTIDs)
	assert.Equal(s.t, head.Created, reached.Created)
}

// manyRows inserts the mids 1 to 10^digits.
func manyRows(into, values string, digits int) string {
	sum, from := "1", []string{}
	for i := range digits {
		sum += fmt.Sprintf(" + d%d.n * POW(10, %d)", i, i)
		from = append(from, fmt.Sprintf("(SELECT 0 n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 "+
			"UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9) d%d", i))
	}
	return "INSERT INTO " + into + " SELECT " + sum + values + " FROM " + strings.Join(from, ", ")
}

func compression(s *site, bed testbed) {
	if bed.mariaDB {
		s.exec("SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10")
		defer s.exec("SET GLOBAL log_bin_compress = OFF")
	} else {
		s.exec("SET SESSION binlog_transaction_compression = ON")
	}
	log := s.logOf("BEGIN", deliver(1), "UPDATE t_user_messages_0 SET _seq = 1", "UPDATE t_user_messages_0 SET _seq = 2",
		"DELETE FROM t_user_messages_0", "COMMIT", "TRUNCATE TABLE t_user_messages_0")
	assert.Equal(s.t, "+1, +1, +1, -1, end, emptied t_user_messages_0", log.summary())

	log = s.logOf(manyRows("t_user_messages_0 (_mid)", "", 4))
	assert.Len(s.t, log.changes, 10_000)
	assert.Equal(s.t, contents(s.readAll()), contents(log.batch()))
}

func partialImages(s *site, bed testbed) {
	s.exec("ALTER TABLE t_user_messages_0 ADD extra JSON", deliver(1), deliver(2), "UPDATE t_user_messages_0 SET extra = JSON_OBJECT('a', REPEAT('x', 200), 'b', 1)",
		"INSERT INTO t_messages_0 (_mid, _data) VALUES (1, "+hi+")")
	if !bed.mariaDB {
		log := s.logOf("SET SESSION binlog_row_value_options = PARTIAL_JSON", "UPDATE t_user_messages_0 SET extra = JSON_SET(extra, '$.b', 2), _cont_type = 3")
		require.Equal(s.t, "+1, +2", log.summary())
		assert.Equal(s.t, contents(s.readAll())[1:], contents(log.batch()))
	}
	log := s.logOf("SET SESSION binlog_row_image = NOBLOB", "UPDATE t_user_messages_0 SET _seq = 1", "UPDATE t_messages_0 SET _line = 1",
		"SET SESSION binlog_row_image = MINIMAL", "DELETE FROM t_user_messages_0")
	require.Equal(s.t, "+1, +2, unreadable t_messages_0, unreadable t_user_messages_0", log.summary())
	assert.Contains(s.t, log.changes[2].problem.Remedy, "binlog_row_image = FULL")
}

func statementFormat(s *site, _ testbed) {
	s.exec("CREATE TABLE other (n BIGINT)", "CREATE TABLE wired (n BIGINT)", "CREATE VIEW inbox AS SELECT _mid FROM t_user_messages_0",
		"CREATE FUNCTION send() RETURNS INT DETERMINISTIC BEGIN "+deliver(9)+"; RETURN 1; END",
		"CREATE TRIGGER wire AFTER INSERT ON wired FOR EACH ROW SET @sent = send()", "SET SESSION binlog_format = STATEMENT")
	file := s.t.TempDir() + "/rows"
	require.NoError(s.t, os.WriteFile(file, []byte("5\n"), 0o600))
	sqldriver.RegisterLocalFile(file)
	from := s.head()
	s.exec("INSERT INTO other SELECT _mid FROM t_user_messages_0", "UPDATE other SET n = RAND()", "LOAD DATA LOCAL INFILE '"+file+"' INTO TABLE other",
		deliver(1), "LOAD DATA LOCAL INFILE '"+file+"' INTO TABLE t_group_messages_0 (_mid)",
		"DELETE m FROM other JOIN t_messages_0 m ON n = _mid", "INSERT INTO wired VALUES (1)", "DO send()", "INSERT INTO inbox VALUES (2)")
	log := s.replay(from, firstVersion)
	require.Equal(s.t, "unreadable t_user_messages_0, unreadable t_group_messages_0, unreadable t_messages_0, unreadable, unreadable, unreadable", log.summary())

	var halt *fault.Halt
	require.ErrorAs(s.t, s.followUntilNow(from, firstVersion, &recorder{strict: true}), &halt)
	assert.Contains(s.t, halt.Remedy, "binlog_format = ROW")
	assert.Contains(s.t, halt.Remedy, fault.RepairCommand)
}

func xa(name string, statements ...string) []string {
	return append(append([]string{"XA START '" + name + "'"}, statements...), "XA END '"+name+"'", "XA PREPARE '"+name+"'")
}

func xaTransactions(s *site, bed testbed) {
	s.exec("CREATE TABLE other (n INT)")
	slow, foreign := openSite(s.t, s.url), openSite(s.t, s.url)
	from := s.head()
	s.exec(append(xa("undone", deliver(1)), "XA ROLLBACK 'undone'", "XA START 'one'", deliver(2), "XA END 'one'", "XA COMMIT 'one' ONE PHASE")...)
	foreign.exec(xa("foreign", "INSERT INTO other VALUES (1)")...)
	first := s.replay(from, firstVersion)
	require.Equal(s.t, "+2", first.summary())

	slow.exec(xa("slow", deliver(3))...)
	s.exec(deliver(4))
	pending := s.replay(first.last().position, first.last().version)
	require.Equal(s.t, "+4", pending.summary())
	amid := s.head()
	slow.exec("XA COMMIT 'slow'")
	foreign.exec("XA COMMIT 'foreign'")
	settled := s.replay(pending.last().position, pending.last().version)
	require.Equal(s.t, "+4, +3", settled.summary())
	assert.Equal(s.t, pending.changes[0].version, settled.changes[0].version)
	assert.Equal(s.t, "unreadable, unreadable", s.replay(amid, firstVersion).summary())

	if bed.full { // once is enough for this much data
		huge := manyRows("t_messages_0 (_mid, _data)", ", REPEAT('a', 36000)", 3)
		assert.Equal(s.t, "unreadable", s.logOf(append(xa("huge", huge), "XA COMMIT 'huge'")...).summary())
		assert.Len(s.t, s.logOf("BEGIN", deliver(5), "SAVEPOINT s", "DELETE FROM t_messages_0", "COMMIT").changes, 1002)
	}
}

func savepoints(s *site, bed testbed) {
	s.exec("CREATE TABLE other (n INT) ENGINE MyISAM")
	unsafe := "INSERT INTO other VALUES (1)"
	if bed.full { // GTIDs forbid the write that makes the server log a rollback
		unsafe = "DO 0"
	}
	log := s.logOf("BEGIN", deliver(1), "SAVEPOINT a", deliver(2), "SAVEPOINT `b c`", deliver(3), unsafe, "ROLLBACK TO `B C`", deliver(4), "COMMIT",
		"BEGIN", deliver(5), unsafe, "ROLLBACK")
	assert.Equal(s.t, "+1, +2, +4", log.summary())
	log = s.logOf("BEGIN", "SAVEPOINT first", deliver(6), unsafe, "ROLLBACK TO first", deliver(7), "COMMIT")
	assert.Equal(s.t, "+7", log.summary())

	if bed.mariaDB { // MySQL leaves what an XA transaction rolls back out of its log
		huge := manyRows("t_messages_0 (_mid, _data)", ", REPEAT('a', 36000)", 3)
		log = s.logOf(append(xa("overflowing", deliver(8), "SAVEPOINT a", huge, unsafe, "ROLLBACK TO a"), "XA COMMIT 'overflowing'")...)
		assert.Equal(s.t, "unreadable", log.summary())
	}
}
