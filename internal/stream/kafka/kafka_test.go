package kafka

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"wfarchive/internal/dev/stack"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/internal/stream"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

func open(t *testing.T, url string) *Stream {
	s, err := Connect(url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	require.NoError(t, s.Prepare(t.Context()))
	return s
}

func bodyOf(mid int64, bytes int) *schema.Batch {
	body := &schema.Body{Mid: mid, ConvTarget: "alice|bob", Data: make([]byte, bytes)}
	_, _ = rand.Read(body.Data)
	return &schema.Batch{Bodies: []*schema.Body{body}}
}

func readAll(t *testing.T, s *Stream) (records []stream.Record) {
	bounds, err := s.Bounds(t.Context())
	require.NoError(t, err)
	require.NoError(t, stream.ConsumeUntil(t.Context(), s.Consume, stream.Positions(bounds.Start), bounds.End, func(record stream.Record) error {
		records = append(records, record)
		return nil
	}))
	return records
}

func TestRecordsAreKeyedByConversationAndMarksComeLast(t *testing.T) {
	s := open(t, testenv.Kafka(t)+"?partitions=3&retention-days=2")
	batch := bodyOf(1, 16<<20)
	batch.Mark = &schema.Mark{Version: 9}
	for i := range int64(20_000) {
		batch.Deliveries = append(batch.Deliveries, &schema.Delivery{Mid: i, User: "u", ConvType: wildfire.Group, ConvTarget: fmt.Sprint("g", i%5)})
	}
	require.NoError(t, s.Publish(t.Context(), batch))

	got, partitionOf, marked := new(schema.Batch), map[string]int32{}, map[int32]bool{}
	for _, record := range readAll(t, s) {
		piece, err := schema.DecodeBatch(record.Value)
		require.NoError(t, err)
		require.False(t, marked[record.Partition])
		marked[record.Partition] = piece.Mark != nil
		for _, row := range piece.Deliveries {
			require.True(t, bytes.Equal(record.Key, row.Conversation().AppendKey(nil)))
		}
		if partition, seen := partitionOf[string(record.Key)]; seen && piece.Mark == nil {
			require.Equal(t, partition, record.Partition)
		}
		partitionOf[string(record.Key)] = record.Partition
		got.Append(piece)
	}
	require.Equal(t, map[int32]bool{0: true, 1: true, 2: true}, marked)
	require.Equal(t, batch.Rows(), got.Rows())
	require.True(t, bytes.Equal(batch.Bodies[0].Data, got.Bodies[0].Data))
	retention, err := s.Retention(t.Context())
	require.NoError(t, err)
	require.Equal(t, 2*day, retention)
}

func TestATopicThatWouldLoseRecordsHaltsWithTheFix(t *testing.T) {
	for setting, value := range map[string]string{"max.message.bytes": "1048588", "cleanup.policy": "compact"} {
		s := open(t, testenv.Kafka(t))
		_, err := s.admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: setting, Value: &value}}, s.topic)
		require.NoError(t, err)
		require.Eventually(t, func() bool {
			return strings.Contains(fmt.Sprint(s.Diagnose(t.Context())), "--add-config "+setting)
		}, requestTimeout, sessionTimeout/100)

		batch := bodyOf(1, 10)
		batch.Append(bodyOf(2, 2<<20))
		batch.Append(bodyOf(3, 10))
		err = s.Publish(t.Context(), batch)
		require.True(t, fault.IsHalt(err), err)
		require.ErrorContains(t, err, "--add-config "+setting)
	}
}

func TestTheRemedyForAHugeMessageLetsItThrough(t *testing.T) {
	s := open(t, testenv.Kafka(t))
	huge := func(bytes int) *schema.Batch {
		return &schema.Batch{Bodies: []*schema.Body{{Mid: 1, Data: make([]byte, bytes)}}}
	}
	var halt *fault.Halt
	require.ErrorAs(t, s.Publish(t.Context(), huge(maxRecordBytes)), &halt)
	_, limit, _ := strings.Cut(halt.Remedy, "max.message.bytes=")
	_, err := s.admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: &limit}}, s.topic)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return s.Publish(t.Context(), huge(maxRecordBytes)) == nil }, requestTimeout, time.Second/4)
	require.Greater(t, len(readAll(t, s)[0].Value), maxRecordBytes)

	require.ErrorAs(t, s.Publish(t.Context(), huge(100<<20)), &halt)
	require.NotContains(t, halt.Remedy, "max.message.bytes", "no topic setting lets it through")
}

