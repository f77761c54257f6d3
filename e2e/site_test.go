// Package e2e tests the binary against real servers, through its command line
// and its API.
package e2e

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/imapi"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/engine"
)

// patience is far more than anything should take; no test measures speed.
const patience = 90 * time.Second

const adminToken = "token-for-tests-0123456789"

var binary string

func TestMain(m *testing.M) {
	engine.RunIfChild()
	dir, err := os.MkdirTemp("", "wfarchive-e2e-")
	if err == nil {
		binary, err = rig.Build(context.Background(), dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err, os.RemoveAll(dir))
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	m.Run()
}

// site is one simulated Wildfire with an archive that is not yet started.
type site struct {
	rig.Install
	t   *testing.T
	sim *sim.Sim
	im  *imapi.Server
}

// newSite uses the shared servers, except where settings name others.
func newSite(t *testing.T, sourceURL string, options sim.Options, settings ...string) *site {
	t.Helper()
	s := &site{t: t, im: imapi.Start("im-secret")}
	t.Cleanup(s.im.Close)
	options.IM, options.LazyTables = s.im, true
	var err error
	s.sim, err = sim.Open(t.Context(), sourceURL, options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.sim.Close() })
	s.Install = rig.Install{Binary: binary, Settings: map[string]string{
		"SOURCE_URL": sourceURL, "IM_ADMIN_URL": s.im.URL, "IM_SECRET": s.im.Secret, "ADMIN_TOKEN": adminToken, "USER_RATE": "-1",
	}}.With(settings...)
	if options.DirectoryURL != "" && options.DirectoryURL != sourceURL {
		s.Settings["DIRECTORY_URL"] = options.DirectoryURL
	}
	for name, shared := range map[string]func(testing.TB) string{
		"STREAM_URL": testenv.Kafka, "CLICKHOUSE_URL": testenv.ClickHouse, "REDIS_URL": testenv.Redis,
	} {
		if _, set := s.Settings[name]; !set {
			s.Settings[name] = shared(t)
		}
	}
	return s
}

// withDirectory gives a site users and groups, which are in MySQL whatever the source is.
func withDirectory(t *testing.T, sourceURL string, options sim.Options) sim.Options {
	options.DirectoryURL = sourceURL
	if store.IsMongo(sourceURL) {
		options.DirectoryURL = testenv.MySQL(t)
	}
	return options
}

// with returns the same site under other settings.
func (s *site) with(settings ...string) *site {
	changed := *s
	changed.Install = s.With(settings...)
	return &changed
}

// bothSources runs one test unchanged on each kind of source.
func bothSources(t *testing.T, test func(t *testing.T, sourceURL string, options sim.Options)) {
	t.Run("mysql", func(t *testing.T) {
		t.Parallel()
		test(t, testenv.MySQL(t), sim.Options{XOR: true})
	})
	t.Run("mongo", func(t *testing.T) {
		t.Parallel()
		test(t, testenv.Mongo(t), sim.Options{Mongo: store.MongoOptions{BareBodies: true}})
	})
}

func (s *site) start(role string, flags ...string) rig.Node {
	s.t.Helper()
	node, err := s.Start(s.t.Context(), role, flags...)
	require.NoError(s.t, err)
	s.t.Cleanup(func() {
		if log := node.Log(); s.t.Failed() {
			s.t.Logf("log of %s:\n%s", role, log[max(0, len(log)-6000):])
		}
		require.NoError(s.t, node.Close())
	})
	return node
}

// run runs a command that must end with an exit code.
func (s *site) run(code int, args ...string) rig.Outcome {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	outcome, err := s.Run(ctx, args...)
	require.NoError(s.t, err, "%s", outcome)
	require.Equal(s.t, code, outcome.Code, "wfarchive %s: %s", strings.Join(args, " "), outcome)
	return outcome
}

