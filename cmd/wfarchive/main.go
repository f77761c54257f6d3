// Command wfarchive keeps a Wildfire IM server's messages for good, and serves
// them back to its apps.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"wfarchive/internal/disk"
	"wfarchive/internal/engine"
	"wfarchive/internal/verify"
)

// stopDeadline ends a stop that some server holds up. Nothing is lost by it,
// because positions are saved only after their writes.
const stopDeadline = 29 * time.Second

// The exit codes, as diff has them.
const (
	exitDiffers = 1
	exitTrouble = 2
)

func main() {
	engine.RunIfChild()
	ctx, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		// A second signal ends the process at once.
		restoreSignals()
		time.AfterFunc(stopDeadline, func() { exit(errors.New("stopped before the last batch was acknowledged; it will be read again")) })
	})
	exit(run(ctx, os.Args[1:]))
}

func exit(err error) {
	if err == nil {
		os.Exit(0)
	}
	fmt.Fprintln(os.Stderr, "wfarchive:", strings.Join(strings.Fields(err.Error()), " "))
	if errors.Is(err, verify.ErrDiffers) || errors.Is(err, disk.ErrDamaged) || errors.Is(err, errFaultsFound) {
		os.Exit(exitDiffers)
	}
	os.Exit(exitTrouble)
}
