package seal_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/archive/pending"
	"wfarchive/internal/archive/receipt"
	"wfarchive/internal/archive/removal"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/internal/seal"
	"wfarchive/schema"
)

var (
	seed   = flag.Uint64("seed", 1, "chooses the rows that are tampered with")
	stride = flag.Int("stride", 5, "a sealer dies at every step whose number this divides")
)

type site struct {
	*seal.Sealer
	t *testing.T
}

func newSite(t *testing.T) *site {
	s := &site{t: t}
	a, err := migrate.Open(t.Context(), testenv.ClickHouse(t))
	require.NoError(t, err)
	t.Cleanup(func() { _ = a.Close() })
	s.Sealer = &seal.Sealer{Archive: a, Heads: []seal.Head{seal.FileHead(filepath.Join(t.TempDir(), "head"))}, Audit: auditlog.Commands(a)}
	return s
}

func (s *site) useKey(secret string) {
	var err error
	s.Archive.Receipts.Key, err = receipt.NewKey(strings.Repeat(secret, 20))
	require.NoError(s.t, err)
}

var (
	firstMid     = schema.FirstMid(time.Now().AddDate(0, 0, -100))
	firstVersion = schema.NextEpoch(0, time.Now())
)

// midOf spaces the messages a minute apart.
func midOf(n int) int64 { return firstMid + int64(n)*60_000<<21 }

// chats makes private messages to bob.
func chats(sender string, from, to int) *schema.Batch {
	batch := new(schema.Batch)
	for n := from; n < to; n++ {
		body := &schema.Body{Mid: midOf(n), Version: firstVersion + uint64(n), Sender: sender, ConvTarget: "bob", SearchableKey: fmt.Sprint("text ", n), Data: fmt.Append(nil, "payload ", n)}
		body.Normalize()
		batch.Bodies = append(batch.Bodies, body)
		for _, user := range []string{sender, "bob"} {
			row := &schema.Delivery{Mid: body.Mid, Version: body.Version, User: user, ConvTarget: body.ConvTarget}
			row.Normalize()
			batch.Deliveries = append(batch.Deliveries, row)
		}
	}
	return batch
}

func (s *site) write(batch *schema.Batch) {
	s.t.Helper()
	require.NoError(s.t, s.Archive.Write(s.t.Context(), batch))
}

// sql is the intruder, who has the password and no key.
func (s *site) sql(format string, args ...any) {
	s.t.Helper()
	statement := fmt.Sprintf(format, args...)
	if strings.HasPrefix(statement, "ALTER") {
		statement += " SETTINGS mutations_sync = 2"
	}
	require.NoError(s.t, s.Archive.Exec(s.t.Context(), statement))
}

func (s *site) number(query string) int64 {
	s.t.Helper()
	n, err := clickhouse.One[int64](s.t.Context(), s.Archive, "SELECT toInt64(assumeNotNull(("+query+")))")
	require.NoError(s.t, err)
	return n
}

func named(kind seal.Kind, table string, place int64) string {
	return fmt.Sprint(kind, " ", table, " ", place)
}

func (s *site) check(asked seal.Check) (found []string) {
	s.t.Helper()
	asked.Found = func(d seal.Difference) { found = append(found, named(d.Kind, d.Table, d.Place)) }
	summary, err := s.Check(s.t.Context(), asked)
	require.NoError(s.t, err)
	require.EqualValues(s.t, len(found), summary.Differences())
	return found
}

func (s *site) troubles() (codes []fault.Code) {
	troubles, err := seal.Troubles(s.t.Context(), s.Archive)
	require.NoError(s.t, err)
	for _, trouble := range troubles {
		codes = append(codes, trouble.Code)
	}
	return codes
}

