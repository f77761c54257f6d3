package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"wfarchive/schema"
)

// end returns the topic's id, and each partition's end offset and leader epoch.
func (s *Stream) end(ctx context.Context) (*schema.Checkpoint, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	topics, err := s.admin.ListTopics(ctx, s.topic)
	if err != nil {
		return nil, fmt.Errorf("look up Kafka topic %s: %w", s.topic, err)
	}
	listed, err := s.admin.ListEndOffsets(ctx, s.topic)
	end := &schema.Checkpoint{StreamId: topics[s.topic].ID.String()}
	if end.Offsets, err = offsetsOf(listed, err); err != nil {
		return nil, fmt.Errorf("look up Kafka topic %s: %w", s.topic, err)
	}
	for partition := range int32(len(end.Offsets)) {
		end.LeaderEpochs = append(end.LeaderEpochs, listed[s.topic][partition].LeaderEpoch)
	}
	return end, nil
}

// NoteOffsets notes in a checkpoint what the topic has acknowledged so far. A log can
// lose records only when its leader changes, so that makes ingest go back to
// its last checkpoint, which is then checked.
func (s *Stream) NoteOffsets(ctx context.Context, checkpoint *schema.Checkpoint) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, err := s.openProducer(ctx)
	if err != nil {
		return err
	}
	end, err := s.end(ctx)
	if err != nil {
		return err
	}
	if end.StreamId != p.opened.StreamId || !slices.Equal(end.LeaderEpochs, p.opened.LeaderEpochs) {
		s.dropProducer()
		return fmt.Errorf("the partitions of Kafka topic %s or their leaders changed", s.topic)
	}
	checkpoint.StreamId, checkpoint.Offsets, checkpoint.LeaderEpochs = end.StreamId, end.Offsets, end.LeaderEpochs
	return nil
}

// lostSince describes what the topic no longer holds of what a checkpoint noted.
// Asking where the epoch ended finds a loss even after the log has grown back.
func (s *Stream) lostSince(ctx context.Context, noted, now *schema.Checkpoint) (string, error) {
	if noted.StreamId != now.StreamId {
		return fmt.Sprintf("Kafka topic %s was made again", s.topic), nil
	}
	partitions := int32(min(len(now.Offsets), len(noted.Offsets), len(noted.LeaderEpochs)))
	var request kadm.OffsetForLeaderEpochRequest
	for partition := range partitions {
		request.Add(s.topic, partition, noted.LeaderEpochs[partition])
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	epochs, err := s.admin.OffsetForLeaderEpoch(ctx, request)
	for partition := range partitions {
		epoch, end := epochs[s.topic][partition], now.Offsets[partition]
		if err = cmp.Or(err, epoch.Err); err != nil {
			return "", fmt.Errorf("check Kafka topic %s: %w", s.topic, err)
		}
		if epoch.EndOffset >= 0 {
			end = epoch.EndOffset
		}
		if end < noted.Offsets[partition] {
			return fmt.Sprintf("Kafka lost offsets %d to %d of %s, partition %d", end, noted.Offsets[partition]-1, s.topic, partition), nil
		}
	}
	return "", nil
}
