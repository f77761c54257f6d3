package e2e

import (
	"context"
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"wfarchive/internal/archive"
	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/stack"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/engine"
)

var (
	faultCount = flag.Int("faults", 0, "faults to inject for each source; 0 is one of each kind")
	faultSeed  = flag.Uint64("seed", 1, "seed of the faults and of the traffic")
)

// A fault breaks something, calls during, and mends it.
type faults map[string]func(during func())

// faultySource is a source with its own ways to fail.
type faultySource struct {
	// The simulator writes to url; the archive reads from archiveURL.
	url, archiveURL string
	// directoryURL is the archive's way to a directory that is apart.
	directoryURL string
	options      sim.Options
	faults       faults
}

func TestFaults(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) faultySource{"mysql": faultyMySQL, "mongo": faultyMongo} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runFaults(t, start(t))
		})
	}
}

func faultyMySQL(t *testing.T) faultySource {
	server, path := testenv.PrivateMySQL(t), newLink(t)
	return faultySource{url: server.URL(), archiveURL: path.leadTo(server), options: sim.Options{DirectoryURL: server.URL()}, faults: faults{
		"restart MySQL": stopping(t, server), "kill MySQL": killing(t, server), "cut MySQL": path.cut, "stall MySQL": path.stall,
	}}
}

func faultyMongo(t *testing.T) faultySource {
	set := testenv.PrivateMongoSet(t, 3)
	primary := func() *stack.Server {
		server, err := set.Primary(t.Context())
		require.NoError(t, err)
		return server
	}
	site, path := withDirectory(t, set.URL(), sim.Options{Mongo: store.MongoOptions{BareBodies: true}}), newLink(t)
	return faultySource{url: set.URL(), archiveURL: set.URL(), directoryURL: path.leadToShared(site.DirectoryURL), options: site, faults: faults{
		"cut the directory": path.cut, "stall the directory": path.stall,
		"kill the primary":  func(during func()) { killing(t, primary())(during) },
		"stall the primary": func(during func()) { pausing(t, primary())(during) },
		"step down": func(func()) {
			require.EventuallyWithT(t, func(c *assert.CollectT) {
				client, err := mongo.Connect(options.Client().ApplyURI(primary().URL()))
				require.NoError(c, err)
				defer func() { _ = client.Disconnect(t.Context()) }()
				stepDown := bson.D{{Key: "replSetStepDown", Value: 5}, {Key: "secondaryCatchUpPeriodSecs", Value: 4}}
				require.NoError(c, client.Database("admin").RunCommand(t.Context(), stepDown).Err())
			}, patience, 100*time.Millisecond)
		},
	}}
}

func killing(t *testing.T, server *stack.Server) func(func()) {
	return func(during func()) {
		server.Kill()
		during()
		require.NoError(t, server.Restart(t.Context()))
	}
}

func stopping(t *testing.T, server *stack.Server) func(func()) {
	return func(during func()) {
		require.NoError(t, server.Stop())
		during()
		require.NoError(t, server.Restart(t.Context()))
	}
}

func pausing(t *testing.T, server *stack.Server) func(func()) {
	return func(during func()) {
		pid := server.PID()
		require.Positive(t, pid)
		require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
		defer func() { require.NoError(t, syscall.Kill(pid, syscall.SIGCONT)) }()
		during()
	}
}

