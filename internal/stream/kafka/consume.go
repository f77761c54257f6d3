package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"wfarchive/internal/stream"
)

// Fetches are compressed about fivefold, and one is buffered while one is decoded.
const (
	fetchBytes          = 2 << 20
	fetchPartitionBytes = 1 << 20
)

// Consume hands over the topic's records from the given positions on.
func (s *Stream) Consume(ctx context.Context, from []stream.Position, take func(stream.Record) error) error {
	return s.consume(ctx, s.topic, from, take)
}

func (s *Stream) consume(ctx context.Context, topic string, from []stream.Position, take func(stream.Record) error) error {
	offsets := map[int32]kgo.Offset{}
	for partition, position := range from {
		offsets[int32(partition)] = kgo.NewOffset().At(position.Offset).WithEpoch(position.LeaderEpoch)
	}
	client, err := s.newClient(
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: offsets}),
		// By default an offset lost to retention jumps to the log's start in silence.
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMaxPartitionBytes(fetchPartitionBytes),
		kgo.FetchMaxWait(500*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := ctx.Err(); err != nil {
			return err
		}
		for _, failure := range fetches.Errors() {
			if cut, ok := errors.AsType[*kgo.ErrDataLoss](failure.Err); ok {
				return &stream.Truncation{Partition: cut.Partition, Offset: cut.ResetTo}
			}
			return fmt.Errorf("fetch from Kafka topic %s, partition %d: %w", topic, failure.Partition, failure.Err)
		}
		for record := range fetches.RecordsAll() {
			err := take(stream.Record{
				Partition: record.Partition, Offset: record.Offset, LeaderEpoch: record.LeaderEpoch,
				Key: record.Key, Value: record.Value, Shared: true,
			})
			if err != nil {
				return err
			}
		}
	}
}
