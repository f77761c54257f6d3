// Package bench measures the wfarchive binary on private servers, beside its
// limits and its peers. It needs Linux, for /proc.
package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"wfarchive/internal/dev/bench/result"
)

// The suites, named after their make targets.
const (
	OwnSuite  = "bench"
	PeerSuite = "bench-peers"
	WideSuite = "bench-wide"
)

// Options size and select a run.
type Options struct {
	// Only names the measures to run; none means the whole suite.
	Only []string
	// Scale multiplies row counts, rates and durations.
	Scale   float64
	Repeats int
	Seed    uint64
	// TextFile replaces the generated text, with one message a line.
	TextFile string
	// Binary replaces the one built from this checkout.
	Binary     string
	ResultsDir string
}

type measure struct {
	suite, name string
	run         func(*lab, context.Context) ([]result.Figure, error)
	check       string
}

const (
	byVerify = "exact counts after every run, and `wfarchive verify` after the first"
	byPages  = "every page holds the same messages as the original's"
)

var measures = []measure{
	{OwnSuite, "backlog", (*lab).measureBacklog, byVerify},
	{OwnSuite, "shapes", (*lab).measureShapes, byVerify},
	{OwnSuite, "mongo", (*lab).measureMongo, byVerify},
	{OwnSuite, "copy", (*lab).measureCopy, byVerify},
	{OwnSuite, "latency", (*lab).measureLatency, "every sampled message appears, and `wfarchive verify`"},
	{OwnSuite, "memory", (*lab).measureMemory, "exact counts after every run"},
	{OwnSuite, "disk", (*lab).measureDisk, "exact counts on both sides"},
	{OwnSuite, "pages", (*lab).measurePages, byPages},
	{OwnSuite, "small-pages", (*lab).measureSmallPages, byPages},
	{OwnSuite, "scroll", (*lab).measureScroll, byPages},
	{OwnSuite, "hot", (*lab).measureHot, "every reply equals the first one for its page"},
	{OwnSuite, "cache", (*lab).measureCache, "no page is empty or fails, and `wfarchive verify` on the live writes"},
	{OwnSuite, "growth", (*lab).measureGrowth, "every page starts with the message asked for"},
	{PeerSuite, "debezium", (*lab).measureDebezium, "ours: " + byVerify + "; Debezium: its record count"},
	{PeerSuite, "snapshot", (*lab).measureSnapshot, "ours: " + byVerify + "; Debezium: one record for every row"},
	{PeerSuite, "replicator", (*lab).measureReplicator, "ours: " + byVerify + "; the replicator: its row count"},
	{PeerSuite, "polling", (*lab).measurePolling, "ours: " + byVerify + "; the loop: it stored every row that it read"},
	{WideSuite, "endpoints", (*lab).measureEndpoints, "exact counts after loading; each reply holds something, or nothing where it should"},
	{WideSuite, "commands", (*lab).measureCommands, "exact counts and exit codes; a page reads the same after the purge"},
}

// Names lists a suite's measures.
func Names(suite string) (names []string) {
	for _, m := range measures {
		if m.suite == suite {
			names = append(names, m.name)
		}
	}
	return names
}

// Run saves each measure's result as it ends. A measure that fails saves
// nothing, and the others still run.
func Run(ctx context.Context, suite string, options Options) (runs []result.Run, failures error) {
	for _, name := range options.Only {
		if !slices.Contains(Names(suite), name) {
			return nil, fmt.Errorf("make %s has no measure %q: choose from %s", suite, name, strings.Join(Names(suite), ", "))
		}
	}
	if options.Scale <= 0 || options.Repeats < 1 {
		return nil, errors.New("the scale and the repeats must be above 0")
	}
	hardware, err := describeHardware()
	if err != nil {
		return nil, fmt.Errorf("benchmarks need Linux: %w", err)
	}
	commit, _ := exec.CommandContext(ctx, "git", "describe", "--always", "--dirty").Output() // An export has none.
	l := &lab{Options: options}
	defer l.scope()()
	if err := l.open(ctx); err != nil {
		return nil, err
	}
	for order, m := range measures {
		if m.suite != suite || len(options.Only) > 0 && !slices.Contains(options.Only, m.name) || ctx.Err() != nil {
			continue
		}
		l.say("== %s", m.name)
		release := l.scope()
		figures, err := m.run(l, ctx)
		release()
		run := result.Run{
			Measure: m.name, Order: order, Command: options.command(m), Hardware: hardware, Commit: strings.TrimSpace(string(commit)),
			At: time.Now().UTC(), Scale: options.Scale, Check: m.check, Figures: figures,
		}
		if err == nil {
			err = run.Save(options.ResultsDir)
		}
		if err != nil {
			l.say("%s failed: %v", m.name, err)
			failures = errors.Join(failures, fmt.Errorf("%s: %w", m.name, err))
			continue
		}
		runs = append(runs, run)
	}
	return runs, failures
}

func (o Options) command(m measure) string {
	command := fmt.Sprintf("make %s ONLY=%s REPEATS=%d SEED=%d", m.suite, m.name, o.Repeats, o.Seed)
	if o.Scale != 1 {
		command += fmt.Sprintf(" SCALE=%g", o.Scale)
	}
	if o.TextFile != "" {
		command += " TEXT=<file>"
	}
	return command
}

func describeHardware() (string, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return "", err
	}
	processors, err := proc.CPUInfo()
	if err != nil {
		return "", err
	}
	memory, err := proc.Meminfo()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%d cores of %s, %d GiB", runtime.NumCPU(), processors[0].ModelName, *memory.MemTotal>>20), nil
}

// Clean removes the data that runs keep for each other.
func Clean() error {
	dir, err := keptRoot()
	if err != nil {
		return err
	}
	return os.RemoveAll(dir)
}
