package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"wfarchive/internal/dev/stack"
)

const pollInterval = 100 * time.Millisecond

func init() {
	root.AddCommand(&cobra.Command{
		Use:   "up",
		Short: "Start the servers in the background and write their URLs to .stack/env",
		Args:  cobra.NoArgs,
		RunE:  withState(up),
	}, &cobra.Command{
		Use:    "serve",
		Short:  "Own the servers of `up` until SIGTERM",
		Hidden: true,
		RunE:   withState(serve),
	})
}

func withState(run func(context.Context, stack.State) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		state, err := stack.FindState()
		if err != nil {
			return err
		}
		return run(cmd.Context(), state)
	}
}

// up spawns an owner and relays its log until the servers are published. Of
// two owners spawned at once, one gives way.
func up(ctx context.Context, state stack.State) error {
	if running, err := state.Running(); err == nil && running != nil && len(running.URLs) > 0 {
		return printEnv(state)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(state.Dir, 0o700); err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(state.Dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	progress, err := os.Open(log.Name())
	if err != nil {
		return err
	}
	defer progress.Close()

	owner := exec.Command(self, "serve")
	owner.Stdout, owner.Stderr = log, log
	owner.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := owner.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- owner.Wait() }()

	for ownerGone := false; ; {
		_, _ = io.Copy(os.Stderr, progress)
		running, err := state.Running()
		switch {
		case err != nil:
			return err
		case running != nil && len(running.URLs) > 0:
			return printEnv(state)
		case running == nil && ownerGone:
			return errors.New("the servers did not start")
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), owner.Process.Signal(syscall.SIGTERM))
		case <-exited:
			ownerGone = true
		case <-time.After(pollInterval):
		}
	}
}

func printEnv(state stack.State) error {
	env, err := os.ReadFile(state.EnvFile())
	if err != nil {
		return err
	}
	fmt.Printf("%s# The servers are up. Load these with `. .stack/env`; stop them with `make down`.\n", env)
	return nil
}

func serve(ctx context.Context, state stack.State) (err error) {
	// The wait outlasts a reader's look at the lock, but not another owner.
	wait, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	lock := state.Lock()
	if _, err := lock.TryLockContext(wait, pollInterval); errors.Is(err, context.DeadlineExceeded) {
		return nil
	} else if err != nil {
		return err
	}
	defer lock.Close()
	defer func() { err = errors.Join(err, state.Clear()) }()
	if err := state.Publish(nil); err != nil {
		return err
	}
	servers, err := stack.Start(ctx, stack.Kinds...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, servers.Close()) }()
	if err := state.Publish(servers); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}
