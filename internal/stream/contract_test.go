package stream_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"wfarchive/internal/dev/testbatch"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/stream"
	"wfarchive/internal/stream/kafka"
	"wfarchive/internal/stream/relay"
	"wfarchive/schema"
)

// ends is a stream as a process that runs both stages has it.
type ends interface {
	stream.Writer
	stream.Reader
	stream.Inspector
}

var contract = map[string]func(t *testing.T, open func() ends){
	"every field reaches the sink and tail":  everyField,
	"a checkpoint outlives its process":      checkpoints,
	"reading goes on from an offset or time": offsets,
	"the ledger outlives its process":        ledger,
	"a second ingest waits for the first":    standby,
}

func TestContract(t *testing.T) {
	streams := map[string]func(*testing.T) func() ends{
		"Kafka": func(t *testing.T) func() ends {
			url := testenv.Kafka(t) + "?partitions=2"
			return func() ends {
				s, err := kafka.Connect(url)
				require.NoError(t, err)
				t.Cleanup(func() { _ = s.Close() })
				return s
			}
		},
		"relay": func(t *testing.T) func() ends {
			url := "file://" + t.TempDir()
			return func() ends {
				s, err := relay.Open(url)
				require.NoError(t, err)
				return s
			}
		},
	}
	for kind, create := range streams {
		for name, run := range contract {
			t.Run(kind+"/"+name, func(t *testing.T) {
				t.Parallel()
				run(t, create(t))
			})
		}
	}
}

func asIngest(t *testing.T, s ends, work func(context.Context) error) {
	require.NoError(t, s.LeadIngest(t.Context(), func() {}, work))
}

func asSink(t *testing.T, s ends, work func(context.Context, stream.Lead) error) {
	require.NoError(t, s.LeadSink(t.Context(), rand.Text(), func() {}, work))
}

func publish(t *testing.T, s ends, batch *schema.Batch) {
	asIngest(t, s, func(ctx context.Context) error { return s.Publish(ctx, batch) })
}

func bodyOf(mid int64) *schema.Batch { return &schema.Batch{Bodies: []*schema.Body{{Mid: mid}}} }

// read returns what the stream holds from some offsets on, or from its start, and its lines in tail.
func read(t *testing.T, from stream.Consumer, offsets []int64) (*schema.Batch, string) {
	bounds, err := from.Bounds(t.Context())
	require.NoError(t, err)
	if offsets == nil {
		offsets = bounds.Start
	}
	var tail strings.Builder
	joined := new(schema.Batch)
	require.NoError(t, stream.ConsumeUntil(t.Context(), from.Consume, stream.Positions(offsets), bounds.End, func(record stream.Record) error {
		batch, err := record.Decode()
		require.NoError(t, err)
		proto.Merge(joined, batch)
		if batch.Mark != nil {
			// Every partition has it.
			joined.Mark = batch.Mark
		}
		return record.WriteJSON(&tail, true)
	}))
	return joined, tail.String()
}

func everyField(t *testing.T, open func() ends) {
	s, full := open(), testbatch.Full()
	publish(t, s, full)
	asSink(t, s, func(_ context.Context, lead stream.Lead) error {
		got, tail := read(t, lead, nil)
		assert.Equal(t, testbatch.Lines(full), testbatch.Lines(got))
		for _, event := range testbatch.Events(full) {
			var line bytes.Buffer
			require.NoError(t, json.Compact(&line, []byte(protojson.Format(event))))
			assert.Contains(t, tail, line.String())
		}
		return nil
	})
}

func checkpoints(t *testing.T, open func() ends) {
	first, saved := open(), &schema.Checkpoint{Mark: testbatch.Full().Mark}
	asIngest(t, first, func(ctx context.Context) error {
		none, lost, err := first.Checkpoint(ctx)
		assert.Nil(t, none)
		assert.Empty(t, lost)
		return errors.Join(err, first.Publish(ctx, &schema.Batch{Mark: saved.Mark}), first.NoteOffsets(ctx, saved), first.Save(ctx, saved))
	})
	next := open()
	bounds, err := next.Bounds(t.Context())
	require.NoError(t, err)
	assert.Equal(t, bounds.ID, saved.StreamId)
	for _, load := range []func(context.Context) (*schema.Checkpoint, string, error){next.PeekCheckpoint, next.Checkpoint} {
		got, lost, err := load(t.Context())
		require.NoError(t, err)
		assert.Empty(t, lost)
		assert.True(t, proto.Equal(saved, got), got)
	}
	last, err := next.LastMark(t.Context())
	require.NoError(t, err)
	assert.True(t, proto.Equal(saved.Mark, last), last)
}

func offsets(t *testing.T, open func() ends) {
	s := open()
	publish(t, s, bodyOf(1))
	before, err := s.Bounds(t.Context())
	require.NoError(t, err)
	time.Sleep(2 * time.Millisecond) // records are dated in milliseconds
	between := time.Now().Truncate(time.Millisecond)
	publish(t, s, bodyOf(2))
	at, err := s.OffsetsAt(t.Context(), between)
	require.NoError(t, err)
	assert.Equal(t, before.End, at)
	asSink(t, s, func(ctx context.Context, lead stream.Lead) error {
		all, _ := read(t, lead, nil)
		assert.Len(t, all.Bodies, 2)
		return lead.Commit(ctx, stream.Positions(at))
	})
	later, _ := read(t, open(), at)
	assert.Equal(t, testbatch.Lines(bodyOf(2)), testbatch.Lines(later))
	all, _ := read(t, open(), nil)
	assert.Len(t, all.Bodies, 2, "a commit drops nothing")
}

func ledger(t *testing.T, open func() ends) {
	s, decision := open(), &schema.Decision{Id: "a/b", Kind: schema.Decision_HOLD, User: "alice"}
	publish(t, s, bodyOf(1))
	asSink(t, s, func(ctx context.Context, _ stream.Lead) error {
		owner, err := s.Owner(ctx)
		assert.Empty(t, owner)
		return errors.Join(err, s.SetOwner(ctx, "ours"), s.Decide(ctx, decision), s.Decide(ctx, decision))
	})
	decisions, err := open().Decisions(t.Context())
	require.NoError(t, err)
	require.Len(t, decisions, 1)
	assert.True(t, proto.Equal(decision, decisions[0]))
	owner, err := open().Owner(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "ours", owner)
}

func standby(t *testing.T, open func() ends) {
	first, second := open(), open()
	waiting, led := make(chan struct{}), make(chan error, 1)
	asIngest(t, first, func(context.Context) error {
		go func() {
			led <- second.LeadIngest(t.Context(), func() { close(waiting) }, func(context.Context) error { return nil })
		}()
		<-waiting
		assert.Never(t, func() bool { return len(led) > 0 }, 2*time.Second, 50*time.Millisecond)
		return nil
	})
	require.NoError(t, <-led)
}