func TestABrokerThatLostItsTailIsNoticedAtBothEnds(t *testing.T) {
	broker := testenv.PrivateKafka(t, stack.KafkaOptions{})
	s := open(t, broker.URL()+"?partitions=1")
	require.NoError(t, s.Publish(t.Context(), bodyOf(1, 10)))
	segments, err := filepath.Glob(filepath.Join(broker.Dir(), "*", s.topic+"-0", "*.log"))
	require.NoError(t, err)
	require.Len(t, segments, 1)
	synced, err := os.Stat(segments[0])
	require.NoError(t, err)
	require.NoError(t, s.Publish(t.Context(), bodyOf(2, 10)))
	checkpoint := &schema.Checkpoint{Mark: &schema.Mark{Position: "after 2"}}
	require.NoError(t, s.NoteOffsets(t.Context(), checkpoint))
	require.NoError(t, s.Save(t.Context(), checkpoint))
	read := readAll(t, s)[1]

	// As after a power cut: the second record never reached the disk.
	broker.Kill()
	require.NoError(t, os.Truncate(segments[0], synced.Size()))
	require.NoError(t, broker.Restart(t.Context()))
	restarted := open(t, broker.URL())
	_, lost, err := restarted.PeekCheckpoint(t.Context())
	require.NoError(t, err)
	require.Contains(t, lost, "Kafka lost offsets 1 to 1")
	require.Nil(t, restarted.producer)
	_, lost, err = restarted.Checkpoint(t.Context())
	require.NoError(t, err)
	require.Contains(t, lost, "Kafka lost offsets 1 to 1")

	// An ingest that ran throughout must not save over the evidence, though the log has grown back.
	require.NoError(t, restarted.Publish(t.Context(), bodyOf(3, 10)))
	require.NoError(t, restarted.Publish(t.Context(), bodyOf(4, 10)))
	require.ErrorContains(t, s.NoteOffsets(t.Context(), checkpoint), "leaders changed")
	_, lost, err = s.Checkpoint(t.Context())
	require.NoError(t, err)
	require.Contains(t, lost, "Kafka lost offsets 1 to 1")

	ctx, cancel := context.WithTimeout(t.Context(), requestTimeout)
	defer cancel()
	err = s.Consume(ctx, []stream.Position{{Offset: read.Offset + 1, LeaderEpoch: read.LeaderEpoch}}, func(stream.Record) error { return nil })
	require.Equal(t, &stream.Truncation{Partition: 0, Offset: 1}, err)
}

func TestAMalformedParameterDoesNotTurnTLSOff(t *testing.T) {
	for _, query := range []string{"tls=true;partitions=8", "tls-ca=/100%/ca.pem"} {
		_, err := parseURL("kafka://u:hunter2@127.0.0.1:9092/t?sasl=plain&" + query)
		require.ErrorContains(t, err, "percent-encode", query)
	}
}

func FuzzParseURL(f *testing.F) {
	for _, url := range []string{"kafka://a:1,b:2/t", "kafka://u:hunter2@[::1]:9092/t?sasl=plain&tls=true&partitions=2", "kafka://u:hunter2/x@a:1/t"} {
		f.Add(url)
	}
	f.Fuzz(func(t *testing.T, url string) {
		if strings.Contains(url, "tls-") {
			return
		}
		if parsed, err := parseURL(url); err == nil {
			require.Regexp(t, topicName, parsed.topic)
			require.Positive(t, parsed.partitions*parsed.retentionDays)
			require.NotContains(t, strings.Join(parsed.brokers, ","), "@")
		}
	})
}
