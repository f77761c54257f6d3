package task_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/internal/progress"
	"wfarchive/internal/task"
)

func TestTwoNodesShareTheirTasks(t *testing.T) {
	ctx := t.Context()
	store, err := migrate.Open(ctx, testenv.ClickHouse(t))
	require.NoError(t, err)
	defer store.Close()
	here, there := &task.Runner{Archive: store}, &task.Runner{Archive: store}
	await := func(kind string, reached func(task.Task) bool) (last task.Task) {
		require.Eventually(t, func() bool {
			last, _ = task.Last(ctx, store, kind)
			return reached(last)
		}, time.Minute, 20*time.Millisecond)
		return last
	}
	ended := func(last task.Task) bool { return last.State != task.Running }
	endless := func(ctx context.Context, report progress.Func) (any, error) {
		report.Count("compare", 1, 2, "half")
		<-ctx.Done()
		return nil, ctx.Err()
	}
	finish := func(work task.Work) task.Task {
		_, err := there.Start(ctx, "verify", "bob", nil, work)
		require.NoError(t, err)
		return await("verify", ended)
	}

	_, err = here.Start(ctx, "verify", "ann", nil, endless)
	require.NoError(t, err)
	await("verify", func(last task.Task) bool { return last.Step.Total == 2 })
	_, err = there.Start(ctx, "verify", "bob", nil, endless)
	refusal, _ := errors.AsType[*fault.Refusal](err)
	require.NotNil(t, refusal, err)
	require.Equal(t, "task_running", refusal.Code)

	node, stopNode := context.WithCancel(ctx)
	_, err = there.Start(node, "check", "bob", nil, endless)
	require.NoError(t, err, "another kind may run beside it")
	stopNode()
	there.Wait()
	require.Equal(t, task.Interrupted, await("check", ended).State)

	_, err = task.Stop(ctx, store, "verify")
	require.NoError(t, err)
	require.Equal(t, task.Stopped, await("verify", ended).State)
	_, err = task.Stop(ctx, store, "verify")
	require.ErrorContains(t, err, "no verify is running")

	done := finish(func(_ context.Context, report progress.Func) (any, error) {
		for i := range 100 {
			report.Note("line", "%d", i)
		}
		return 7, nil
	})
	require.Equal(t, []string{"done", "bob", "7", "99"}, []string{string(done.State), done.Actor, string(done.Result), done.Notes[19].Text})
	failed := finish(func(context.Context, progress.Func) (any, error) {
		return nil, fault.BackupPlace.Haltf("mend it", "cannot reach s3://key:secret@host")
	})
	require.Equal(t, &task.Failure{Message: "cannot reach s3://host: mend it", Reason: "backup_place"}, failed.Failure)
	require.Equal(t, task.Failed, finish(func(context.Context, progress.Func) (any, error) { panic("a fault") }).State)
	here.Wait()
	there.Wait()
}