// eventually repeats check until it passes.
func (s *site) eventually(check func() error) {
	s.t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := check()
		if err == nil {
			return
		}
		require.True(s.t, time.Now().Before(deadline), "%v", err)
		time.Sleep(pause)
	}
}

// awaitViews waits until every user's pages equal the simulator's record.
func (s *site) awaitViews(query rig.Node) (audit rig.Diff) {
	s.t.Helper()
	s.eventually(func() (err error) {
		if audit, err = query.DiffViews(s.t.Context(), s.sim, s.im, s.sim.Users()); err == nil && !audit.Clean() {
			err = fmt.Errorf("%s", audit)
		}
		return err
	})
	require.Positive(s.t, audit.Checked)
	return audit
}

// awaitStage waits for a state, and returns its reason.
func (s *site) awaitStage(node rig.Node, stage, want string) (reason string) {
	s.t.Helper()
	s.eventually(func() (err error) {
		var state string
		if state, reason, err = node.Stage(s.t.Context(), stage); err == nil && state != want {
			err = fmt.Errorf("%s is %s, not %s: %s", stage, state, want, reason)
		}
		return err
	})
	return reason
}

// awaitCount waits until a query of the archive gives a number.
func (s *site) awaitCount(want uint64, query string, args ...any) {
	s.t.Helper()
	archive := s.clickhouse()
	s.eventually(func() error {
		var got uint64
		if err := archive.QueryRow(s.t.Context(), query, args...).Scan(&got); err != nil || got != want {
			return fmt.Errorf("%s gives %d, not %d: %w", query, got, want, err)
		}
		return nil
	})
}

// awaitCaughtUp waits until the archive holds all that has been written.
func (s *site) awaitCaughtUp() {
	s.t.Helper()
	s.awaitCount(1, "SELECT toUInt64(min(read_through) > ? AND max(copy_left) = 0) FROM archive_progress FINAL "+
		"WHERE stream_id = (SELECT argMax(stream_id, updated_at) FROM archive_progress)", time.Now().UnixMilli())
}

// awaitJudged waits until every delete so far has had its verdict.
func (s *site) awaitJudged() {
	s.t.Helper()
	s.awaitCaughtUp()
	s.awaitCount(0, "SELECT count() FROM unplaced FINAL WHERE mid = 0 AND NOT settled")
	s.awaitCount(0, "SELECT count() FROM clear_candidates")
}

func (s *site) clickhouse() clickhouse.Conn {
	return testenv.OpenClickHouse(s.t, s.Settings["CLICKHOUSE_URL"])
}

func (s *site) exec(statements ...string) {
	s.t.Helper()
	archive := s.clickhouse()
	for _, statement := range statements {
		require.NoError(s.t, archive.Exec(s.t.Context(), statement), statement)
	}
}

func (s *site) send(message sim.Message) int64 {
	s.t.Helper()
	mid, err := s.sim.Send(s.t.Context(), message)
	require.NoError(s.t, err)
	return mid
}

func (s *site) say(from, to, text string) int64 {
	s.t.Helper()
	return s.send(sim.Message{From: from, Target: to, Content: sim.Content{Text: text}})
}

// load writes history that ends a month ago.
func (s *site) load(users int, rows int64) {
	s.t.Helper()
	now := time.Now()
	require.NoError(s.t, s.sim.Load(s.t.Context(), sim.Workload{Seed: 1, Users: users, Rows: rows}, now.AddDate(-2, 0, 0), now.AddDate(0, -1, 0)))
}

// traffic writes until the returned function is called.
func (s *site) traffic(run func(context.Context, sim.Workload) error, workload sim.Workload) (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	done := make(chan error, 1)
	go func() { done <- run(ctx, workload) }()
	return func() {
		s.t.Helper()
		cancel()
		require.NoError(s.t, <-done)
	}
}

func (s *site) database() string { return path.Base(s.Settings["CLICKHOUSE_URL"]) }

func containsAll(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}
