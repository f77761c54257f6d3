package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"wfarchive/internal/stream"
)

// sessionTimeout is how long a standby waits for a crashed leader. It is the
// least that brokers allow by default.
const sessionTimeout = 6 * time.Second

var errLeadLost = errors.New("another member took over, or Kafka did not answer")

// sinkGroup names an archive's consumer group.
func sinkGroup(archiveID string) string { return "wfarchive-" + archiveID }

// LeadIngest runs work while this is the topic's one active ingest.
func (s *Stream) LeadIngest(ctx context.Context, waiting func(), work func(context.Context) error) error {
	return s.lead(ctx, "wfarchive-ingest-"+s.topic, waiting, func(ctx context.Context, _ *kgo.Client) error { return work(ctx) })
}

// LeadSink runs work while this is the one active member of the archive's group.
func (s *Stream) LeadSink(ctx context.Context, archiveID string, waiting func(), work func(context.Context, stream.Lead) error) error {
	return s.lead(ctx, sinkGroup(archiveID), waiting, func(ctx context.Context, member *kgo.Client) error {
		return work(ctx, sinkLead{s, member})
	})
}

// lead elects the group member that owns the state topic's one partition.
// Records are read by a separate client, so a slow insert never holds up a
// rebalance. A deposed leader may write a little longer, which is harmless:
// events are idempotent, and an old position only causes reading again.
func (s *Stream) lead(ctx context.Context, group string, waiting func(), work func(context.Context, *kgo.Client) error) error {
	if err := s.Prepare(ctx); err != nil {
		return err
	}
	waiting()
	term, depose := context.WithCancelCause(ctx)
	defer depose(nil)
	elected := make(chan struct{})
	elect := sync.OnceFunc(func() { close(elected) })
	member, err := s.newClient(
		kgo.ConsumerGroup(group),
		kgo.ConsumeTopics(s.stateTopic()),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtEnd()),
		kgo.DisableAutoCommit(),
		kgo.SessionTimeout(sessionTimeout),
		kgo.RebalanceTimeout(sessionTimeout),
		kgo.HeartbeatInterval(sessionTimeout/8),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
			if slices.Contains(assigned[s.stateTopic()], 0) {
				elect()
			}
		}),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, revoked map[string][]int32) {
			if len(revoked) > 0 {
				depose(errLeadLost)
			}
		}),
		kgo.OnPartitionsLost(func(context.Context, *kgo.Client, map[string][]int32) { depose(errLeadLost) }),
		kgo.WithHooks(groupErrorHook(func(err error) { depose(fmt.Errorf("join Kafka group %s: %w", group, err)) })))
	if err != nil {
		return err
	}
	member.PauseFetchTopics(s.stateTopic())
	defer leave(member)
	select {
	case <-elected:
		if err := work(term, member); term.Err() == nil {
			return err
		}
	case <-term.Done():
	}
	return context.Cause(term)
}

// leave lets a standby take over at once, unless Kafka is away.
func leave(member *kgo.Client) {
	left := make(chan struct{})
	go func() {
		member.Close()
		close(left)
	}()
	select {
	case <-left:
	case <-time.After(2 * time.Second):
	}
}

type groupErrorHook func(error)

func (h groupErrorHook) OnGroupManageError(err error) { h(err) }

type sinkLead struct {
	*Stream
	member *kgo.Client
}

// Commit goes through the group member, so that Kafka refuses a deposed one.
func (s sinkLead) Commit(ctx context.Context, positions []stream.Position) error {
	bounds, err := s.admin.ListTopics(ctx, s.topic)
	if err != nil {
		return fmt.Errorf("commit offsets: %w", err)
	}
	topic := kmsg.NewOffsetCommitRequestTopic()
	topic.Topic, topic.TopicID = s.topic, bounds[s.topic].ID
	for index, position := range positions {
		partition := kmsg.NewOffsetCommitRequestTopicPartition()
		partition.Partition, partition.Offset, partition.LeaderEpoch = int32(index), position.Offset, position.LeaderEpoch
		topic.Partitions = append(topic.Partitions, partition)
	}
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, _ = s.member.OptValue(kgo.ConsumerGroup).(string)
	request.MemberID, request.Generation = s.member.GroupMetadata()
	request.Topics = append(request.Topics, topic)
	ctx, cancel := context.WithTimeout(ctx, sessionTimeout)
	defer cancel()
	response, err := request.RequestWith(ctx, s.client)
	if err != nil {
		return fmt.Errorf("commit offsets: %w", err)
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
				return fmt.Errorf("commit offsets: %w", err)
			}
		}
	}
	return nil
}

// Committed returns the offsets of an archive's group, -1 where it has none.
func (s *Stream) Committed(ctx context.Context, archiveID string) ([]int64, error) {
	fetched, err := s.admin.FetchOffsetsForTopics(ctx, sinkGroup(archiveID), s.topic)
	if err = cmp.Or(err, fetched.Error()); err != nil {
		return nil, fmt.Errorf("read the offsets of group %s: %w", sinkGroup(archiveID), err)
	}
	var offsets []int64
	for _, offset := range fetched.Sorted() {
		offsets = append(offsets, offset.At)
	}
	return offsets, nil
}
