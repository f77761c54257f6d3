package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/imapi"
	"wfarchive/internal/dev/testenv"
)

// releasedDir holds what the first release stored, and its README says how.
const releasedDir = "testdata/released"

// releasedStores open each store as an operator would after an upgrade.
var releasedStores = map[string]func(*testing.T) (*site, rig.Node){
	"archive": func(t *testing.T) (*site, rig.Node) {
		s := releasedSite(t, testenv.MySQL(t), "CLICKHOUSE_URL", "", "STREAM_URL", "", "DATA_DIR", unpackReleased(t, "archive"))
		return s, s.resumeReleased()
	},
	"backup": func(t *testing.T) (*site, rig.Node) {
		s := releasedSite(t, testenv.MySQL(t))
		s.restoreReleased()
		return s, s.resumeReleased()
	},
	"relay": func(t *testing.T) (*site, rig.Node) {
		s := releasedSite(t, testenv.MySQL(t), "STREAM_URL", "file://"+unpackReleased(t, "relay")+"?retention-days=36500")
		return s, s.resumeReleased()
	},
	"kafka-mysql": func(t *testing.T) (*site, rig.Node) { return openReleasedTopic(t, "kafka-mysql", testenv.MySQL(t)) },
	"kafka-mongo": func(t *testing.T) (*site, rig.Node) { return openReleasedTopic(t, "kafka-mongo", testenv.Mongo(t)) },
}

func TestWhatWasReleasedStillShowsTheSame(t *testing.T) {
	t.Parallel()
	for name, open := range releasedStores {
		t.Run(name, func(t *testing.T) {
			s, node := open(t)
			s.awaitShownAsReleased(node, name)
		})
	}
}

// releasedSite has an empty source, so all that it shows comes from the store.
func releasedSite(t *testing.T, sourceURL string, settings ...string) *site {
	t.Helper()
	s := newSite(t, sourceURL, sim.Options{}, append([]string{"REDIS_URL", "", "CHATROOMS", "true", "LISTEN", "127.0.0.1:0"}, settings...)...)
	s.im.SetGroup("hall", imapi.Group{Super: true, SharesHistory: true})
	for _, member := range []string{"alice", "bob", "carol"} {
		s.im.SetMember("hall", member, imapi.Member{})
	}
	return s
}

// unpackReleased returns a new folder with a store's files.
func unpackReleased(t *testing.T, name string) string {
	t.Helper()
	dir := t.TempDir()
	output, err := exec.CommandContext(t.Context(), "tar", "--no-same-owner", "-xzf", filepath.Join(releasedDir, name+".tar.gz"), "-C", dir).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return dir
}

func readReleased(t *testing.T, name, file string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(unpackReleased(t, name), file))
	require.NoError(t, err)
	return content
}

// restoreReleased needs the saved ledger, since the backup is older than the erasure.
func (s *site) restoreReleased() {
	s.t.Helper()
	s.run(0, "restore", unpackReleased(s.t, "backup"), "--ledger", filepath.Join(releasedDir, "ledger.json"))
}

// resumeReleased starts all roles. The source is not the server that the
// checkpoint names, so an ingest that has understood the checkpoint halts and names that one.
func (s *site) resumeReleased() rig.Node {
	s.t.Helper()
	node := s.start("run")
	server, err := os.ReadFile(filepath.Join(releasedDir, "server-uuid.txt"))
	require.NoError(s.t, err)
	require.Contains(s.t, s.awaitStage(node, "ingest", "halted"), string(server))
	return node
}

// releasedRecord is a record of a topic, or of its state topic.
type releasedRecord struct {
	State      bool
	Partition  int32
	Key, Value []byte
}

func openReleasedTopic(t *testing.T, name, sourceURL string) (*site, rig.Node) {
	t.Helper()
	s := releasedSite(t, sourceURL)
	var records []releasedRecord
	require.NoError(t, json.Unmarshal(readReleased(t, name, "records.json"), &records))
	client, topic := s.kafka()
	for name, partitions := range map[string]int32{topic: 4, topic + ".state": 1} {
		_, err := kadm.NewClient(client).CreateTopic(t.Context(), partitions, 1, nil, name)
		require.NoError(t, err)
	}
	producer, err := kgo.NewClient(append(client.Opts(), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	require.NoError(t, err)
	defer producer.Close()
	var events uint64
	var copies []*kgo.Record
	for _, record := range records {
		into := topic + ".state"
		if !record.State {
			into = topic
			events++
		}
		copies = append(copies, &kgo.Record{Topic: into, Partition: record.Partition, Key: record.Key, Value: record.Value})
	}
	require.NoError(t, producer.ProduceSync(t.Context(), copies...).FirstErr())

	// The checkpoint names the first topic's id, and with none ingest would begin anew.
	ingest := s.with("CLICKHOUSE_URL", "", "DATA_DIR", t.TempDir()).start("ingest")
	require.Contains(t, s.awaitStage(ingest, "ingest", "halted"), "was made again")
	s.start("sink")
	s.awaitCount(events, "SELECT toUInt64(sum(next_offset)) FROM archive_progress FINAL")
	return s, s.start("query")
}