func (s *site) erase(user string) error {
	ctx, now := s.t.Context(), time.Now().UnixMilli()
	require.NoError(s.t, s.Archive.Record(ctx, &schema.Decision{Id: "erase " + user, Kind: schema.Decision_ERASE, User: user, At: now, Until: now}))
	policy, err := s.Archive.Policy(ctx)
	require.NoError(s.t, err)
	_, err = removal.Run(ctx, s.Archive, removal.Pass{Removals: policy.At(time.Now()), Complete: func(context.Context) (bool, error) { return true, nil }})
	return err
}

// traffic writes, and seals from a second place, until the test ends.
func (s *site) traffic() {
	ctx, stop := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for n := 10_000; ctx.Err() == nil; n += 3 {
			// Each batch repeats a message of the last.
			err := s.Archive.Write(ctx, chats("dee", n, n+4))
			if n%8 == 0 && err == nil {
				err = (&seal.Sealer{Archive: s.Archive}).Seal(ctx)
			}
			assert.True(s.t, err == nil || ctx.Err() != nil, err)
			time.Sleep(200 * time.Millisecond)
		}
	})
	s.t.Cleanup(func() {
		stop()
		running.Wait()
	})
}

func TestCheckNamesEveryTamperingAndNothingElse(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t), t.Context()
	// These were stored before there was a key, and one of their rows still waits for its body.
	early := chats("ann", 0, 101)
	early.Deliveries[200].ConvTarget, early.Deliveries[200].ShownTarget = "ann", ""
	lateBody := early.Bodies[100]
	early.Bodies = early.Bodies[:100]
	s.write(early)
	s.useKey("k")
	require.NoError(t, s.Seal(ctx))
	// Seals 1 and 3 are tampered with below. They hold no message, whose loss would go unnamed with them.
	require.NoError(t, s.Audit(ctx, "status", nil))
	require.NoError(t, s.Seal(ctx))
	s.traffic()

	s.write(&schema.Batch{Bodies: []*schema.Body{lateBody}})
	s.write(chats("ann", 101, 200))
	s.write(chats("cy", 200, 250))
	unfiled := chats("ann", 250, 255)
	for _, body := range unfiled.Bodies {
		body.ConvTarget = ""
	}
	s.write(unfiled)
	deleted := chats("ann", 0, 50)
	for _, row := range deleted.Deliveries {
		row.Version, row.DeletedAt = row.Version+1000, time.Now().UnixMilli()
	}
	s.write(&schema.Batch{Deliveries: deleted.Deliveries})
	for i := range 4 {
		require.NoError(t, s.Audit(ctx, fmt.Sprint("search ", i), nil))
	}
	require.NoError(t, s.Seal(ctx))
	require.NoError(t, s.erase("cy"))
	s.sql("OPTIMIZE TABLE timelines FINAL")
	require.Zero(t, s.number("SELECT count() FROM bodies WHERE sender = 'cy' OR conv = 0"))
	require.Zero(t, s.number("SELECT count() FROM unplaced FINAL WHERE NOT settled"))
	require.Empty(t, s.check(seal.Check{}))
	require.Empty(t, s.troubles())

	var want []string
	victims := rand.New(rand.NewPCG(*seed, 0)).Perm(150)
	for i, c := range []struct {
		kind       seal.Kind
		table, sql string
	}{
		{seal.Missing, "bodies", "ALTER TABLE bodies DELETE WHERE mid = %d"},
		{seal.Missing, "timelines", "ALTER TABLE timelines DELETE WHERE mid = %d AND user_id = 'bob'"},
		{seal.Missing, "timelines", "DELETE FROM timelines WHERE mid = %d"},
		{seal.Altered, "bodies", "ALTER TABLE bodies UPDATE sender = 'eve' WHERE mid = %d"},
		{seal.Altered, "bodies", "ALTER TABLE bodies UPDATE folded_key = '' WHERE mid = %d"},
		{seal.Altered, "timelines", "ALTER TABLE timelines UPDATE deleted_at = 5 WHERE mid = %d AND user_id = 'ann'"},
		{seal.Added, "bodies", "INSERT INTO bodies SELECT * REPLACE ('forged' AS data, version + 1 AS version) FROM bodies WHERE mid = %d"},
		{seal.Added, "bodies", "INSERT INTO bodies SELECT * REPLACE ('forged' AS data, 0 AS conv, '' AS conv_target) FROM bodies WHERE mid = %d"},
		{seal.Added, "timelines", "INSERT INTO timelines SELECT * REPLACE ('eve' AS user_id) FROM timelines WHERE mid = %d LIMIT 1"},
	} {
		s.sql(c.sql, midOf(50+victims[i]))
		want = append(want, named(c.kind, c.table, midOf(50+victims[i])))
	}
	// The genuine row from before a delete, and one of an erased person, come back.
	s.sql("ALTER TABLE timelines DELETE WHERE mid = %d", midOf(7))
	require.NoError(t, s.Archive.Write(receipt.Withhold(ctx), chats("ann", 7, 8)))
	erased := chats("cy", 210, 211).Bodies
	require.NoError(t, clickhouse.Insert(receipt.Withhold(ctx), s.Archive, "bodies", erased, archive.BodyColumns...))
	want = append(want, named(seal.Missing, "timelines", midOf(7)), named(seal.Added, "bodies", midOf(210)))
	// The sink's own jobs do not give a forged row a seal.
	require.NoError(t, s.Archive.Write(receipt.Withhold(ctx), &schema.Batch{Deliveries: []*schema.Delivery{{Mid: midOf(8), Version: firstVersion, User: "eve", ConvTarget: "eve"}}}))
	require.NoError(t, pending.ResolveAll(ctx, s.Archive))
	want = append(want, named(seal.Added, "timelines", midOf(8)))

	entryAt := func(i int) int64 {
		return s.number(fmt.Sprintf("SELECT toUnixTimestamp64Micro(at) FROM audit_log WHERE action = 'wfarchive search %d'", i))
	}
	want = append(want, named(seal.Missing, "audit_log", entryAt(0)), named(seal.Altered, "audit_log", entryAt(1)), named(seal.Added, "audit_log", entryAt(2)))
	s.sql("ALTER TABLE audit_log DELETE WHERE action = 'wfarchive search 0'")
	s.sql("ALTER TABLE audit_log UPDATE actor = 'eve' WHERE action = 'wfarchive search 1'")
	s.sql("INSERT INTO audit_log SELECT * REPLACE ('forged' AS id) FROM audit_log WHERE action = 'wfarchive search 2'")
	s.sql(`INSERT INTO ledger VALUES ('forged', '{"id":"forged","kind":"ERASE","user":"ann","at":"%d","until":"%[1]d"}')`, time.Now().UnixMilli())
	want = append(want, named(seal.Added, "ledger", 0))

	s.sql("ALTER TABLE seals DELETE WHERE kind = 3 AND first_place = 1")
	s.sql("ALTER TABLE seals UPDATE data = replaceOne(data, '\"at\":\"2', '\"at\":\"1') WHERE kind = 3 AND first_place = 3")
	s.sql("INSERT INTO seals SELECT * REPLACE (1000000 AS first_place) FROM (SELECT * FROM seals WHERE kind = 3 AND first_place = 2 LIMIT 1)")
	want = append(want, named(seal.Missing, seal.Seals, 1), named(seal.Altered, seal.Seals, 3), named(seal.Added, seal.Seals, 1_000_000))

	require.ElementsMatch(t, want, s.check(seal.Check{}))
	require.Equal(t, []fault.Code{fault.SealsDiffer}, s.troubles())
	require.ErrorContains(t, s.erase("nobody"), "nothing is removed while the decisions differ")
	require.Positive(t, s.number("SELECT count() FROM bodies WHERE sender = 'ann'"))
	s.sql("ALTER TABLE ledger DELETE WHERE id = 'forged'")

	oneMinute := seal.Check{From: schema.MidTime(midOf(7)), To: schema.MidTime(midOf(8)), Only: []string{"bodies", "timelines"}}
	require.Equal(t, []string{named(seal.Missing, "timelines", midOf(7))}, s.check(oneMinute))

	accepted, err := s.Accept(ctx, seal.Check{Found: func(seal.Difference) {}})
	require.NoError(t, err)
	require.EqualValues(t, len(want)-1, accepted.Differences())
	require.Empty(t, s.troubles())
	s.sql("ALTER TABLE bodies DELETE WHERE sender = 'eve'")
	require.Equal(t, []string{named(seal.Missing, "bodies", midOf(50+victims[3]))}, s.check(seal.Check{}), "what was accepted is sealed")
}