func runFaults(t *testing.T, source faultySource) {
	kafkaPath, clickhousePath := newLink(t), newLink(t)
	kafka := testenv.PrivateKafka(t, stack.KafkaOptions{Advertise: kafkaPath.Listen})
	clickhouse := testenv.PrivateClickHouse(t, engine.Options{})
	mediaStore, mediaFolder := startMediaStore(t), t.TempDir()
	source.options.Upload = mediaStore.Sample
	s := newSite(t, source.url, source.options, "STREAM_URL", kafkaPath.leadTo(kafka), "CLICKHOUSE_URL", clickhouse.URL(),
		"MEDIA_FROM", mediaStore.Prefix(), "MEDIA_URL", "file://"+mediaFolder)
	mix, err := s.sim.NewMix(t.Context(), *faultSeed)
	require.NoError(t, err)
	behindLinks := s.with("SOURCE_URL", source.archiveURL, "DIRECTORY_URL", source.directoryURL, "CLICKHOUSE_URL", clickhousePath.leadTo(clickhouse))
	require.NoError(t, s.sim.SyncDirectory(t.Context()))
	atCopy := s.sim.Directory()
	ingest, sink, query := behindLinks.start("ingest"), behindLinks.start("sink"), behindLinks.start("query")
	s.awaitCaughtUp()
	s.awaitDirectory(atCopy)

	// A role refuses to start while its server is away, as it would under a supervisor that tries again.
	role := func(server *stack.Server, stop func()) func(func()) {
		return func(during func()) {
			stop()
			during()
			s.eventually(func() error { return server.Restart(t.Context()) })
		}
	}
	terminate := func(server *stack.Server) func() { return func() { require.NoError(t, server.Stop()) } }
	all := faults{
		"kill ingest": role(ingest.Server, ingest.Kill), "stop ingest": role(ingest.Server, terminate(ingest.Server)),
		"kill sink": role(sink.Server, sink.Kill), "stop sink": role(sink.Server, terminate(sink.Server)),
		"kill query": role(query.Server, query.Kill),
		"kill Kafka": killing(t, kafka), "cut Kafka": kafkaPath.cut, "stall Kafka": kafkaPath.stall,
		"kill ClickHouse": killing(t, clickhouse), "cut ClickHouse": clickhousePath.cut, "stall ClickHouse": clickhousePath.stall,
		"cut the media store": func(during func()) {
			mediaStore.Down.Store(true)
			defer mediaStore.Down.Store(false)
			during()
		},
	}
	maps.Copy(all, source.faults)
	// Each seals first, and is killed somewhere on its way. One that ends by itself must have found nothing.
	killChecks := rand.New(rand.NewPCG(*faultSeed, 1))
	all["kill a check"] = func(during func()) {
		ctx, kill := context.WithTimeout(t.Context(), time.Duration(killChecks.IntN(1500))*time.Millisecond)
		defer kill()
		outcome, _ := behindLinks.Run(ctx, "check")
		require.NotEqual(t, 1, outcome.Code, "%s", outcome)
		during()
	}

	random := rand.New(rand.NewPCG(*faultSeed, 0))
	stopTraffic := s.traffic(mix.Run, sim.Workload{RowsPerSecond: 100, Connections: 2})
	var round []string
	injected := max(*faultCount, len(all))
	for range injected {
		if len(round) == 0 {
			round = slices.Sorted(maps.Keys(all))
			random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		}
		t.Log(time.Now().Format(time.TimeOnly), round[0])
		all[round[0]](func() { time.Sleep(time.Duration(random.IntN(1200)) * time.Millisecond) })
		round = round[1:]
		// Half the faults meet a pipeline in full flow; the others meet one that is still recovering.
		if random.IntN(2) > 0 {
			s.awaitCaughtUp()
			// Reading fills the cache with pages that later writes make stale.
			user := s.sim.Users()[random.IntN(len(s.sim.Users()))]
			for chat := range s.sim.View(user) {
				_, _ = query.Fetch(t.Context(), s.im.AuthCode(user), rig.Request{ConvType: &chat.Type, ConvTarget: chat.Target, ConvLine: &chat.Line})
			}
		}
	}
	stopTraffic()
	require.NoError(t, mix.Run(t.Context(), sim.Workload{Rows: 1500, Connections: 1}))
	for path, times := range mix.Taken() {
		require.Positive(t, times, path)
	}

	accepted := s.acceptMixPurges()
	audit := s.awaitViews(query)
	t.Logf("%d messages' files are as they were sent", s.requireFilesKept(mediaStore, mediaFolder))
	states := s.awaitDirectory(atCopy)
	s.run(0, "verify")
	t.Log(s.run(0, "check").Stdout)
	for _, private := range []string{store.Secret, store.MobilePrefix, store.Address} {
		s.awaitCount(0, "SELECT count() FROM directory WHERE position(toString(tuple(*)), ?) > 0", private)
	}
	s.awaitCount(0, "SELECT count() FROM dead_letters")
	t.Logf("%d rows written, %d states of the directory, %d faults, %d suspected purges accepted; %s", s.sim.Written().Total(), states, injected, accepted, audit)
}

// awaitDirectory waits until the archive has every state that the directory has had since it was copied.
func (s *site) awaitDirectory(atCopy rig.Directory) (states int) {
	s.t.Helper()
	stored, err := archive.Connect(s.Settings["CLICKHOUSE_URL"])
	require.NoError(s.t, err)
	defer stored.Close()
	s.eventually(func() (err error) {
		states, err = rig.DiffDirectory(s.t.Context(), stored, atCopy, s.sim.Directory())
		return err
	})
	require.Positive(s.t, states)
	return states
}
