package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"wfarchive/internal/fault"
	"wfarchive/schema"
)

// produceTimeout ends the wait for a broker, so that the outage shows in health.
const produceTimeout = 20 * time.Second

// producer lives until its first error. Its successor starts from the
// checkpoint, so nothing after a failed record is ever counted as sent.
type producer struct {
	client *kgo.Client
	// opened is the topic's end when the producer began.
	opened *schema.Checkpoint
}

// openProducer needs s.mu.
func (s *Stream) openProducer(ctx context.Context) (*producer, error) {
	if s.producer != nil {
		return s.producer, nil
	}
	opened, err := s.end(ctx)
	if err != nil {
		return nil, err
	}
	configs, err := s.configs(ctx, s.topic)
	if err != nil {
		return nil, err
	}
	if finding := s.checkCleanup(s.topic, configs, "delete"); finding.Verdict == fault.Failed {
		return nil, &fault.Halt{Code: fault.StreamSetup, Cause: finding.Detail, Remedy: "run " + finding.Fix}
	}
	recordLimit, err := strconv.Atoi(configs["max.message.bytes"])
	if err != nil {
		return nil, fmt.Errorf("read max.message.bytes of %s: %w", s.topic, err)
	}
	client, err := s.newClient(
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchMaxBytes(int32(min(recordLimit, ceilingRecordBytes))),
		kgo.StopProducerOnDataLossDetected(),
		kgo.ManualFlushing(),
		// Only one batch is ever buffered, and that is bounded in bytes.
		kgo.MaxBufferedRecords(1<<30))
	if err != nil {
		return nil, err
	}
	s.producer = &producer{client: client, opened: opened}
	return s.producer, nil
}

// dropProducer needs s.mu.
func (s *Stream) dropProducer() {
	if s.producer != nil {
		s.producer.client.Close()
		s.producer = nil
	}
}

// send returns once every record is acknowledged. It needs s.mu.
func (s *Stream) send(ctx context.Context, records ...*kgo.Record) error {
	p, err := s.openProducer(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, produceTimeout)
	defer cancel()
	outcome := kgo.AbortingFirstErrPromise(p.client)
	for _, record := range records {
		p.client.Produce(ctx, record, outcome.Promise())
	}
	if err = p.client.Flush(ctx); err == nil {
		err = outcome.Err()
	}
	if err == nil {
		return nil
	}
	s.dropProducer()
	if errors.Is(err, kerr.MessageTooLarge) {
		return s.tooLarge(records)
	}
	return fmt.Errorf("produce to Kafka at %s: %w", s, err)
}

// tooLarge names a limit that lets the largest of the records through, if there is one.
func (s *Stream) tooLarge(records []*kgo.Record) error {
	const framing = 1 << 20
	var largest int
	for _, record := range records {
		largest = max(largest, len(record.Value))
	}
	limit := max(largest+framing, maxRecordBytes)
	remedy := "run " + s.alterCommand(s.topic, "max.message.bytes="+strconv.Itoa(limit))
	if limit > ceilingRecordBytes {
		remedy = "no topic can take it: stop ingest and the sink, and use `wfarchive run` with no stream URL until it has caught up"
	}
	return fault.RecordTooLarge.Haltf(remedy, "a message of %d bytes is larger than Kafka topic %s accepts", largest, s.topic)
}

// Publish returns once all in-sync replicas hold the whole batch.
func (s *Stream) Publish(ctx context.Context, batch *schema.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, err := s.openProducer(ctx)
	if err != nil {
		return err
	}
	records, err := encode(s.topic, len(p.opened.Offsets), batch)
	if err != nil {
		return err
	}
	return s.send(ctx, records...)
}

// recordFootprint closes a record, well under Kafka's default limit of 1 MB.
const recordFootprint = 512 << 10

// A piece is the events of one record.
type piece struct {
	key       schema.RecordKey
	batch     schema.Batch
	footprint int
}

// encode packs each key's events into as few records as fit. The watermark goes
// last, to every partition.
func encode(topic string, partitions int, batch *schema.Batch) ([]*kgo.Record, error) {
	var pieces []*piece
	open := map[schema.RecordKey]*piece{}
	var last *piece
	batch.Route(func(key schema.RecordKey, footprint int) *schema.Batch {
		// The rows of one message mostly follow each other.
		if last == nil || key != last.key {
			last = open[key]
		}
		if last == nil || last.footprint+footprint > recordFootprint {
			last = &piece{key: key}
			open[key], pieces = last, append(pieces, last)
		}
		last.footprint += footprint
		return &last.batch
	})

	partitioner := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	records := make([]*kgo.Record, 0, len(pieces)+partitions)
	var encoder schema.Encoder
	for _, p := range pieces {
		value, err := encoder.Encode(&p.batch)
		if err != nil {
			return nil, err
		}
		record := &kgo.Record{Topic: topic, Key: p.key.Bytes(), Value: value}
		record.Partition = int32(partitioner.Partition(record, partitions))
		records = append(records, record)
	}
	if batch.Mark != nil {
		value, err := encoder.Encode(&schema.Batch{Mark: batch.Mark})
		if err != nil {
			return nil, err
		}
		for partition := range int32(partitions) {
			records = append(records, &kgo.Record{Topic: topic, Partition: partition, Key: []byte("mark"), Value: value})
		}
	}
	return records, nil
}