func TestDroppingTheEndOrABlockShows(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t), t.Context()
	s.useKey("k")
	require.NoError(t, s.Seal(ctx))
	for n := range 3 {
		s.write(chats("ann", 10*n, 10*n+10))
		require.NoError(t, s.Seal(ctx))
	}
	last := s.number("SELECT max(first_place) FROM seals WHERE kind = 3")
	s.sql("ALTER TABLE seals DELETE WHERE kind = 3 AND first_place = %d OR kind = 2 AND number = %[1]d", last)
	s.sql("ALTER TABLE bodies DELETE WHERE mid >= %d", midOf(20))
	s.sql("ALTER TABLE timelines DELETE WHERE mid >= %d", midOf(20))
	s.sql("ALTER TABLE seals UPDATE data = reverse(data) WHERE kind = 2 AND number = %d AND table_name = 'bodies'", last-1)
	want := []string{named(seal.Missing, seal.Seals, last), named(seal.Altered, seal.Seals, last-1)}
	require.Equal(t, want, s.check(seal.Check{}))
	require.Equal(t, want, s.check(seal.Check{}), "the head has been replaced by now")

	s.useKey("other")
	require.ErrorContains(t, s.Seal(ctx), "WFARCHIVE_SEAL_KEY")
	s.Archive.Receipts.Key = nil
	require.ErrorContains(t, s.Seal(ctx), "WFARCHIVE_SEAL_KEY")
	s.useKey("other")
	_, err := s.Accept(ctx, seal.Check{Found: func(seal.Difference) {}})
	require.NoError(t, err)
	require.Empty(t, s.check(seal.Check{}))
}

func TestWorkThatIsCutShortRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t), t.Context()
	s.useKey("k")
	require.NoError(t, s.Seal(ctx))
	s.write(chats("ann", 0, 40))

	// A writer dies between its receipt and its rows.
	writer := s.Archive.Witness()
	require.NoError(t, writer.Sending(ctx, "bodies", clickhouse.Values(chats("ann", 40, 45).Bodies, archive.BodyColumns)))
	require.NoError(t, writer.Finishing(ctx))
	// A sealer dies between its seal and the deletion of its receipts.
	s.sql("CREATE TABLE spare ENGINE = Memory AS SELECT * FROM seals WHERE kind = 1")
	require.Empty(t, s.check(seal.Check{}))
	s.sql("INSERT INTO seals SELECT * FROM spare")

	// Rows arrive, and are sealed, after a removal has listed its own. It takes them along, and spares some that it listed.
	listed := fmt.Sprintf("mid < %d", midOf(10))
	require.NoError(t, s.Archive.Receipts.Removing(ctx, "bodies", receipt.Span{Last: midOf(10)}, func() error {
		s.write(chats("ann", -5, 0))
		s.write(chats("ann", 50, 51))
		require.NoError(t, s.Seal(ctx))
		s.sql("ALTER TABLE bodies DELETE WHERE mid < %d", midOf(5))
		require.Empty(t, s.check(seal.Check{}))
		return nil
	}, listed))
	require.Empty(t, s.check(seal.Check{}))

	// Once the removal is sealed, what it spared is required again, as is the dead writer's replay.
	s.write(chats("ann", 40, 45))
	require.NoError(t, s.Seal(ctx))
	s.sql("ALTER TABLE bodies DELETE WHERE mid IN (%d, %d)", midOf(7), midOf(42))
	require.Equal(t, []string{named(seal.Missing, "bodies", midOf(7)), named(seal.Missing, "bodies", midOf(42))}, s.check(seal.Check{}))
	require.Zero(t, s.number("SELECT count() FROM seals WHERE kind = 1"))
}

