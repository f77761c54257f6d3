package monitor_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/internal/monitor"
	"wfarchive/internal/stage"
	"wfarchive/internal/stream/kafka"
	"wfarchive/schema"
	"wfarchive/sink"
)

func keepsTwoHours(context.Context) (time.Duration, error) { return 2 * time.Hour, nil }

func watchArchive(t *testing.T) *monitor.Monitor {
	store, err := migrate.Open(t.Context(), testenv.ClickHouse(t))
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return &monitor.Monitor{Archive: store, SourceRetention: keepsTwoHours, Timeout: time.Minute}
}

func codes(s *monitor.Snapshot) (codes []fault.Code) {
	for _, trouble := range s.Details {
		codes = append(codes, trouble.Code)
	}
	return codes
}

func connect(t *testing.T, url string) *kafka.Stream {
	connected, err := kafka.Connect(url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = connected.Close() })
	return connected
}

func TestHaltShowsWithNoStream(t *testing.T) {
	t.Parallel()
	m := watchArchive(t)
	fresh := m.Take(t.Context())
	require.Nil(t, fresh.LagMillis)
	require.Nil(t, fresh.BackfillLeft)
	require.Nil(t, fresh.Logs[0].HeadroomMillis)

	out := &sink.Direct{Archive: m.Archive, Stage: stage.New("sink")}
	_, _, err := out.Checkpoint(t.Context())
	require.NoError(t, err)
	mark := &schema.Mark{ReadThrough: time.Now().Add(-90 * time.Minute).UnixMilli(), CopyLeft: 0.25}
	require.NoError(t, out.Publish(t.Context(), &schema.Batch{Mark: mark}))
	require.NoError(t, out.Save(t.Context(), &schema.Checkpoint{Mark: mark, Halt: "mysql://root:hunter2@db wrote a statement"}))

	s := m.Take(t.Context())
	lag := s.At.UnixMilli() - mark.ReadThrough
	require.Equal(t, lag, *s.LagMillis)
	require.Equal(t, (2*time.Hour).Milliseconds()-lag, *s.Logs[0].HeadroomMillis)
	require.Equal(t, []fault.Code{fault.Halted, fault.LogHeadroom, fault.Lagging}, codes(s))
	require.Equal(t, "ingest is halted: mysql://db wrote a statement", s.Details[0].Message)
	require.Regexp(t, `(?s)Lag +90.*keeps 2 h, headroom (30|29).*75% copied.*never`, s.Text())
}

func TestStreamIsJudgedAndNeverCreated(t *testing.T) {
	t.Parallel()
	m, url := watchArchive(t), testenv.Kafka(t)
	m.Stream = connect(t, url)
	out := connect(t, url)
	require.Contains(t, m.Take(t.Context()).Troubles[0], "stream is down")
	_, err := out.Bounds(t.Context())
	require.Error(t, err, "watching must not create the topic")

	require.NoError(t, out.Prepare(t.Context()))
	checkpoint := &schema.Checkpoint{Mark: &schema.Mark{ReadThrough: time.Now().Add(-time.Minute).UnixMilli()}}
	require.NoError(t, out.Publish(t.Context(), &schema.Batch{Mark: checkpoint.Mark}))
	require.NoError(t, out.NoteOffsets(t.Context(), checkpoint))
	require.NoError(t, out.Save(t.Context(), checkpoint))
	s := m.Take(t.Context())
	require.EqualValues(t, len(s.Partitions), *s.LagRecords)
	require.Equal(t, []stage.State{monitor.Behind, monitor.Stalled}, []stage.State{s.Stages[0].State, s.Stages[1].State})
	require.Equal(t, []fault.Code{fault.NoSink}, codes(s))

	// An ingest on another host that waits for the source is not taken for a slow one.
	elsewhere, stopElsewhere := context.WithCancel(t.Context())
	defer stopElsewhere()
	ingest := stage.New("ingest")
	ingest.Board = stage.NewBoard()
	go ingest.Board.Publish(elsewhere, m.Archive.PostTrouble)
	go ingest.Supervise(elsewhere, func(context.Context) error { return errors.New("mysql://root:hunter2@db does not answer") })
	require.Eventually(t, func() bool { return m.Take(t.Context()).Stages[0].State == stage.Retrying }, time.Minute, 50*time.Millisecond)
	require.Equal(t, "ingest is retrying: mysql://db does not answer", m.Take(t.Context()).Details[0].Message)

	// Offsets in an earlier topic of the same name say nothing about this one.
	bounds, err := out.Bounds(t.Context())
	require.NoError(t, err)
	require.NoError(t, m.Archive.SaveProgress(t.Context(), []archive.Progress{{Name: bounds.Name + "/0", StreamID: "earlier", NextOffset: 900}}))
	checkpoint.Halt = "an unreadable write"
	require.NoError(t, out.Save(t.Context(), checkpoint))
	s = m.Take(t.Context())
	require.EqualValues(t, len(s.Partitions), *s.LagRecords)
	require.Len(t, s.Troubles, 2)
	require.Equal(t, "ingest is halted: an unreadable write", s.Details[0].Message)
	require.Regexp(t, "sink is halted: .* was made again.*verify --repair", s.Troubles[1])
}

func TestDriverThatNeverReturnsCountsAsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &monitor.Monitor{Timeout: 3 * time.Second, SourceRetention: func(context.Context) (time.Duration, error) {
			<-t.Context().Done()
			return time.Hour, nil
		}}
		s := m.Snapshot()
		require.Equal(t, "source is down: no answer within 3s", s.Details[0].Message)
		require.Empty(t, s.Logs)
	})
}

func TestCallersShareOneLookASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var looks atomic.Int32
		m := &monitor.Monitor{Timeout: time.Second, SourceRetention: func(context.Context) (time.Duration, error) {
			if looks.Add(1) > 1 {
				return time.Hour, errors.New("refused")
			}
			return time.Hour, nil
		}}
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() { m.Snapshot() })
		}
		callers.Wait()
		require.Len(t, m.Snapshot().Logs, 1)
		time.Sleep(time.Second)
		require.Empty(t, m.Snapshot().Logs, "a failed read must leave no older value behind")
		require.EqualValues(t, 2, looks.Load())
	})
}
