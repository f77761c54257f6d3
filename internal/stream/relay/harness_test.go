package relay

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/stream"
	"wfarchive/schema"
)

// wait is far more than anything should take.
const wait = 30 * time.Second

func open(t testing.TB, dir string) *Stream {
	s, err := Open("file://" + dir + "?patience=150ms")
	require.NoError(t, err)
	return s
}

// ingesting is the outbox as a process that runs ingest sees it, with no timer.
func ingesting(t testing.TB, dir string) *Stream {
	s := open(t, dir)
	s.ingests.Store(true)
	require.NoError(t, s.out.create(stagingDir, readyDir, keptDir))
	return s
}

func batchOf(mid int64) *schema.Batch {
	return &schema.Batch{Bodies: []*schema.Body{{Mid: mid, SearchableKey: "text"}}}
}

func midsOf(t testing.TB, value []byte) (mids []int64) {
	batch, err := schema.DecodeBatch(value)
	require.NoError(t, err)
	for _, body := range batch.Bodies {
		mids = append(mids, body.Mid)
	}
	return mids
}

// send writes one file for each mid.
func send(t testing.TB, s *Stream, mids ...int64) {
	for _, mid := range mids {
		require.NoError(t, s.Publish(t.Context(), batchOf(mid)))
		require.NoError(t, s.out.use(t.Context(), s.out.roll))
	}
}

func listed(t testing.TB, dirs ...string) []file {
	files, err := list(dirs...)
	require.NoError(t, err)
	return files
}

func contentOf(t testing.TB, f file) []byte {
	content, err := os.ReadFile(f.path())
	require.NoError(t, err)
	return content
}

// link is an outbox and an inbox in two folders, with a carrier worked by hand.
type link struct {
	t        *testing.T
	from, to *Stream
	// taken is what the carrier has removed from the outbox, by number.
	taken map[int64]fileCopy
}

type fileCopy struct {
	base    string
	content []byte
}

func newLink(t *testing.T, mids ...int64) *link {
	l := &link{t: t, from: ingesting(t, t.TempDir()), to: open(t, t.TempDir()), taken: map[int64]fileCopy{}}
	require.NoError(t, l.to.in.create(readyDir))
	send(t, l.from, mids...)
	l.take()
	return l
}

func (l *link) take() {
	for _, f := range listed(l.t, l.from.out.at(readyDir)) {
		l.taken[f.number] = fileCopy{f.base, contentOf(l.t, f)}
		require.NoError(l.t, os.Remove(f.path()))
	}
}

func (l *link) put(base string, content []byte) {
	require.NoError(l.t, os.WriteFile(l.to.in.at(readyDir, base), content, 0o600))
}

func (l *link) deliver(numbers ...int64) {
	for _, number := range numbers {
		l.put(l.taken[number].base, l.taken[number].content)
	}
}

// sink reads from one number up to another as a leading sink does, and commits what it got.
func (l *link) sink(from, end int64) (mids []int64, err error) {
	ctx, cancel := context.WithTimeout(l.t.Context(), wait)
	defer cancel()
	err = l.to.LeadSink(ctx, "archive", func() {}, func(ctx context.Context, lead stream.Lead) error {
		return stream.ConsumeUntil(ctx, lead.Consume, stream.Positions([]int64{from}), []int64{end}, func(record stream.Record) error {
			mids = append(mids, midsOf(l.t, record.Value)...)
			return lead.Commit(ctx, stream.Positions([]int64{record.Offset + 1}))
		})
	})
	return mids, err
}

func (l *link) requireSink(from, end int64, want ...int64) {
	l.t.Helper()
	mids, err := l.sink(from, end)
	require.NoError(l.t, err)
	require.Equal(l.t, want, mids)
}

func (l *link) holds(part string) string {
	dirs, err := days(l.to.in.at(part))
	require.NoError(l.t, err)
	return numbersOf(listed(l.t, append(dirs, l.to.in.at(part))...)).String()
}

func browse(t testing.TB, s *Stream, from int64) (mids []int64, err error) {
	bounds, err := s.Bounds(t.Context())
	require.NoError(t, err)
	err = stream.ConsumeUntil(t.Context(), s.Consume, stream.Positions([]int64{from}), bounds.End, func(record stream.Record) error {
		mids = append(mids, midsOf(t, record.Value)...)
		return nil
	})
	return mids, err
}

// age moves every dated folder's files to a day long past.
func age(t testing.TB, parent string) {
	dirs, err := days(parent)
	require.NoError(t, err)
	old := filepath.Join(parent, "2020-01-01")
	require.NoError(t, makeDir(old))
	for _, f := range listed(t, dirs...) {
		_, err := f.moveTo(old)
		require.NoError(t, err)
	}
}

func tree(t testing.TB, dir string) (paths []string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ os.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	return paths
}

func findings(t testing.TB, s *Stream) (text string) {
	for _, finding := range s.Diagnose(t.Context()) {
		text += finding.Check + ": " + finding.Detail + "; " + finding.Fix + "\n"
	}
	return text
}