// dying is a connection whose process ends after some steps. An insert may be carried out, but never answered.
type dying struct {
	clickhouse.Conn
	left *int
}

var errDied = errors.New("died")

func (d dying) Query(ctx context.Context, query string, args ...any) (clickhouse.Rows, error) {
	if *d.left--; *d.left < 0 {
		return nil, errDied
	}
	return d.Conn.Query(ctx, query, args...)
}

func (d dying) PrepareBatch(ctx context.Context, query string, options ...driver.PrepareBatchOption) (driver.Batch, error) {
	if *d.left--; *d.left < 0 {
		return nil, errDied
	}
	batch, err := d.Conn.PrepareBatch(ctx, query, options...)
	return dyingBatch{batch, d.left}, err
}

type dyingBatch struct {
	driver.Batch
	left *int
}

func (b dyingBatch) Send() error {
	err := b.Batch.Send()
	if *b.left--; *b.left < 0 {
		return errDied
	}
	return err
}

func TestASealerMayDieAtAnyStep(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t), t.Context()
	s.useKey("k")
	require.NoError(t, s.Seal(ctx))
	conn, steps := s.Archive.Conn, 0
	for err := errDied; err != nil; steps++ {
		s.write(chats("ann", 2*steps, 2*steps+2))
		require.NoError(t, s.Archive.DeleteMessages(ctx, "bodies", []int64{midOf(2 * steps)}, "true"))
		s.Archive.Conn = dying{conn, new(steps * *stride)}
		err = s.Seal(ctx)
		s.Archive.Conn = conn
		require.True(t, err == nil || errors.Is(err, errDied), err)
	}
	require.Greater(t, steps**stride, 20)
	// This confirms the last write, for which the removals would wait.
	require.NoError(t, s.Audit(ctx, "status", nil))
	require.Empty(t, s.check(seal.Check{}))
	// Every body that stayed is required, and none that went is allowed.
	s.sql("TRUNCATE TABLE bodies")
	var want []string
	for n := range steps {
		require.NoError(t, clickhouse.Insert(receipt.Withhold(ctx), s.Archive, "bodies", chats("ann", 2*n, 2*n+1).Bodies, archive.BodyColumns...))
		want = append(want, named(seal.Added, "bodies", midOf(2*n)), named(seal.Missing, "bodies", midOf(2*n+1)))
	}
	require.Equal(t, want, s.check(seal.Check{Only: []string{"bodies"}}))
}

func TestALargeCheckResumes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write(chats("ann", 0, 70_000))
	s.useKey("k")
	s.write(chats("ann", 70_000, 70_100))
	require.NoError(t, s.Seal(t.Context()))
	s.sql("ALTER TABLE timelines DELETE WHERE mid IN (%d, %d)", midOf(32_768), midOf(70_099))

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	_, err := s.Check(ctx, seal.Check{Resume: "test", Found: func(seal.Difference) { stop() }})
	require.ErrorIs(t, err, context.Canceled)
	// The bodies are behind it, so it passes over this.
	s.sql("ALTER TABLE bodies DELETE WHERE mid = %d", midOf(1))
	require.Equal(t, []string{named(seal.Missing, "timelines", midOf(32_768)), named(seal.Missing, "timelines", midOf(70_099))}, s.check(seal.Check{Resume: "test"}))
	require.Equal(t, []string{named(seal.Missing, "bodies", midOf(1))}, s.check(seal.Check{Resume: "test", Only: []string{"bodies"}}))
}
