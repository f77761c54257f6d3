package relay

import (
	"context"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/fault"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

func TestCarriersHabitsAreHarmless(t *testing.T) {
	l := newLink(t, 10, 11, 12, 13)
	l.deliver(3, 0)
	l.put(strings.ToUpper(l.taken[2].base), l.taken[2].content)
	l.put("."+l.taken[1].base+".Xy12", l.taken[1].content[:20])
	l.put(l.taken[1].base+".part", l.taken[1].content[:20])
	// This one is written in place, and its carrier stalls for longer than anyone waits.
	slow, err := os.Create(l.to.in.at(readyDir, l.taken[1].base))
	require.NoError(t, err)
	defer slow.Close()
	_, err = slow.Write(l.taken[1].content[:20])
	require.NoError(t, err)
	mids, err := l.sink(0, 4)
	require.Equal(t, []int64{10}, mids)
	require.ErrorContains(t, err, "`wfarchive relay resend 1`")
	require.Equal(t, []string{"0", "1", "2-3"}, []string{l.holds(completedDir), l.holds(failedDir), l.holds(delayedDir)})

	_, err = slow.Write(l.taken[1].content[20:])
	require.NoError(t, err)
	l.deliver(0, 2)
	l.put(l.taken[3].base, l.taken[3].content[:5])
	l.requireSink(1, 4, 11, 12, 13)
	require.Equal(t, "0-3", l.holds(completedDir))
	require.Empty(t, l.holds(failedDir)+l.holds(delayedDir)+l.holds(lockedDir))
	require.FileExists(t, l.to.in.at(readyDir, l.taken[1].base+".part"))
	require.NoDirExists(t, l.to.out.at())
}

func TestResendingWhatIsReportedCompletesAnyMishandledStream(t *testing.T) {
	reported := regexp.MustCompile("relay resend ([-0-9 ]+)`")
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		var want, got []int64
		for mid := range int64(25) {
			want = append(want, mid)
		}
		l := newLink(t, want...)
		carry := func(numbers Numbers) {
			for _, i := range random.Perm(len(want)) {
				f := l.taken[int64(i)]
				content := slices.Clone(f.content)
				switch mishap := random.IntN(8); {
				case !numbers.has(int64(i)) && mishap > 3, mishap == 0 && i < len(want)-1:
					continue
				case mishap == 1:
					content = content[:random.IntN(len(content))]
				case mishap == 2:
					content[random.IntN(len(content))] ^= 1 << random.IntN(8)
				}
				l.put(f.base, content)
			}
		}
		carry(Numbers{{0, 24}})
		for len(got) < len(want) {
			mids, err := l.sink(int64(len(got)), int64(len(want)))
			if got = append(got, mids...); err != nil {
				require.True(t, fault.IsHalt(err), "%v", err)
				numbers, err := ParseNumbers(reported.FindStringSubmatch(err.Error())[1])
				require.NoError(t, err)
				require.Contains(t, findings(t, l.to), "relay resend ")
				carry(numbers)
			}
		}
		require.Equal(t, want, got)
	}
}

func TestFilesStayLockedUntilCommitted(t *testing.T) {
	l := newLink(t, 10, 11)
	l.deliver(0, 1)
	require.NoError(t, l.to.LeadSink(t.Context(), "archive", func() {}, func(ctx context.Context, lead stream.Lead) error {
		return stream.ConsumeUntil(ctx, lead.Consume, stream.Positions([]int64{0}), []int64{2}, func(stream.Record) error { return nil })
	}))
	require.Equal(t, "0-1", l.holds(lockedDir))
	l.requireSink(0, 2, 10, 11)
}

func TestRewindingThroughCompletedFiles(t *testing.T) {
	l := newLink(t, 10, 11, 12, 13, 14)
	l.deliver(0, 1)
	l.requireSink(0, 2, 10, 11)
	age(t, l.to.in.at(completedDir))
	l.requireSink(0, 1, 10)
	l.deliver(2, 3)
	l.requireSink(1, 4, 11, 12, 13)
	bounds, err := l.to.Bounds(t.Context())
	require.NoError(t, err)
	require.Equal(t, [][]int64{{2}, {4}}, [][]int64{bounds.Start, bounds.End}, "the old day is pruned once the sink has caught up")

	dirs, err := days(l.to.in.at(completedDir))
	require.NoError(t, err)
	require.NoError(t, os.Truncate(listed(t, dirs...)[1].path(), 30))
	_, err = l.sink(2, 4)
	require.ErrorContains(t, err, "3 came damaged")
	l.deliver(0, 3, 4)
	l.requireSink(3, 5, 13, 14)
	require.Equal(t, "2-4", l.holds(completedDir))

	require.NoError(t, os.Remove(l.to.in.at(stateFile)))
	l.requireSink(2, 5, 12, 13, 14)
}

