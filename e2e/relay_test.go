package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/stack"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/freeport"
	"wfarchive/internal/stage"
)

var resendCommand = regexp.MustCompile("`wfarchive (relay resend [-0-9 ]+)`")

// A crossing is a site split over two networks. Each side reaches one database.
type crossing struct {
	*site
	sender, receiver *site
	outbox, inbox    string

	mu sync.Mutex
	// handle is what the carrier does with a file that it has taken.
	handle func(name string, content []byte)
}

func newCrossing(t *testing.T) *crossing {
	out, in := t.TempDir(), t.TempDir()
	s := newSite(t, testenv.MySQL(t), sim.Options{}, "STREAM_URL", "file://"+in+"?patience=1s", "REDIS_URL", "")
	c := &crossing{
		site: s, outbox: filepath.Join(out, "outbox"), inbox: filepath.Join(in, "inbox"),
		sender: s.with("STREAM_URL", "file://"+out, "CLICKHOUSE_URL", "", "DATA_DIR", t.TempDir()), receiver: s.with("SOURCE_URL", ""),
	}
	c.handle = c.deliver
	require.NoError(t, os.MkdirAll(filepath.Join(c.inbox, "ready"), 0o700))
	var carrier sync.WaitGroup
	carrier.Go(func() {
		for stage.Sleep(t.Context(), 50*time.Millisecond) {
			c.carry()
		}
	})
	t.Cleanup(carrier.Wait)
	return c
}

func (c *crossing) carry() {
	c.mu.Lock()
	defer c.mu.Unlock()
	paths, _ := filepath.Glob(filepath.Join(c.outbox, "ready", "*"))
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if assert.NoError(c.t, errors.Join(err, os.Remove(path))) {
			c.handle(filepath.Base(path), content)
		}
	}
}

func (c *crossing) deliver(name string, content []byte) {
	assert.NoError(c.t, os.WriteFile(filepath.Join(c.inbox, "ready", name), content, 0o600))
}

func (c *crossing) setCarrier(handle func(name string, content []byte)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handle = handle
}

// mishandle deals out every mishap once in each round, in a seeded order.
// The returned channel is closed after the first round.
func (c *crossing) mishandle(seed uint64) <-chan struct{} {
	random := rand.New(rand.NewPCG(seed, 0))
	overtaken := func() {}
	mishaps := []func(name string, content []byte){
		func(string, []byte) {},
		func(name string, content []byte) { c.deliver(name, content[:random.IntN(len(content))]) },
		func(name string, content []byte) {
			content[random.IntN(len(content))] ^= 1 << random.IntN(8)
			c.deliver(name, content)
		},
		func(name string, content []byte) {
			c.deliver(name, content)
			overtaken = func() { c.deliver(strings.ToUpper(name), content) }
		},
		func(name string, content []byte) {
			c.deliver(name+".part", content[:len(content)/2])
			overtaken = func() { c.deliver(name, content) }
		},
	}
	var round []int
	dealt := make(chan struct{})
	done := sync.OnceFunc(func() { close(dealt) })
	c.setCarrier(func(name string, content []byte) {
		if len(round) == 0 {
			round = random.Perm(len(mishaps))
		}
		late := overtaken
		overtaken = func() {}
		mishaps[round[0]](name, content)
		late()
		if round = round[1:]; len(round) == 0 {
			done()
		}
	})
	return dealt
}

// resendReported acts as an operator who reads the inbox's status to the outbox.
func (c *crossing) resendReported() (resent bool) {
	status, err := c.receiver.Run(c.t.Context(), "relay", "status")
	require.NoError(c.t, err)
	command := resendCommand.FindStringSubmatch(status.Stdout)
	if command != nil {
		require.Equal(c.t, 1, status.Code)
		c.sender.run(0, strings.Fields(command[1])...)
	}
	return command != nil
}

func (c *crossing) awaitFile(pattern string) {
	c.t.Helper()
	c.eventually(func() error {
		if found, _ := filepath.Glob(filepath.Join(c.inbox, pattern)); len(found) == 0 {
			return fmt.Errorf("the inbox has no %s", pattern)
		}
		return nil
	})
}

