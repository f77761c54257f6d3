package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"wfarchive/internal/dev/stack"
)

func init() {
	command := &cobra.Command{
		Use:     "exec -- COMMAND [ARG...]",
		Short:   "Start fresh servers, run a command with their URLs in DEVSTACK_*_URL, and remove them",
		Example: "  devstack exec -- go test ./...",
		Args:    cobra.MinimumNArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return execWithStack(cmd.Context(), args) },
	}
	command.Flags().SetInterspersed(false)
	root.AddCommand(command)
}

func execWithStack(ctx context.Context, args []string) (err error) {
	servers, err := stack.Start(ctx, stack.Kinds...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, servers.Close()) }()

	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = os.Environ()
	for kind, server := range servers {
		cmd.Env = append(cmd.Env, kind.TestVariable+"="+server.URL())
	}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 30 * time.Second
	err = cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exitStatusError(exit.ExitCode())
	}
	return err
}