func TestBrowsingMovesNothingAndSkipsNothing(t *testing.T) {
	l := newLink(t, 10, 11)
	time.Sleep(5 * time.Millisecond)
	between := time.Now()
	time.Sleep(5 * time.Millisecond)
	send(t, l.from, 12, 13, 14)
	l.take()
	l.deliver(0, 1)
	l.requireSink(0, 1, 10)
	l.deliver(2, 4)
	before := tree(t, l.to.dir)
	mids, err := browse(t, l.to, 0)
	require.Equal(t, []int64{10, 11, 12}, mids)
	require.ErrorContains(t, err, "relay resend 3`")
	offsets, err := l.to.OffsetsAt(t.Context(), between)
	require.NoError(t, err)
	require.Equal(t, []int64{2}, offsets)
	require.Equal(t, before, tree(t, l.to.dir))
}

func TestARestoredOutboxIsNoticed(t *testing.T) {
	for _, arrives := range []int64{1, 2} {
		l := newLink(t, 10)
		restored := t.TempDir()
		require.NoError(t, os.CopyFS(restored, os.DirFS(l.from.dir)))
		send(t, l.from, 11)
		l.take()
		l.deliver(0, 1)
		l.requireSink(0, 2, 10, 11)
		l.from = ingesting(t, restored)
		send(t, l.from, 21, 22)
		l.take()
		l.deliver(arrives)
		mids, err := l.sink(2, 3)
		require.Empty(t, mids)
		require.ErrorContains(t, err, "two different files numbered 1")
	}
}

func TestANewStreamWaitsToBeAccepted(t *testing.T) {
	l := newLink(t, 10, 11, 12)
	l.deliver(0, 2)
	l.requireSink(0, 1, 10)
	_, err := l.to.Handover("")
	require.ErrorContains(t, err, "relay restart")
	late := l.taken[1]

	id, err := l.from.Restart(t.Context())
	require.NoError(t, err)
	send(t, l.from, 20)
	l.take()
	l.deliver(0)
	_, err = l.sink(1, 3)
	require.ErrorContains(t, err, "relay accept "+id)

	handover, err := l.to.Handover("")
	require.NoError(t, err)
	var salvaged []int64
	require.NoError(t, handover.Consume(t.Context(), stream.Positions([]int64{1}), func(record stream.Record) error {
		salvaged = append(salvaged, midsOf(t, record.Value)...)
		return nil
	}))
	require.Equal(t, []int64{12}, salvaged)
	require.Equal(t, "1", handover.GivenUp.String())
	require.NoError(t, handover.Accept(t.Context()))
	l.put(late.base, late.content)
	send(t, l.from, 21)
	l.take()
	l.deliver(1)
	l.requireSink(0, 2, 20, 21)
	require.Empty(t, l.holds(readyDir)+l.holds(delayedDir))
}

func TestAHandoverNamesTheOldStreamsLastFiles(t *testing.T) {
	l := newLink(t, 10, 11, 12)
	l.deliver(0)
	l.requireSink(0, 1, 10)
	_, err := l.from.Restart(t.Context())
	require.NoError(t, err)
	send(t, l.from, 20)
	send(t, l.from, 21)
	l.take()
	handOver := func() *Handover {
		handover, err := l.to.Handover("")
		require.NoError(t, err)
		require.NoError(t, handover.Consume(t.Context(), stream.Positions([]int64{1}), func(stream.Record) error { return nil }))
		return handover
	}

	l.deliver(1)
	require.True(t, handOver().Unopened)
	l.deliver(0)
	handover := handOver()
	require.False(t, handover.Unopened)
	require.Equal(t, "1-2", handover.GivenUp.String())
}

func TestEachHalfLeavesTheOtherAlone(t *testing.T) {
	l := newLink(t, 10)
	decision := &schema.Decision{Id: "../a b", Kind: schema.Decision_RELEASE}
	for _, s := range []*Stream{open(t, l.from.dir), l.to, l.to} {
		require.NoError(t, s.Prepare(t.Context()))
		require.NoError(t, s.Publish(t.Context(), batchOf(1)))
		require.NoError(t, s.Decide(t.Context(), decision))
		_, _, err := s.Checkpoint(t.Context())
		require.NoError(t, err)
	}
	require.NoDirExists(t, l.from.in.at())
	require.NoDirExists(t, l.to.out.at())
	decisions, err := open(t, l.to.dir).Decisions(t.Context())
	require.NoError(t, err)
	require.Len(t, decisions, 1)
	require.Equal(t, decision.Id, decisions[0].Id)
	_, err = l.to.Resend("", Numbers{{0, 0}})
	require.ErrorContains(t, err, "where ingest runs")
	_, err = l.sink(0, 1)
	require.ErrorContains(t, err, "no file has come yet")
}
