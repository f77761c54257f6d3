package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"wfarchive/internal/fault"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

// The keys of the state topic.
const (
	checkpointKey  = "checkpoint"
	ownerKey       = "owner"
	decisionPrefix = "decision/"
)

// readState returns the latest value of each key.
func (s *Stream) readState(ctx context.Context) (map[string][]byte, error) {
	bounds, err := s.bounds(ctx, s.stateTopic())
	if err != nil {
		return nil, err
	}
	state := map[string][]byte{}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consume := func(ctx context.Context, from []stream.Position, take func(stream.Record) error) error {
		return s.consume(ctx, s.stateTopic(), from, take)
	}
	err = stream.ConsumeUntil(ctx, consume, stream.Positions(bounds.Start[:1]), bounds.End, func(record stream.Record) error {
		state[string(record.Key)] = record.Value
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read Kafka topic %s: %w", s.stateTopic(), err)
	}
	return state, nil
}

// savedCheckpoint returns the last one saved, or nil.
func (s *Stream) savedCheckpoint(ctx context.Context) (*schema.Checkpoint, error) {
	state, err := s.readState(ctx)
	if err != nil || state[checkpointKey] == nil {
		return nil, err
	}
	checkpoint := new(schema.Checkpoint)
	if err := checkpoint.UnmarshalVT(state[checkpointKey]); err != nil {
		return nil, fault.DamagedState.Haltf("delete that topic, and ingest will copy the source again",
			"the checkpoint in Kafka topic %s is damaged (%v)", s.stateTopic(), err)
	}
	return checkpoint, nil
}

// LastMark returns the checkpoint's watermark. A damaged checkpoint is for ingest to report.
func (s *Stream) LastMark(ctx context.Context) (*schema.Mark, error) {
	checkpoint, err := s.savedCheckpoint(ctx)
	if fault.IsHalt(err) {
		return nil, nil
	}
	return checkpoint.GetMark(), err
}

// PeekCheckpoint returns the last one saved, and checks that the topic still
// holds everything that it covers.
func (s *Stream) PeekCheckpoint(ctx context.Context) (checkpoint *schema.Checkpoint, lost string, err error) {
	if checkpoint, err = s.savedCheckpoint(ctx); checkpoint == nil {
		return nil, "", err
	}
	end, err := s.end(ctx)
	if err != nil {
		return nil, "", err
	}
	lost, err = s.lostSince(ctx, checkpoint, end)
	return checkpoint, lost, err
}

// Checkpoint makes that check against the end at which a new producer begins,
// so that no loss can fall between the two.
func (s *Stream) Checkpoint(ctx context.Context) (checkpoint *schema.Checkpoint, lost string, err error) {
	if checkpoint, err = s.savedCheckpoint(ctx); checkpoint == nil {
		return nil, "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropProducer()
	p, err := s.openProducer(ctx)
	if err != nil {
		return nil, "", err
	}
	lost, err = s.lostSince(ctx, checkpoint, p.opened)
	return checkpoint, lost, err
}

// Save replaces the checkpoint.
func (s *Stream) Save(ctx context.Context, checkpoint *schema.Checkpoint) error {
	value, err := checkpoint.MarshalVT()
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.send(ctx, &kgo.Record{Topic: s.stateTopic(), Key: []byte(checkpointKey), Value: value})
}

// Decisions returns the state topic's copy of the ledger.
func (s *Stream) Decisions(ctx context.Context) ([]*schema.Decision, error) {
	state, err := s.readState(ctx)
	if err != nil {
		return nil, err
	}
	var decisions []*schema.Decision
	for key, value := range state {
		if !strings.HasPrefix(key, decisionPrefix) {
			continue
		}
		decision, err := schema.DecodeDecision(value)
		if errors.Is(err, schema.ErrNewerFormat) {
			return nil, fault.DamagedState.Haltf(stream.Upgrade, "%s in Kafka topic %s: %v", key, s.stateTopic(), err)
		}
		if err != nil {
			return nil, fault.DamagedState.Haltf("delete that topic; a sink will copy the ledger into it again",
				"%s in Kafka topic %s is damaged (%v)", key, s.stateTopic(), err)
		}
		decisions = append(decisions, decision)
	}
	return decisions, nil
}

// Decide adds to the state topic's copy of the ledger.
func (s *Stream) Decide(ctx context.Context, decision *schema.Decision) error {
	value, err := decision.MarshalVT()
	if err != nil {
		return err
	}
	return s.putState(ctx, decisionPrefix+decision.Id, value)
}

// putState has a client of its own, so that its failure cannot disturb an ingest in the same process.
func (s *Stream) putState(ctx context.Context, key string, value []byte) error {
	client, err := s.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DisableIdempotentWrite())
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	record := &kgo.Record{Topic: s.stateTopic(), Key: []byte(key), Value: value}
	if err := client.ProduceSync(ctx, record).FirstErr(); err != nil {
		return fmt.Errorf("write to the ledger in Kafka at %s: %w", s, err)
	}
	return nil
}

// Owner returns the id of the archive that may add to the state topic's ledger.
func (s *Stream) Owner(ctx context.Context) (string, error) {
	state, err := s.readState(ctx)
	return string(state[ownerKey]), err
}

// SetOwner replaces the owner.
func (s *Stream) SetOwner(ctx context.Context, archiveID string) error {
	return s.putState(ctx, ownerKey, []byte(archiveID))
}

const sealHeadPrefix = "seal/"

// SealHead returns an archive's newest seal.
func (s *Stream) SealHead(ctx context.Context, archiveID string) ([]byte, error) {
	state, err := s.readState(ctx)
	return state[sealHeadPrefix+archiveID], err
}

// SetSealHead replaces it.
func (s *Stream) SetSealHead(ctx context.Context, archiveID string, signed []byte) error {
	return s.putState(ctx, sealHeadPrefix+archiveID, signed)
}
