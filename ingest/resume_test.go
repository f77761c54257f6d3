package ingest_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/ingest"
	"wfarchive/ingest/mysql"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/stage"
	"wfarchive/internal/stream"
	"wfarchive/internal/stream/kafka"
	"wfarchive/schema"
)

const (
	timeout = 90 * time.Second
	poll    = 50 * time.Millisecond
)

func openTopic(t *testing.T) *kafka.Stream {
	topic, err := kafka.Connect(testenv.Kafka(t))
	require.NoError(t, err)
	t.Cleanup(func() { _ = topic.Close() })
	return topic
}

func start(t *testing.T, in *ingest.Ingest) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { in.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func awaitCaughtUp(t *testing.T, in *ingest.Ingest) {
	now := time.Now().UnixMilli()
	require.Eventually(t, func() bool { return in.Stage.ReadThrough.Load() > now }, timeout, poll)
}

func TestAWrongSettingAtAChangeOfStreamLosesNoDelete(t *testing.T) {
	ctx, url, topic := t.Context(), testenv.PrivateMySQL(t).URL(), openTopic(t)
	site, err := sim.Open(ctx, url, sim.Options{LazyTables: true})
	require.NoError(t, err)
	defer site.Close()
	source, err := mysql.Open(ctx, url)
	require.NoError(t, err)
	defer source.Close()
	setRowImage := func(value string) {
		_, err := testenv.OpenMySQL(t, url).ExecContext(ctx, "SET GLOBAL binlog_row_image = "+value)
		require.NoError(t, err)
	}
	mid, err := site.Send(ctx, sim.Message{From: "alice", Target: "bob"})
	require.NoError(t, err)
	archived := &schema.Mark{ReadThrough: time.Now().UnixMilli()}
	archived.Position, err = source.Head(ctx)
	require.NoError(t, err)
	require.NoError(t, site.DeleteForUser(ctx, "bob", mid))

	setRowImage("MINIMAL")
	in := &ingest.Ingest{Source: source, Stream: topic, Stage: stage.New("ingest"),
		Archived: func(context.Context) (*schema.Mark, string, error) { return archived, "another", nil }}
	defer start(t, in)()
	require.Eventually(t, func() bool { return in.Stage.Status().State == stage.Halted }, timeout, poll)
	setRowImage("FULL")
	awaitCaughtUp(t, in)

	bounds, err := topic.Bounds(ctx)
	require.NoError(t, err)
	var rows []*schema.Delivery
	require.NoError(t, stream.ConsumeUntil(ctx, topic.Consume, stream.Positions(bounds.Start), bounds.End, func(record stream.Record) error {
		batch, err := schema.DecodeBatch(record.Value)
		rows = append(rows, batch.GetDeliveries()...)
		return err
	}))
	require.True(t, slices.ContainsFunc(rows, func(row *schema.Delivery) bool { return row.User == "bob" && row.DeletedAt != 0 }))
}

// overwritten is a stream on which one publish fails just after another process has saved a checkpoint.
type overwritten struct {
	stream.Writer
	with atomic.Pointer[schema.Checkpoint]
}

func (o *overwritten) Publish(ctx context.Context, batch *schema.Batch) error {
	if late := o.with.Swap(nil); late != nil {
		return errors.Join(errors.New("the link broke"), o.Save(ctx, late))
	}
	return o.Writer.Publish(ctx, batch)
}

// On waking, a leader saves the checkpoint that it had in hand.
func TestAWokenLeadersCheckpointRevivesNoOldEpoch(t *testing.T) {
	_, source := openSite(t, sim.Options{})
	topic := openTopic(t)
	lead := func(in *ingest.Ingest, meanwhile func()) *schema.Checkpoint {
		stop := start(t, in)
		awaitCaughtUp(t, in)
		meanwhile()
		stop()
		checkpoint, _, err := topic.PeekCheckpoint(t.Context())
		require.NoError(t, err)
		return checkpoint
	}
	paused := &ingest.Ingest{Source: source, Stream: topic, Stage: stage.New("paused")}
	old := lead(paused, func() {})
	old.Mark.ReadThrough -= time.Hour.Milliseconds()
	require.NoError(t, topic.Save(t.Context(), old))

	out, successors := &overwritten{Writer: topic}, uint64(0)
	successor := &ingest.Ingest{Source: source, Stream: out, Stage: stage.New("successor")}
	last := lead(successor, func() {
		checkpoint, _, err := topic.PeekCheckpoint(t.Context())
		require.NoError(t, err)
		successors = checkpoint.Mark.Version
		out.with.Store(old)
		require.Eventually(t, func() bool { return out.with.Load() == nil }, timeout, poll)
		awaitCaughtUp(t, successor)
	})
	assert.Greater(t, last.Mark.Version, successors, "the successor starts over from it")

	require.NoError(t, topic.Save(t.Context(), old))
	assert.Greater(t, lead(paused, func() {}).Mark.Version, max(successors, last.Mark.Version), "the woken one leads again")
}
