package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/internal/monitor"
	"wfarchive/schema"
)

type healthDetail struct {
	Status   string
	Pipeline monitor.Snapshot
}

func (s *site) healthDetail(node rig.Node) (detail healthDetail) {
	s.t.Helper()
	s.eventually(func() error {
		reply, err := node.Get(s.t.Context(), "/api/health/detail", "")
		if err != nil {
			return err
		}
		return json.Unmarshal(reply, &detail)
	})
	return detail
}

func troubleCodes(snapshot monitor.Snapshot) (codes []fault.Code) {
	for _, trouble := range snapshot.Details {
		codes = append(codes, trouble.Code)
	}
	slices.Sort(codes)
	return slices.Compact(codes)
}

// awaitTroubles waits until a query node has just these codes, given in order,
// and checks that every other view agrees.
func (s *site) awaitTroubles(query rig.Node, want ...fault.Code) []fault.Trouble {
	s.t.Helper()
	var detail healthDetail
	// Each view takes its own reading, and on a busy machine one may time out.
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		detail = s.healthDetail(query)
		require.Equal(c, want, troubleCodes(detail.Pipeline), detail.Pipeline.Troubles)
		well := len(want) == 0
		require.Equal(c, well, detail.Status == "UP")
		_, err := query.Get(s.t.Context(), "/api/health/ready", "")
		require.NoError(c, err, "a trouble must not take a serving node out")
		admin, err := query.Get(s.t.Context(), "/api/admin/status", adminToken)
		require.NoError(c, err)
		require.Contains(c, string(admin), fmt.Sprintf(`"healthy":%t`, well))
		metrics := s.scrape(query)
		require.Equal(c, well, metrics[`archive_health_status{component="sync"}`] == 1)

		statusExit, doctorExit := min(len(want), 1), 0
		if !well && detail.Pipeline.Details[0].Severity == fault.SeverityFailure {
			doctorExit = 1
		}
		status, err := s.Run(s.t.Context(), "status")
		require.NoError(c, err)
		doctor, err := s.Run(s.t.Context(), "doctor")
		require.NoError(c, err)
		require.Equal(c, []int{statusExit, doctorExit}, []int{status.Code, doctor.Code}, "%s\n%s", status, doctor)
		require.Equal(c, well, strings.Contains(doctor.Stdout, "no trouble is known"), doctor.Stdout)
		for _, trouble := range detail.Pipeline.Details {
			require.Contains(c, metrics, fmt.Sprintf(`wfarchive_troubles{code=%q,severity=%q,stage=%q}`, trouble.Code, trouble.Severity, trouble.Stage))
			require.True(c, containsAll(status.Stdout, string(trouble.Code), trouble.Remedy), status.Stdout)
			require.True(c, containsAll(doctor.Stdout, string(trouble.Code), trouble.Remedy), doctor.Stdout)
		}
	}, patience, 300*time.Millisecond)
	return detail.Pipeline.Details
}

func TestAFailingJobShowsEverywhereAndArchivingGoesOn(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string][]string{"stream": nil, "no stream": {"STREAM_URL", ""}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, testenv.MySQL(t), sim.Options{}, settings...)
			s.say("alice", "bob", "before")
			node, query := s.start("run"), s.start("query")
			s.awaitCaughtUp()
			const errorCount = `wfarchive_stage_errors_total{stage="sink"}`
			errorsBefore := s.scrape(node)[errorCount]

			// Only the jobs use this column while every row names its conversation.
			s.exec("ALTER TABLE unplaced RENAME COLUMN stored_at TO away")
			require.Contains(t, s.awaitTroubles(query, fault.JobFailing)[0].Values["job"], "join_")
			s.say("alice", "bob", "meanwhile")
			s.awaitTexts(query, "bob", "alice", "meanwhile", "before")
			require.Equal(t, errorsBefore, s.scrape(node)[errorCount])

			// The next process takes down what this one posted.
			require.NoError(t, node.Stop())
			s.exec("ALTER TABLE unplaced RENAME COLUMN away TO stored_at")
			require.Equal(t, []fault.Code{fault.JobFailing}, troubleCodes(s.snapshot()))
			require.NoError(t, node.Restart(t.Context()))
			s.awaitTroubles(query)
		})
	}
}

