package e2e

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/stack"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/freeport"
)

var (
	installed  = flag.String("installed", "", "a released or installed `binary` for TestASmallSiteNeedsOnlyItsSourceAndIM")
	realAlerts = flag.Bool("real-alerts", false, "wait the minutes that the shipped lag alert takes")
)

func TestASmallSiteNeedsOnlyItsSourceAndIM(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{}, "STREAM_URL", "", "CLICKHOUSE_URL", "", "REDIS_URL", "", "ADMIN_TOKEN", "", "USER_RATE", "", "DATA_DIR", t.TempDir())
	if *installed != "" {
		s.Binary = *installed
	}
	s.run(0, "engine", "fetch")
	s.say("alice", "bob", "before the first start")
	node := s.start("run")
	s.awaitViews(node)
	s.say("bob", "alice", "while it runs")
	s.awaitViews(node)
	require.NoError(t, node.Stop())
	s.say("alice", "bob", "while it is stopped")
	require.NoError(t, node.Restart(t.Context()))
	s.awaitViews(node)
	s.run(0, "verify")
}

func TestShellCompletion(t *testing.T) {
	t.Parallel()
	for typed, want := range map[string]string{"ver": "verify", "import a": "archive", "import archive --sh": "--share-super-groups"} {
		// The function stands in for the bash-completion package, which only splits the line.
		bash := exec.CommandContext(t.Context(), "bash", "-c", `source <(wfarchive completion bash)
			_get_comp_words_by_ref() { words=("${COMP_WORDS[@]}"); cword=$COMP_CWORD; cur=${words[cword]}; prev=${words[cword-1]}; }
			COMP_WORDS=(wfarchive $1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
			__start_wfarchive; echo "${COMPREPLY[@]}"`, "bash", typed)
		bash.Env = append(os.Environ(), "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
		offered, err := bash.Output()
		require.NoError(t, err)
		require.Contains(t, strings.Fields(string(offered)), want)
	}
}

func deployFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "deploy", name))
	require.NoError(t, err)
	return string(text)
}

// prometheus evaluates a query, and leaves out series that are not a number.
type prometheus func(ctx context.Context, query string) (series []map[string]string, err error)

// startPrometheus runs the shipped configuration, at a faster pace, on ingest, sink and query.
func startPrometheus(t *testing.T, rules string, nodes [3]rig.Node) prometheus {
	t.Helper()
	bin, err := stack.Conda(t.Context(), "prometheus=2.34.0")
	require.NoError(t, err)
	settings := strings.NewReplacer("10s", "2s", "ingest:8088", nodes[0].Addr(), "sink:8088", nodes[1].Addr(), "query:8088", nodes[2].Addr()).
		Replace(deployFile(t, "prometheus/prometheus.yml"))
	var address string
	evaluate := func(ctx context.Context, query string) (series []map[string]string, err error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address+"/api/v1/query?query="+url.QueryEscape(query), nil)
		if err != nil {
			return nil, err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		var reply struct {
			Data struct {
				Result []struct {
					Metric map[string]string
					Value  [2]any
				}
			}
		}
		if response.StatusCode != http.StatusOK || json.Unmarshal(text, &reply) != nil {
			return nil, fmt.Errorf("%s: %s", query, text)
		}
		for _, result := range reply.Data.Result {
			if result.Value[1] != "NaN" {
				series = append(series, result.Metric)
			}
		}
		return series, nil
	}
	server, err := stack.StartProgram(t.Context(), "prometheus", 1, func(dir string, ports []freeport.Port) (stack.Program, error) {
		address = "http://" + ports[0].Addr()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "alerts.yml"), []byte(rules), 0o600))
		return stack.Program{
			URL: address, Command: []string{filepath.Join(bin, "prometheus"), "--web.listen-address=" + ports[0].Addr()},
			Ready: func(ctx context.Context) error {
				_, err := evaluate(ctx, "up")
				return err
			},
		}, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(settings), 0o600)
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	return evaluate
}

func TestTheDashboardHasDataAndAStoppedSinkFiresTheAlert(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{})
	s.say("alice", "bob", "hello")
	ingest, sink, query := s.start("ingest"), s.start("sink"), s.start("query")
	rules := deployFile(t, "prometheus/alerts.yml")
	if !*realAlerts {
		rules = strings.Replace(rules, "> 60\n        for: 2m", "> 10\n        for: 2s", 1)
	}
	evaluate := startPrometheus(t, rules, [3]rig.Node{ingest, sink, query})
	await := func(expression string, found bool) {
		t.Helper()
		s.eventually(func() error {
			_, _ = query.Fetch(t.Context(), s.im.AuthCode("alice"), rig.Request{})
			series, err := evaluate(t.Context(), expression)
			if err == nil && len(series) > 0 != found {
				err = fmt.Errorf("%s gives %v", expression, series)
			}
			return err
		})
	}
	s.awaitCaughtUp()
	s.run(0, "verify")
	defer s.traffic(s.sim.Run, sim.Workload{Seed: 3, Users: 20, RowsPerSecond: 100})()

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(deployFile(t, "grafana/dashboards/wfarchive.json")), &dashboard))
	require.NotEmpty(t, dashboard.Panels)
	for _, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets)
		for _, target := range panel.Targets {
			await(strings.NewReplacer("$job", "wfarchive", "$__rate_interval", "30s").Replace(target.Expr), true)
		}
	}
	// Troubles have no series while all is well.
	s.exec("INSERT INTO dead_letters (id, value, error) VALUES ('a/0/1', 'not a batch', 'unreadable')")
	for _, metric := range regexp.MustCompile(`\w*archive_\w+`).FindAllString(rules, -1) {
		// That one needs a disk that is filling, and the test of the reserve looks for it.
		if metric != "wfarchive_disk_days_left" {
			await(metric, true)
		}
	}

	const firing = `ALERTS{alertname="WfarchiveLagging", alertstate="firing"}`
	await(firing, false)
	require.NoError(t, sink.Stop())
	if *realAlerts {
		await("wfarchive_lag_seconds > 60", true)
		await("wfarchive_lag_seconds > 120", true)
	}
	await(firing, true)
	require.NoError(t, sink.Restart(t.Context()))
	await(firing, false)
}