func TestARelayThatMishandlesFilesEndsCompleteAfterResending(t *testing.T) {
	t.Parallel()
	c := newCrossing(t)
	mix, err := c.sim.NewMix(t.Context(), 7)
	require.NoError(t, err)
	query, ingest, sink := c.receiver.start("query"), c.sender.start("ingest"), c.receiver.start("sink")
	c.awaitCaughtUp()

	dealt := c.mishandle(11)
	stop := c.traffic(mix.Run, sim.Workload{RowsPerSecond: 200, Connections: 2})
	for _, victim := range []int{0, 1, 0, 1} {
		time.Sleep(1700 * time.Millisecond)
		node := []*stack.Server{ingest.Server, sink.Server}[victim]
		node.Kill()
		require.NoError(t, node.Restart(t.Context()))
	}
	c.eventually(func() error {
		select {
		case <-dealt:
			return nil
		default:
			return errors.New("too few files were carried")
		}
	})
	stop()
	require.Regexp(t, resendCommand, c.awaitStage(sink, "sink", "halted"))
	require.Regexp(t, resendCommand, sink.Log())
	// What is sent again fares no better at first.
	require.True(t, c.resendReported())
	c.carry()

	c.setCarrier(c.deliver)
	archive, written := c.clickhouse(), time.Now().UnixMilli()
	c.eventually(func() error {
		var through int64
		c.resendReported()
		if err := archive.QueryRow(t.Context(), "SELECT min(read_through) FROM archive_progress FINAL").Scan(&through); err != nil || through <= written {
			return errors.Join(err, errors.New("the archive is behind"))
		}
		return nil
	})
	c.awaitStage(sink, "sink", "active")
	c.acceptMixPurges()
	t.Log(c.awaitViews(query))
	t.Log(c.run(0, "verify").Stdout)
	c.awaitCount(0, "SELECT count() FROM dead_letters")
	require.NoDirExists(t, filepath.Join(c.outbox, "..", "inbox"))
	require.NoDirExists(t, filepath.Join(c.inbox, "..", "outbox"))

	closed, err := freeport.Reserve()
	require.NoError(t, err)
	defer closed.Close()
	for _, command := range [][]string{{"verify"}, {"release", "--before", "2024-01-01"}} {
		for side, lacks := range map[*site]string{
			c.sender: "archive", c.sender.with("CLICKHOUSE_URL", "clickhouse://"+closed.Addr()+"/archive"): "archive",
			c.receiver: "source", c.receiver.with("SOURCE_URL", "mysql://reader@"+closed.Addr()+"/wfchat"): "source",
		} {
			require.Contains(t, side.run(2, command...).Stderr, "needs the "+lacks+" as well as")
		}
	}
}

func TestARelayGetsPastAFileThatNobodyHas(t *testing.T) {
	t.Parallel()
	c := newCrossing(t)
	c.say("alice", "bob", "before")
	query, sink := c.receiver.start("query"), c.receiver.start("sink")
	c.sender.start("ingest")
	c.awaitCaughtUp()

	c.setCarrier(func(string, []byte) {})
	c.say("alice", "bob", "in the lost file")
	c.eventually(func() error {
		if !strings.Contains(c.sender.run(0, "tail", "--from", "beginning", "--follow=false").Stdout, "in the lost file") {
			return errors.New("the outbox has not closed the file")
		}
		return nil
	})
	c.carry()
	c.setCarrier(c.deliver)
	// No copy of the source can tell of this delete: only the files behind the gap do.
	require.NoError(t, c.sim.DeleteForUser(t.Context(), "bob", c.say("alice", "bob", "behind the gap")))
	c.awaitFile("delayed/*")
	resend := resendCommand.FindStringSubmatch(c.awaitStage(sink, "sink", "halted"))[1]
	kept, _ := filepath.Glob(filepath.Join(c.outbox, "kept", "*", "*"))
	for _, path := range kept {
		require.NoError(t, os.Remove(path))
	}
	require.Contains(t, c.sender.run(2, strings.Fields(resend)...).Stderr, "wfarchive relay restart")

	id := regexp.MustCompile("[0-9a-f]{16}").FindString(c.sender.run(0, "relay", "restart").Stdout)
	c.eventually(func() error {
		if reason := c.awaitStage(sink, "sink", "halted"); !strings.Contains(reason, "relay accept "+id) {
			return errors.New(reason)
		}
		return nil
	})
	require.Contains(t, c.receiver.run(2, "relay", "accept").Stderr, "--yes")
	require.Contains(t, c.receiver.run(0, "relay", "accept", "--yes").Stdout, "Also given up: ")
	c.say("alice", "bob", "after")
	c.awaitViews(query)
	c.awaitCount(1, "SELECT count() FROM timelines FINAL WHERE deleted_at != 0")
	c.awaitStage(sink, "sink", "active")
	c.receiver.run(0, "relay", "status")
}

func TestAFolderReplacesKafkaAndRebuildsTheArchive(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{}, "REDIS_URL", "")
	files := s.with("STREAM_URL", "file://"+t.TempDir())
	s.say("alice", "bob", "kept")
	unwanted := s.say("alice", "bob", "deleted during the move")
	node := s.start("run")
	s.awaitViews(node)
	s.awaitCaughtUp()
	require.NoError(t, node.Stop())

	require.NoError(t, s.sim.DeleteForUser(t.Context(), "bob", unwanted))
	s.say("bob", "alice", "sent during the move")
	node = files.start("run")
	s.awaitViews(node)
	files.run(0, "unhide", "--from", "2020-01-01", "--to", "2020-01-02")
	s.exec("TRUNCATE TABLE timelines")
	require.Regexp(t, "[1-9] repaired", files.run(0, "verify", "--repair").Stdout)

	require.NoError(t, node.Stop())
	s.exec("DROP DATABASE " + s.database() + " SYNC")
	require.NoError(t, node.Restart(t.Context()))
	s.awaitCount(1, "SELECT uniqExact(id) FROM ledger")
	s.awaitViews(node)

	other := testenv.ClickHouse(t)
	files.run(0, "replay", "--from", "beginning", "--into", other)
	s.with("CLICKHOUSE_URL", other).awaitCount(3, "SELECT uniqExact(mid) FROM bodies")
	require.NoError(t, node.Stop())

	s.say("alice", "bob", "back on Kafka")
	s.awaitViews(s.start("run"))
}
