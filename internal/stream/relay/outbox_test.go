package relay

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/schema"
)

func saveCheckpoint(t *testing.T, s *Stream) {
	checkpoint := &schema.Checkpoint{Mark: &schema.Mark{Position: "here", ReadThrough: 5}}
	require.NoError(t, s.NoteOffsets(t.Context(), checkpoint))
	require.NoError(t, s.Save(t.Context(), checkpoint))
}

func TestBatchesGatherIntoOneFileWithTheLastMark(t *testing.T) {
	s := ingesting(t, t.TempDir())
	for mid, left := range []float64{1, 0.5, 0} {
		batch := batchOf(int64(mid))
		batch.Mark = &schema.Mark{CopyLeft: left}
		require.NoError(t, s.Publish(t.Context(), batch))
		s.out.journal.due = time.Now().Add(time.Hour)
	}
	require.Empty(t, listed(t, s.out.at(readyDir)))
	require.NoError(t, s.out.use(t.Context(), s.out.roll))
	p, err := listed(t, s.out.at(readyDir))[0].read()
	require.NoError(t, err)
	value, err := p.batch()
	require.NoError(t, err)
	batch, err := schema.DecodeBatch(value)
	require.NoError(t, err)
	require.Len(t, batch.Bodies, 3)
	require.Zero(t, batch.Mark.CopyLeft)

	require.NoError(t, s.Publish(t.Context(), &schema.Batch{Bodies: []*schema.Body{{Mid: 9, Data: make([]byte, rollBytes)}}}))
	require.Len(t, listed(t, s.out.at(readyDir)), 2, "a full file is closed at once")
}

func TestACrashAtEachStepOfARollSendsEachBatchOnce(t *testing.T) {
	steps := []string{"torn frame", "staged", "next journal", "old journal removed", "kept"}
	for reached, step := range steps {
		t.Run(step, func(t *testing.T) {
			s := ingesting(t, t.TempDir())
			require.NoError(t, s.Publish(t.Context(), batchOf(1)))
			saveCheckpoint(t, s)
			j := s.out.journal
			batch, _, err := j.read()
			require.NoError(t, err)
			value, err := batch.MarshalVT()
			require.NoError(t, err)
			closed, content := pack(j.stream, 0, noChecksum, time.UnixMilli(1), value)
			staged := s.out.at(stagingDir, closed.String())
			for _, do := range []func() error{
				func() error {
					return os.WriteFile(j.path(), append(contentOf(t, j.file), 0, 0, 0, 9, 1, 2, 3, 4, 5), 0)
				},
				func() error { return replaceFile(staged, content, fileMode) },
				func() error { _, err := createJournal(j.dir, name{j.stream, 1, closed.checksum}); return err },
				func() error { return os.Remove(j.path()) },
				func() error {
					dir, _ := today(s.out.at(keptDir))
					return os.Link(staged, filepath.Join(dir, closed.String()))
				},
			}[:reached+1] {
				require.NoError(t, do())
			}

			after := ingesting(t, s.dir)
			_, lost, err := after.Checkpoint(t.Context())
			require.NoError(t, err)
			require.Empty(t, lost)
			send(t, after, 2)
			mids, err := browse(t, after, 0)
			require.NoError(t, err)
			require.Equal(t, []int64{1, 2}, mids)
			ready := listed(t, s.out.at(readyDir))
			require.Len(t, ready, int(after.out.journal.number))
			require.Equal(t, reached >= 2, ready[0].name == closed)
		})
	}
}

