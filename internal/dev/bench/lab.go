package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/bench/result"
	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/imapi"
	"wfarchive/internal/dev/stack"
	"wfarchive/internal/engine"
	"wfarchive/internal/stage"
)

// The flags of Kafka's own start script, in place of those for a quick start.
var productionKafka = stack.KafkaOptions{
	JVMArgs: []string{
		"-Xms1g", "-Xmx1g", "-XX:-UseSerialGC", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20",
		"-XX:InitiatingHeapOccupancyPercent=35", "-XX:TieredStopAtLevel=4",
	},
	Properties: []string{"num.network.threads=3", "num.io.threads=8"},
}

// lab holds what measures share. It is for one goroutine.
type lab struct {
	Options
	texts []string
	began time.Time

	im         *imapi.Server
	redis      *stack.Server
	kafka      *stack.Server
	kafkaAdmin *kadm.Client
	kafkaWarm  bool
	// clickhouse starts empty. Kept archives get servers of their own.
	clickhouse *stack.Server

	// drains lets every peer stand beside the same runs of ours.
	drains   map[string][]drain
	cleanups []func()
}

func (l *lab) open(ctx context.Context) (err error) {
	l.began, l.drains = time.Now(), map[string][]drain{}
	if l.TextFile != "" {
		if l.texts, err = sim.ReadTexts(l.TextFile); err != nil {
			return err
		}
	}
	l.say("starting Kafka, ClickHouse and Redis")
	kafka := &stack.Kind{Start: func(ctx context.Context) (*stack.Server, error) { return stack.StartKafka(ctx, productionKafka) }}
	clickhouse := &stack.Kind{Start: startClickHouse}
	servers, err := stack.Start(ctx, kafka, clickhouse, stack.Redis)
	if err != nil {
		return err
	}
	l.closeLater(servers.Close)
	l.kafka, l.clickhouse, l.redis = servers[kafka], servers[clickhouse], servers[stack.Redis]
	if l.kafkaAdmin, err = kadm.NewOptClient(kgo.SeedBrokers(l.kafka.Addr()), kgo.MetadataMinAge(10*time.Millisecond)); err != nil {
		return err
	}
	l.im = imapi.Start(rand.Text())
	l.cleanups = append(l.cleanups, l.kafkaAdmin.Close, l.im.Close)
	if l.Binary == "" {
		l.Binary, err = rig.Build(ctx, l.redis.Dir())
	}
	return err
}

func startClickHouse(ctx context.Context) (*stack.Server, error) {
	return stack.StartClickHouse(ctx, engine.Options{})
}

// scope returns the function that closes whatever is opened from now on, last first.
func (l *lab) scope() (release func()) {
	outer := len(l.cleanups)
	return func() {
		for _, cleanup := range slices.Backward(l.cleanups[outer:]) {
			cleanup()
		}
		l.cleanups = l.cleanups[:outer]
	}
}

func (l *lab) closeLater(closer func() error) {
	l.cleanups = append(l.cleanups, func() {
		if err := closer(); err != nil && !errors.Is(err, context.Canceled) {
			l.say("clean-up: %v", err)
		}
	})
}

func (l *lab) say(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%4.0fs %s\n", time.Since(l.began).Seconds(), fmt.Sprintf(format, args...))
}

// scaled never goes below least, which keeps a tiny run meaningful as a test.
func (l *lab) scaled(full, least int) int { return max(int(float64(full)*l.Scale), least) }

func (l *lab) scaledTime(full time.Duration) time.Duration {
	return max(time.Duration(float64(full)*l.Scale), full/5)
}

// repeat gives each repeat a scope of its own.
func (l *lab) repeat(what string, once func(repeat int) (float64, error)) (values result.Series, err error) {
	for repeat := range l.Repeats {
		release := l.scope()
		value, err := once(repeat)
		release()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", what, err)
		}
		l.say("%s: %.1f", what, value)
		values = append(values, value)
	}
	return values, nil
}

func uniqueName() string { return "bench_" + strings.ToLower(rand.Text()[:10]) }

func databaseURL(clickhouse *stack.Server, database string) string {
	return strings.TrimSuffix(clickhouse.URL(), engine.Database) + database
}

// newDatabase names a database that is dropped with the scope, so that its
// merges do not run into the next timing.
func (l *lab) newDatabase(ctx context.Context) (url string, err error) {
	name := uniqueName()
	url = databaseURL(l.clickhouse, name)
	stored, err := l.openArchive(ctx, url)
	if err == nil {
		l.closeLater(func() error { return stored.Exec(ctx, "DROP DATABASE "+name+" SYNC") })
	}
	return url, err
}

func (l *lab) openArchive(ctx context.Context, url string) (*archive.Archive, error) {
	stored, err := migrate.Open(ctx, url)
	if err == nil {
		l.closeLater(stored.Close)
	}
	return stored, err
}

// newInstall has default settings, but for the limit on each user's requests,
// and a new topic that is deleted with the scope.
func (l *lab) newInstall(ctx context.Context, clickhouseURL string) rig.Install {
	topic := uniqueName()
	l.closeLater(func() error {
		_, err := l.kafkaAdmin.DeleteTopics(ctx, topic, topic+".state")
		return err
	})
	return rig.Install{Binary: l.Binary, Settings: map[string]string{
		"STREAM_URL": "kafka://" + l.kafka.Addr() + "/" + topic, "CLICKHOUSE_URL": clickhouseURL,
		"IM_ADMIN_URL": l.im.URL, "IM_SECRET": l.im.Secret, "ADMIN_TOKEN": rand.Text(), "USER_RATE": "-1",
	}}
}

func (l *lab) start(ctx context.Context, install rig.Install, role string) (rig.Node, error) {
	node, err := install.Start(ctx, role)
	if err == nil {
		l.closeLater(node.Close)
	}
	return node, err
}

// startStage returns once ingest or the sink has joined its group and is at work.
func (l *lab) startStage(ctx context.Context, install rig.Install, stage string) (rig.Node, error) {
	node, err := l.start(ctx, install, stage)
	if err != nil {
		return node, err
	}
	return node, awaitActive(ctx, node)
}

func awaitActive(ctx context.Context, node rig.Node) error {
	return until(ctx, "a stage to start", 50*time.Millisecond, time.Minute, func() (bool, error) {
		status, err := statusOf(ctx, node)
		return err == nil && status.Stages[0].State == stage.Active, err
	})
}

// startCachedQuery starts a query node whose caches are both empty.
func (l *lab) startCachedQuery(ctx context.Context, install rig.Install) (rig.Node, error) {
	if err := l.redis.Restart(ctx); err != nil {
		return rig.Node{}, err
	}
	return l.start(ctx, install.With("REDIS_URL", l.redis.URL()), "query")
}

// command runs one that must succeed.
func command(ctx context.Context, install rig.Install, args ...string) error {
	outcome, err := install.Run(ctx, args...)
	if err == nil && outcome.Code != 0 {
		err = fmt.Errorf("wfarchive %s: %.2000s", strings.Join(args, " "), outcome)
	}
	return err
}

// until polls, and gives up at the first error.
func until(ctx context.Context, what string, every, patience time.Duration, done func() (bool, error)) error {
	for deadline := time.Now().Add(patience); ; {
		switch finished, err := done(); {
		case finished || err != nil:
			return err
		case time.Now().After(deadline):
			return fmt.Errorf("waited %s for %s", patience, what)
		case !stage.Sleep(ctx, every):
			return ctx.Err()
		}
	}
}

func milliseconds(duration time.Duration) float64 { return duration.Seconds() * 1000 }
