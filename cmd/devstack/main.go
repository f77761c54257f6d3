// Command devstack runs the servers that wfarchive's tests and demo need.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"wfarchive/internal/engine"
)

// root gets each subcommand from the init function of that subcommand's file.
var root = &cobra.Command{
	Use:           "devstack",
	Short:         "Run MySQL, MongoDB, Kafka, ClickHouse and Redis on loopback, without Docker",
	SilenceUsage:  true,
	SilenceErrors: true,
}

// exitStatusError ends devstack with the status of a command that has already explained itself.
type exitStatusError int

func (e exitStatusError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

func main() {
	engine.RunIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := root.ExecuteContext(ctx)
	stop()
	if status, ok := errors.AsType[exitStatusError](err); ok {
		os.Exit(int(status))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "devstack:", err)
		os.Exit(1)
	}
}