func TestARepairPublishesBesideARunningIngest(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	var want []int64
	require.NoError(t, s.LeadIngest(t.Context(), func() {}, func(ctx context.Context) error {
		var repairs sync.WaitGroup
		repairs.Go(func() {
			for mid := range int64(20) {
				assert.NoError(t, open(t, dir).Publish(ctx, batchOf(100+mid)))
			}
		})
		for mid := range int64(120) {
			if want = append(want, mid); mid < 100 {
				require.NoError(t, s.Publish(ctx, batchOf(mid)))
				saveCheckpoint(t, s)
			}
		}
		repairs.Wait()
		return nil
	}))
	mids, err := browse(t, s, 0)
	require.NoError(t, err)
	require.Equal(t, want, slices.Sorted(slices.Values(mids)))
	require.NoDirExists(t, s.in.at())
}

func TestALossInStagingEndsTheStream(t *testing.T) {
	for damage, do := range map[string]func(j *journal) error{
		"removed":   func(j *journal) error { return os.RemoveAll(j.dir) },
		"cut short": func(j *journal) error { return os.Truncate(j.path(), j.size-1) },
	} {
		t.Run(damage, func(t *testing.T) {
			s := ingesting(t, t.TempDir())
			_, _, err := s.Checkpoint(t.Context())
			require.NoError(t, err)
			require.NoError(t, s.Publish(t.Context(), batchOf(1)))
			saveCheckpoint(t, s)
			require.NoError(t, do(s.out.journal))
			_, lost, err := ingesting(t, s.dir).Checkpoint(t.Context())
			require.NoError(t, err)
			require.Contains(t, lost, "relay restart")
			require.ErrorIs(t, s.Publish(t.Context(), batchOf(2)), errRestarted)
		})
	}
}

func TestAStandbyWaitsAndALeaderLosesARemovedFolder(t *testing.T) {
	dir := t.TempDir()
	waiting, took := make(chan struct{}), make(chan error, 1)
	require.NoError(t, open(t, dir).LeadIngest(t.Context(), func() { t.Error("the first has to wait") }, func(context.Context) error {
		go func() {
			took <- open(t, dir).LeadIngest(t.Context(), func() { close(waiting) }, func(ctx context.Context) error {
				assert.NoError(t, os.Rename(filepath.Join(dir, "outbox"), filepath.Join(dir, "gone")))
				<-ctx.Done()
				return nil
			})
		}()
		<-waiting
		require.NoDirExists(t, filepath.Join(dir, "gone"))
		return nil
	}))
	require.ErrorContains(t, <-took, "removed or replaced")
}

func TestResendAndPruning(t *testing.T) {
	l := newLink(t, 10, 11, 12)
	s := l.from
	age(t, s.out.at(keptDir))
	send(t, s, 13)
	l.take()
	sent, err := s.Resend("", Numbers{{1, 1}, {3, 5}})
	require.ErrorContains(t, err, "has not reached 4-5")
	require.Equal(t, "1 3", sent.String())
	require.Equal(t, l.taken[1].content, contentOf(t, listed(t, s.out.at(readyDir))[0]))

	require.NoError(t, s.out.prune(time.Now().Add(-s.retention)))
	require.Contains(t, findings(t, s), "7 days: 0-3", "file 1 is still to be carried")
	l.take()
	require.NoError(t, s.out.prune(time.Now().Add(-s.retention)))
	require.Contains(t, findings(t, s), "7 days: 3;")
	sent, err = s.Resend("", Numbers{{1, 3}})
	require.ErrorContains(t, err, "no good copy of 1-2")
	require.ErrorContains(t, err, "relay restart")
	require.Equal(t, "3", sent.String())
}

func TestOnlyOwnerAndGroupHaveAccess(t *testing.T) {
	s := ingesting(t, filepath.Join(t.TempDir(), "relay"))
	send(t, s, 1)
	saveCheckpoint(t, s)
	for _, path := range tree(t, s.dir) {
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.Zero(t, info.Mode()&0o007, path)
		if info.IsDir() {
			require.Equal(t, fs.ModeDir|dirMode, info.Mode(), path)
		} else if strings.HasSuffix(path, extension) {
			require.EqualValues(t, 0o640, info.Mode(), path)
		}
	}
}
