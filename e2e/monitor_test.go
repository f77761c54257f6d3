package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/monitor"
)

// scraped maps each series, with its labels, to its value.
type scraped map[string]float64

func (s *site) scrape(node rig.Node) scraped {
	s.t.Helper()
	page, err := node.Get(s.t.Context(), "/metrics", "")
	require.NoError(s.t, err)
	series := scraped{}
	for line := range strings.Lines(string(page)) {
		if name, value, _ := strings.Cut(strings.TrimSpace(line), " "); strings.Contains(name, "archive_") && !strings.Contains(name, "http") {
			series[name], err = strconv.ParseFloat(value, 64)
			require.NoError(s.t, err, line)
		}
	}
	return series
}

func (m scraped) has(series string) bool {
	_, found := m[series]
	return found
}

func (m scraped) waiting() (records float64) {
	for series, value := range m {
		if strings.HasPrefix(series, "wfarchive_consumer_lag_records{") {
			records += value
		}
	}
	return records
}

func (s *site) awaitMetrics(node rig.Node, wanted func(scraped) bool) (m scraped) {
	s.t.Helper()
	s.eventually(func() error {
		if m = s.scrape(node); !wanted(m) {
			return fmt.Errorf("the metrics stay at %v", m)
		}
		return nil
	})
	return m
}

// snapshot returns what status says, whatever its verdict.
func (s *site) snapshot() (snapshot monitor.Snapshot) {
	s.t.Helper()
	outcome, err := s.Run(s.t.Context(), "status", "--json")
	require.NoError(s.t, err)
	require.NoError(s.t, json.Unmarshal([]byte(outcome.Stdout), &snapshot), "%s", outcome)
	return snapshot
}

func TestLagClimbsWhileTheSinkIsDown(t *testing.T) {
	t.Parallel()
	// Past the point at which a silent sink counts as stalled.
	const longLag = 16
	caughtUp := func(m scraped) bool {
		return m.has("wfarchive_lag_seconds") && m["wfarchive_lag_seconds"] < 5 && m.waiting() < 20 && m["archive_sync_running"] == 1
	}
	s := newSite(t, testenv.MySQL(t), sim.Options{})
	s.load(50, 2000)
	ingest, sink, query := s.start("ingest"), s.start("sink"), s.start("query")
	s.awaitCaughtUp()
	s.run(0, "verify")
	b := s.browse(query)
	b.signIn(adminToken)
	b.click(`nav a[href="#pipeline"]`)

	// With no write to the source, the archive still moves on with the clock.
	s.awaitCaughtUp()
	idle := s.awaitMetrics(query, caughtUp)
	require.Subset(t, idle, scraped{
		`archive_health_status{component="clickhouse"}`: 1, `archive_health_status{component="stream"}`: 1,
		"wfarchive_dead_letters": 0, "wfarchive_backfill_left_ratio": 0, "wfarchive_verify_differences": 0,
	})
	s.awaitMetrics(ingest, func(m scraped) bool {
		return m[`wfarchive_stage_rows_total{stage="ingest"}`] >= 2000 && m[`wfarchive_stage_state{stage="ingest",state="active"}`] == 1 &&
			m[`wfarchive_retention_headroom_seconds{log="source"}`] > 29*24*3600 && !m.has("wfarchive_lag_seconds")
	})
	stopTraffic := s.traffic(s.sim.Run, sim.Workload{Seed: 2, Users: 50, RowsPerSecond: 200})
	b.await(".pair", `Archived\s+[1-9]\d`)

	require.NoError(t, sink.Stop())
	stalled := s.awaitMetrics(query, func(m scraped) bool {
		return m["wfarchive_lag_seconds"] > longLag && m.waiting() > 50 && m["archive_sync_running"] == 0
	})
	require.InDelta(t, stalled["wfarchive_lag_seconds"], stalled["archive_sync_lag_ms"]/1000, 0.01)
	require.Less(t, stalled[`wfarchive_retention_headroom_seconds{log="stream"}`], stalled[`wfarchive_retention_seconds{log="stream"}`]-longLag)
	status := s.snapshot()
	require.Greater(t, *status.LagMillis, int64(longLag*1000))
	require.GreaterOrEqual(t, float64(*status.LagRecords), stalled.waiting())
	require.Regexp(t, `(?m)^Sink +stalled, lag \d\d`, s.run(0, "status").Stdout)
	var health struct{ Sync struct{ LagMs int } }
	reply, err := query.Get(t.Context(), "/api/health/detail", "")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(reply, &health))
	require.Greater(t, health.Sync.LagMs, longLag*1000)
	b.await("#verdict", `\d\d.* behind`)
	b.await(".verdict", "The sink is storing nothing")
	b.await("#sink", "stalled")
	b.await("#ingest", "active")
	b.await("#stream .figure", `^[\d,]{3,}$`)
	b.screenshot("stalled")

	require.NoError(t, sink.Restart(t.Context()))
	b.await("#verdict", "up to date")
	s.awaitCaughtUp()
	b.screenshot("recovered")
	stopTraffic()
	s.awaitMetrics(query, caughtUp)
	b.await("#stream .figure", `^1?\d$`)

	for _, node := range []rig.Node{ingest, sink, query} {
		require.NoError(t, node.Stop())
	}
	text := s.run(0, "status").Stdout
	require.Regexp(t, `(?s)^Lag +\d.*Source +up, keeps 30 days.*Backfill +done.*0 differences left.*Partition`, text)
	t.Log("\n" + text)
}

