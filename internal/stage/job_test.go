package stage_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
)

func TestAFailingJobIsRetriedAndDisturbsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mended atomic.Bool
		var passes atomic.Int32
		until := func(fail func() error) func(context.Context) error {
			return func(context.Context) error {
				if mended.Load() {
					return nil
				}
				return fail()
			}
		}
		board := stage.NewBoard()
		go stage.Run(t.Context(), board,
			stage.Job{Name: "a", Every: 24 * time.Hour, Harm: "nothing is copied", Run: until(func() error { return errors.New("s3://key:hunter2@bucket refused") })},
			stage.Job{Name: "b", Every: time.Second, Run: until(func() error { panic("private text") })},
			stage.Job{Name: "c", Every: time.Second, Run: until(func() error { return fault.UpgradeNeeded.Haltf("upgrade", "too new") })},
			stage.Job{Name: "d", Every: time.Minute, Run: func(context.Context) error { passes.Add(1); return nil }})

		time.Sleep(time.Hour - time.Second)
		require.EqualValues(t, 60, passes.Load())
		troubles := board.Merge(nil)
		require.Len(t, troubles, 3)
		require.Equal(t, "the job a is failing, so nothing is copied (s3://bucket refused)", troubles[0].Message)
		require.Equal(t, fault.JobFailing, troubles[1].Code)
		require.NotContains(t, troubles[1].String(), "private")
		require.Equal(t, []any{fault.UpgradeNeeded, fault.SeverityFailure, "upgrade"}, []any{troubles[2].Code, troubles[2].Severity, troubles[2].Remedy})

		// A daily job does not wait a day for its retry.
		mended.Store(true)
		time.Sleep(6 * time.Minute)
		require.Empty(t, board.Merge(nil))
	})
}

func TestSlowWorkRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var passes atomic.Int32
		go stage.Run(t.Context(), nil, stage.Job{Every: time.Second, Rest: 9, Run: func(ctx context.Context) error {
			passes.Add(1)
			stage.Sleep(ctx, time.Minute)
			return nil
		}})
		time.Sleep(time.Hour - time.Second)
		require.EqualValues(t, 6, passes.Load())
	})
}

func TestTheBoardPostsChangesAndIsSilentWhenWell(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var posts []bool
		var failing, storeDown atomic.Bool
		postsIn := func(span time.Duration) (troubled []bool) {
			time.Sleep(span)
			synctest.Wait()
			mu.Lock()
			defer mu.Unlock()
			troubled, posts = posts, nil
			return troubled
		}
		board := stage.NewBoard()
		go board.Publish(t.Context(), func(_ context.Context, _ string, trouble *fault.Trouble) error {
			if storeDown.Load() {
				return errors.New("down")
			}
			mu.Lock()
			defer mu.Unlock()
			posts = append(posts, trouble != nil)
			return nil
		})
		go stage.Run(t.Context(), board, stage.Job{Name: "a", Every: time.Second, Run: func(context.Context) error {
			if failing.Load() {
				return errors.New("failed at " + time.Now().String())
			}
			return nil
		}})

		require.Equal(t, []bool{false}, postsIn(time.Hour), "once, to take down what an earlier process posted")
		failing.Store(true)
		require.Equal(t, []bool{true, true, true}, postsIn(150*time.Second), "at once, and then each minute")
		storeDown.Store(true)
		failing.Store(false)
		require.Empty(t, postsIn(time.Hour))
		storeDown.Store(false)
		require.Equal(t, []bool{false}, postsIn(time.Hour))
	})
}

func TestAnOutageDoesNotEndAHalt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		board, sink := stage.NewBoard(), stage.New("sink")
		sink.Board = board
		var failure error = fault.StreamGap.Haltf("repair it", "records are gone")
		go sink.Supervise(t.Context(), func(context.Context) error {
			defer func() { failure = errors.New("connection refused") }()
			return failure
		})
		time.Sleep(time.Minute)
		require.Equal(t, stage.Halted, sink.Status().State)
		require.Equal(t, fault.StreamGap, board.Merge(nil)[0].Code)
		sink.Set(t.Context(), stage.Active)
		require.Empty(t, board.Merge(nil))
	})
}
