package kafka

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"wfarchive/schema"
)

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
