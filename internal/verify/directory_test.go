package verify_test

import (
	"context"
	"net/url"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/ingest"
	"wfarchive/ingest/mysql"
	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/doctor"
	"wfarchive/internal/engine"
	"wfarchive/internal/fault"
	"wfarchive/internal/progress"
	"wfarchive/internal/stage"
	"wfarchive/internal/verify"
	"wfarchive/schema"
	"wfarchive/sink"
)

func TestTheDirectoryIsCopiedFollowedAndMended(t *testing.T) {
	t.Parallel()
	ctx, sourceURL := t.Context(), testenv.MySQL(t)
	site, err := sim.Open(ctx, sourceURL, sim.Options{LazyTables: true, DirectoryURL: sourceURL})
	require.NoError(t, err)
	defer site.Close()
	admin, err := testenv.OpenMySQL(t, sourceURL).Conn(ctx)
	require.NoError(t, err)
	defer admin.Close()
	exec := func(statements ...string) {
		for _, statement := range statements {
			_, err := admin.ExecContext(ctx, statement)
			require.NoError(t, err, statement)
		}
	}
	into, err := migrate.Open(ctx, testenv.ClickHouse(t))
	require.NoError(t, err)
	defer into.Close()
	open := func(url string) *mysql.Source {
		source, err := mysql.Open(ctx, url)
		require.NoError(t, err)
		t.Cleanup(func() { _ = source.Close() })
		return source
	}
	source := open(sourceURL)
	start := func(in ingest.Ingest) (stop func()) {
		running, cancel := context.WithCancel(ctx)
		in.Stream, in.Stage = &sink.Direct{Archive: into, Stage: stage.New("sink")}, stage.New("ingest")
		var done sync.WaitGroup
		done.Go(func() { in.Run(running) })
		stop = func() { cancel(); done.Wait() }
		t.Cleanup(stop)
		now := time.Now().UnixMilli()
		require.Eventually(t, func() bool { return in.Stage.ReadThrough.Load() > now }, time.Minute, 50*time.Millisecond)
		return stop
	}
	awaitHistory := func(atCopy rig.Directory) {
		t.Helper()
		require.NoError(t, site.SyncDirectory(ctx))
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			_, err := rig.DiffDirectory(ctx, into, atCopy, site.Directory())
			assert.NoError(c, err)
		}, time.Minute, 200*time.Millisecond)
	}

	site.Join("team", time.Time{}, "ann", "bob", "cy")
	site.Join("brief", time.Time{}, "ann")
	site.SetChannel("news", "ann", "bob")
	require.NoError(t, site.SyncDirectory(ctx))

	// An archive that began with no directory copies it once there is one to read.
	start(ingest.Ingest{Source: struct{ ingest.Reader }{source}})()
	atCopy := site.Directory()
	site.SetName("ann", "安新")
	require.NoError(t, site.SyncDirectory(ctx))
	stop := start(ingest.Ingest{Source: source, Backfill: ingest.Backfill{RowsPerSecond: 3}})
	awaitHistory(atCopy)

	// Its versions stay in order when it is read apart from the source, and then from the source again.
	stop()
	stop = start(ingest.Ingest{Source: source, Directory: func(context.Context) (ingest.OptionalSource, error) { return source, nil }})
	site.SetName("bob", "博一")
	site.Leave("team", "cy")
	awaitHistory(atCopy)
	stop()
	site.SetName("bob", "博二")
	require.NoError(t, site.DestroyUser(ctx, "cy"))
	start(ingest.Ingest{Source: source})
	awaitHistory(atCopy)

	var found []string
	verifier := &verify.Verifier{Source: source, Archive: into, Workers: 1, Audit: func(context.Context, string, any) error { return nil },
		Progress: func(progress.Event) {}, Found: func(d verify.Difference) { found = append(found, d.String()) }}
	requireOpen := func(run func(context.Context, schema.MidRange) (*verify.Summary, error), want int64) {
		t.Helper()
		summary, err := run(ctx, schema.AllMids)
		require.NoError(t, err)
		record, err := verify.Load(ctx, into)
		require.NoError(t, err)
		open, _ := record.Open(schema.AllMids)
		require.Equal(t, []int64{want, want}, []int64{summary.Unrepaired(), open.Count}, found)
	}
	requireOpen(verifier.Compare, 0)
	exec("SET sql_log_bin = 0", "UPDATE t_user SET _display_name = '无声' WHERE _uid = 'ann'", "DELETE FROM t_group_member WHERE _gid = 'brief'",
		"INSERT INTO t_chatroom (_cid, _title, _dt) VALUES ('lobby', '大厅', 1)", "SET sql_log_bin = 1")
	requireOpen(verifier.Compare, 3)
	require.ElementsMatch(t, []string{`user "ann": differs in its name, role or state`, `chatroom "lobby": missing`,
		`member "ann" of "brief": differs in that the source has deleted it`}, found)
	requireOpen(verifier.Repair, 0)
	requireOpen(verifier.Compare, 0)

	// The log outranks a repair, and a copy finds what the log cannot show.
	exec("UPDATE t_chatroom SET _title = '茶水间'", "TRUNCATE t_channel_listener")
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		history, err := rig.ArchivedDirectory(ctx, into)
		require.NoError(c, err)
		assert.Equal(c, []store.Entry{{Name: "大厅"}, {Name: "茶水间"}}, history[store.EntryKey{Kind: "chatroom", ID: "lobby"}])
		assert.Equal(c, []store.Entry{{}, {Deleted: true}}, history[store.EntryKey{Kind: "subscriber", ID: "news", Member: "bob"}])
	}, time.Minute, 200*time.Millisecond)

	// An account that may read only some of the tables is told what it misses.
	limited, err := url.Parse(sourceURL)
	require.NoError(t, err)
	account := path.Base(limited.Path)
	account = account[max(len(account)-30, 0):]
	exec("CREATE USER '"+account+"' IDENTIFIED BY 'pw'", "GRANT SELECT ON t_group TO '"+account+"'", "GRANT SELECT (_uid) ON t_user TO '"+account+"'")
	defer exec("DROP USER '" + account + "'")
	limited.User = url.UserPassword(account, "pw")
	var findings []fault.Finding
	doctor.Doctor{
		Settings: func(context.Context) []error { return nil },
		Source:   func(context.Context) (ingest.Source, error) { return open(limited.String()), nil },
		Archive:  func() (*archive.Archive, error) { return nil, engine.ErrNotRunning },
		Backups:  func(context.Context, *archive.Archive) fault.Finding { return fault.Finding{} },
	}.Run(ctx, func(f fault.Finding) { findings = append(findings, f) })
	findings = slices.DeleteFunc(findings, func(f fault.Finding) bool { return f.Check != "Directory" })
	require.Len(t, findings, 2)
	require.Equal(t, fault.Finding{Check: "Directory", Detail: "t_group can be read"}, findings[0])
	require.Equal(t, fault.Warning, findings[1].Verdict)
	require.Contains(t, findings[1].Detail, "misses the names of users; who was in which group")
	require.Contains(t, findings[1].Fix, ".`t_user` TO '"+account+"'")
}
