package stack

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"wfarchive/internal/freeport"
)

var kafkaArtifacts = []string{"org.apache.kafka:kafka_2.13:4.4.0", "org.slf4j:slf4j-simple:1.7.36"}

// kafkaProperties takes the client, controller and probe addresses, then the advertised one.
const kafkaProperties = `process.roles=broker,controller
node.id=1
log.dirs=data
listeners=CLIENT://%[1]s,CONTROLLER://%[2]s,INTERNAL://%[3]s
advertised.listeners=CLIENT://%[4]s,INTERNAL://%[3]s
listener.security.protocol.map=CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT
inter.broker.listener.name=INTERNAL
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[2]s
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
offsets.topic.num.partitions=2
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=2
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
num.network.threads=2
num.io.threads=4
log.cleaner.dedupe.buffer.size=8388608
log.segment.delete.delay.ms=1000
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=3000
`

// KafkaOptions configure a broker.
type KafkaOptions struct {
	// Advertise is the host:port of a proxy that forwards to the server's Addr.
	// It is what the URL names and what the broker tells its clients.
	Advertise string
	// Properties are key=value lines that override the defaults. Clients use
	// the listener named CLIENT; INTERNAL must stay in plain text.
	Properties []string
	// JVMArgs override the defaults, which favour a quick start.
	JVMArgs []string
}

// StartKafka starts one Apache Kafka node, as both broker and controller.
func StartKafka(ctx context.Context, opts KafkaOptions) (*Server, error) {
	java, err := Java.Path()
	if err != nil {
		return nil, err
	}
	classPath, err := Maven(ctx, kafkaArtifacts...)
	if err != nil {
		return nil, err
	}
	jvm := slices.Concat([]string{
		"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classPath,
	}, opts.JVMArgs)
	return StartProgram(ctx, "kafka", 3, func(dir string, ports []freeport.Port) (Program, error) {
		advertised := cmp.Or(opts.Advertise, ports[0].Addr())
		properties := fmt.Sprintf(kafkaProperties, ports[0].Addr(), ports[1].Addr(), ports[2].Addr(), advertised) +
			strings.Join(opts.Properties, "\n")
		if err := os.WriteFile(filepath.Join(dir, "server.properties"), []byte(properties), 0o600); err != nil {
			return Program{}, err
		}
		jvm = append(jvm, "-Djava.io.tmpdir="+dir)
		return Program{
			URL:     "kafka://" + advertised + "/wfarchive",
			Command: slices.Concat([]string{java}, jvm, []string{"kafka.Kafka", "server.properties"}),
			Ready:   func(ctx context.Context) error { return kafkaReady(ctx, ports[2].Addr()) },
		}, Java.Run(ctx, dir, append(jvm, "kafka.tools.StorageTool", "format", "--config=server.properties", "--cluster-id="+newClusterID())...)
	})
}

func newClusterID() string {
	return base64.RawURLEncoding.EncodeToString([]byte(rand.Text()[:16]))
}

// kafkaReady succeeds once the controller has let the broker into the cluster.
func kafkaReady(ctx context.Context, addr string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	brokers, err := kadm.NewClient(client).ListBrokers(ctx)
	if err == nil && len(brokers) == 0 {
		return errors.New("the broker is still fenced")
	}
	return err
}
