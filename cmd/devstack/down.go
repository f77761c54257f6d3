package main

import (
	"context"
	"syscall"

	"github.com/spf13/cobra"

	"wfarchive/internal/dev/stack"
)

func init() {
	root.AddCommand(&cobra.Command{
		Use:   "down",
		Short: "Stop the servers of `up` and remove their data",
		Args:  cobra.NoArgs,
		RunE:  withState(down),
	})
}

func down(ctx context.Context, state stack.State) error {
	running, err := state.Running()
	if err != nil {
		return err
	}
	if running == nil {
		return state.Clear()
	}
	if err := syscall.Kill(running.PID, syscall.SIGTERM); err != nil {
		return err
	}
	// The owner keeps the lock until its servers are gone.
	lock := state.Lock()
	defer lock.Close()
	_, err = lock.TryRLockContext(ctx, pollInterval)
	return err
}