func TestDifferencesStayOpenUntilTheirOwnDatesVerify(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{}, "STREAM_URL", "")
	old := s.send(sim.Message{From: "alice", Target: "bob", At: time.Now().AddDate(0, 0, -10)})
	s.say("alice", "bob", "recent")
	node := s.start("run")
	s.awaitCaughtUp()
	b := s.browse(node)
	b.signIn(adminToken)
	damage := func() {
		s.exec(fmt.Sprintf("ALTER TABLE timelines DELETE WHERE mid = %d SETTINGS mutations_sync = 2", old))
		s.run(1, "verify")
	}

	damage()
	require.Contains(t, s.run(0, "verify", "--from", "1h").Stdout, "2 differences that an earlier verify found are still open")
	remedy := s.awaitTroubles(node, fault.VerifyDifferences)[0].Remedy
	s.awaitMetrics(node, func(m scraped) bool { return m["wfarchive_verify_differences"] == 2 })
	b.await("#verdict", "needs attention")
	b.await("#troubles", "(?s)2 rows missing.*verify --repair")
	b.await(".card:has(#verify)", "2 left to repair")
	s.run(0, strings.Fields(strings.Split(remedy, "`")[1])[1:]...)
	s.awaitTroubles(node)

	// A purge takes the difference away, but does not mend it.
	damage()
	for _, user := range []string{"alice", "bob"} {
		execMySQL(t, s.Settings["SOURCE_URL"], "TRUNCATE %s", userTable(user))
	}
	require.Contains(t, s.run(1, "verify").Stderr, "--accept-loss")
	s.awaitTroubles(node, fault.RowsLost)
	s.run(0, "verify", "--accept-loss")
	s.awaitTroubles(node)
	s.awaitCount(1, "SELECT count() FROM audit_log WHERE action = 'wfarchive verify --accept-loss'")

	require.Contains(t, s.run(0, "verify", "--to", "2020-01-01").Stdout, "nothing was verified")
	require.Contains(t, s.run(0, "status").Stdout, "compared nothing")
	b.await(".card:has(#verify)", "compared nothing")
}

func TestAHaltedStageNeverReadsAsActive(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{})
	s.say("alice", "bob", "hello")
	// Like one in another network, this ingest can tell of its halt only through the stream.
	ingest := s.with("CLICKHOUSE_URL", "", "DATA_DIR", t.TempDir()).start("ingest")
	sink, query := s.start("sink"), s.start("query")
	s.awaitCaughtUp()
	staysHalted := func(own rig.Node, stage string) {
		counter := fmt.Sprintf(`wfarchive_stage_errors_total{stage=%q}`, stage)
		retried := s.scrape(own)[counter] + 2
		s.eventually(func() error {
			for _, node := range []rig.Node{own, query} {
				require.EqualValues(t, 1, s.scrape(node)[fmt.Sprintf(`wfarchive_halted{stage=%q}`, stage)])
			}
			if s.scrape(own)[counter] < retried {
				return fmt.Errorf("%s is not retried", stage)
			}
			return nil
		})
		require.Equal(t, 1, strings.Count(own.Log(), `"message":"active"`), own.Log())
	}

	// The other partitions go on getting marks.
	newer, err := (&schema.Batch{Format: schema.Format + 1}).MarshalVT()
	require.NoError(t, err)
	client, topic := s.kafka()
	require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: newer}).FirstErr())
	require.Equal(t, fault.Sink, s.awaitTroubles(query, fault.UpgradeNeeded)[0].Stage)
	staysHalted(sink, "sink")

	execMySQL(t, s.Settings["SOURCE_URL"], "SET SESSION binlog_format = STATEMENT; UPDATE %s SET _seq = _seq + 1", userTable("bob"))
	s.awaitTroubles(query, fault.UnreadableWrite, fault.UpgradeNeeded)
	staysHalted(ingest, "ingest")
}
