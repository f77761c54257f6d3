// Package kafka carries events in a topic keyed by conversation, and keeps
// ingest's checkpoint and the ledger in a compacted topic beside it.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"wfarchive/internal/stage"
	"wfarchive/internal/stream"
)

const (
	// requestTimeout turns a silent broker into an error that can be retried.
	requestTimeout = 15 * time.Second
	// Room for MongoDB's largest document, so that no message needs chunking.
	maxRecordBytes = 32 << 20
	// A topic may be given more room, but brokers and clients refuse a request of 100 MiB.
	ceilingRecordBytes = 96 << 20
	maxReplicas        = 3
	day                = 24 * time.Hour
)

// Stream is one topic and its state topic.
type Stream struct {
	settings
	client *kgo.Client
	admin  *kadm.Client

	mu       sync.Mutex
	producer *producer
}

var (
	_ stream.Writer = (*Stream)(nil)
	_ stream.Reader = (*Stream)(nil)
)

// Connect prepares a client, and neither dials nor changes anything.
func Connect(rawURL string) (*Stream, error) {
	parsed, err := parseURL(rawURL)
	if err != nil {
		return nil, fmt.Errorf("bad Kafka URL: %w", err)
	}
	s := &Stream{settings: parsed}
	if s.client, err = s.newClient(); err != nil {
		return nil, fmt.Errorf("bad Kafka URL: %w", err)
	}
	s.admin = kadm.NewClient(s.client)
	return s, nil
}

func (s *Stream) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(s.connection, []kgo.Opt{
		kgo.ClientID("wfarchive"),
		kgo.DisableClientMetrics(),
		kgo.DialTimeout(5 * time.Second),
		// Stale metadata would hide a topic that was just made, or made again.
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return min(time.Duration(tries)*50*time.Millisecond, time.Second) }),
	}, options)...)
}

// String names the stream without its password.
func (s *Stream) String() string { return strings.Join(s.brokers, ",") + "/" + s.topic }

// Close releases the connections.
func (s *Stream) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropProducer()
	s.client.Close()
	return nil
}

func (s *Stream) stateTopic() string { return s.topic + ".state" }

// Prepare creates the topics that are missing, and waits until they answer.
func (s *Stream) Prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	cluster, err := s.admin.Metadata(ctx, s.topic, s.stateTopic())
	if err != nil {
		return fmt.Errorf("cannot reach Kafka at %s: %w", s, err)
	}
	replicas := min(len(cluster.Brokers), maxReplicas)
	for _, topic := range []struct {
		name       string
		partitions int
		configs    map[string]*string
	}{
		{s.topic, s.partitions, map[string]*string{
			"cleanup.policy":    new("delete"),
			"retention.ms":      millis(time.Duration(s.retentionDays) * day),
			"retention.bytes":   new("-1"),
			"segment.ms":        millis(day),
			"max.message.bytes": new(strconv.Itoa(maxRecordBytes)),
		}},
		{s.stateTopic(), 1, map[string]*string{
			"cleanup.policy": new("compact"),
			// Only closed segments are compacted, and a checkpoint comes every second.
			"segment.ms": millis(10 * time.Minute),
		}},
	} {
		if !errors.Is(cluster.Topics[topic.name].Err, kerr.UnknownTopicOrPartition) {
			continue
		}
		topic.configs["min.insync.replicas"] = new(strconv.Itoa(max(replicas-1, 1)))
		topic.configs["unclean.leader.election.enable"] = new("false")
		_, err := s.admin.CreateTopic(ctx, int32(topic.partitions), int16(replicas), topic.configs, topic.name)
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("create Kafka topic %s: %w", topic.name, err)
		}
	}
	for {
		_, topicErr := s.bounds(ctx, s.topic)
		_, stateErr := s.bounds(ctx, s.stateTopic())
		if err := errors.Join(topicErr, stateErr); err == nil || !kerr.IsRetriable(err) || !stage.Sleep(ctx, 50*time.Millisecond) {
			return err
		}
	}
}

func millis(duration time.Duration) *string {
	return new(strconv.FormatInt(duration.Milliseconds(), 10))
}

// Bounds returns what the topic holds now.
func (s *Stream) Bounds(ctx context.Context) (stream.Bounds, error) { return s.bounds(ctx, s.topic) }

func (s *Stream) bounds(ctx context.Context, topic string) (bounds stream.Bounds, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("look up Kafka topic %s: %w", topic, err)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	topics, err := s.admin.ListTopics(ctx, topic)
	if err = cmp.Or(err, topics[topic].Err); err != nil {
		return bounds, err
	}
	bounds.Name, bounds.ID = topic, topics[topic].ID.String()
	if bounds.Start, err = offsetsOf(s.admin.ListStartOffsets(ctx, topic)); err != nil {
		return bounds, err
	}
	if bounds.End, err = offsetsOf(s.admin.ListEndOffsets(ctx, topic)); err == nil && len(bounds.End) != len(bounds.Start) {
		err = kerr.UnknownTopicOrPartition
	}
	return bounds, err
}

// OffsetsAt returns each partition's first offset written at or after a time.
func (s *Stream) OffsetsAt(ctx context.Context, t time.Time) ([]int64, error) {
	return offsetsOf(s.admin.ListOffsetsAfterMilli(ctx, max(t.UnixMilli(), 0), s.topic))
}

// offsetsOf orders one topic's offsets by partition.
func offsetsOf(listed kadm.ListedOffsets, err error) ([]int64, error) {
	if err = cmp.Or(err, listed.Error()); err != nil {
		return nil, err
	}
	var offsets []int64
	for _, offset := range listed.Offsets().Sorted() {
		offsets = append(offsets, offset.At)
	}
	if len(offsets) == 0 {
		return nil, kerr.UnknownTopicOrPartition
	}
	return offsets, nil
}

// configs returns a topic's effective settings.
func (s *Stream) configs(ctx context.Context, topic string) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	described, err := s.admin.DescribeTopicConfigs(ctx, topic)
	resource, missing := described.On(topic, nil)
	if err = cmp.Or(err, missing, resource.Err); err != nil {
		return nil, fmt.Errorf("read the settings of Kafka topic %s: %w", topic, err)
	}
	configs := map[string]string{}
	for _, config := range resource.Configs {
		configs[config.Key] = config.MaybeValue()
	}
	return configs, nil
}

func (s *Stream) alterCommand(topic, setting string) string {
	return fmt.Sprintf("kafka-configs.sh --bootstrap-server %s --alter --topic %s --add-config %s", s.brokers[0], topic, setting)
}