func TestLagIsReportedWhileClickHouseIsSilent(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{})
	address, err := url.Parse(s.Settings["CLICKHOUSE_URL"])
	require.NoError(t, err)
	path := newLink(t)
	path.Upstream, address.Host = address.Host, path.Listen
	require.NoError(t, path.Start())
	s.start("ingest")
	sink := s.start("sink")
	s.awaitCaughtUp()
	require.NoError(t, sink.Stop())
	query := s.with("CLICKHOUSE_URL", address.String()).start("query")
	before := s.awaitMetrics(query, func(m scraped) bool { return m.has("wfarchive_lag_seconds") })

	path.stall(func() {
		silent := s.awaitMetrics(query, func(m scraped) bool {
			return m[`archive_health_status{component="clickhouse"}`] == 0 && m.waiting() > before.waiting()
		})
		require.Subset(t, silent, scraped{`archive_health_status{component="sync"}`: 0})
		require.NotContains(t, silent, "wfarchive_lag_seconds")
		require.NotContains(t, silent, "wfarchive_dead_letters")
	})
	s.awaitMetrics(query, func(m scraped) bool { return m[`archive_health_status{component="sync"}`] == 1 })
}

func TestLagOfAFileStream(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	s := newSite(t, testenv.Mongo(t), sim.Options{}, "STREAM_URL", "file://"+folder)
	all, query := s.start("run"), s.start("query")
	s.awaitCaughtUp()
	require.NoError(t, all.Stop())
	before := s.awaitMetrics(query, func(m scraped) bool { return m.has(`wfarchive_consumer_lag_records{partition="0"}`) })

	s.start("ingest")
	s.say("alice", "bob", "hello")
	behind := s.awaitMetrics(query, func(m scraped) bool {
		sent, err := filepath.Glob(filepath.Join(folder, "outbox", "ready", "*"))
		require.NoError(t, err)
		for _, file := range sent {
			require.NoError(t, os.Rename(file, filepath.Join(folder, "inbox", "ready", filepath.Base(file))))
		}
		return m.waiting() > before.waiting()
	})
	require.Greater(t, behind["wfarchive_lag_seconds"], before["wfarchive_lag_seconds"])
	require.Empty(t, s.snapshot().Troubles)
	s.start("sink")
	s.awaitMetrics(query, func(m scraped) bool {
		return m.has(`wfarchive_consumer_lag_records{partition="0"}`) && m.waiting() == 0
	})
}

func TestQueryNodeServesWithoutKafka(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{}, "STREAM_URL", "")
	s.say("alice", "bob", "hello")
	s.start("run")
	cutOff := s.with("STREAM_URL", "kafka://"+newLink(t).Listen+"/events")
	query := cutOff.start("query")
	s.awaitViews(query)

	m := s.awaitMetrics(query, func(m scraped) bool { return m.has("wfarchive_lag_seconds") })
	require.Subset(t, m, scraped{`archive_health_status{component="stream"}`: 0, `archive_health_status{component="clickhouse"}`: 1})
	require.NotContains(t, m, `wfarchive_consumer_lag_records{partition="0"}`)
	health, err := query.Get(t.Context(), "/api/health/detail", "")
	require.NoError(t, err)
	require.Contains(t, string(health), `"status":"WARN"`)
	status, err := query.Get(t.Context(), "/api/admin/status", adminToken)
	require.NoError(t, err)
	require.Contains(t, string(status), `"healthy":false`)
	require.Contains(t, cutOff.run(1, "status").Stdout, "! stream is down: ")
}
