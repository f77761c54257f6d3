// Command wfarchive keeps a Wildfire IM server's messages for good, and serves
// them back to its apps.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/config"
	"wfarchive/internal/disk"
	"wfarchive/internal/engine"
	"wfarchive/internal/seal"
	"wfarchive/internal/verify"
	"wfarchive/query/auditor/export"
	"wfarchive/schema"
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
	if errors.Is(err, verify.ErrDiffers) || errors.Is(err, seal.ErrDiffers) || errors.Is(err, export.ErrNotGenuine) ||
		errors.Is(err, disk.ErrDamaged) || errors.Is(err, errFaultsFound) {
		os.Exit(exitDiffers)
	}
	os.Exit(exitTrouble)
}

// The headings of --help.
const (
	rolesGroup   = "roles"
	proofGroup   = "proof"
	repairGroup  = "repair"
	recordsGroup = "records"
)

func run(ctx context.Context, args []string) error {
	a := &app.App{Config: config.New()}
	root := &cobra.Command{
		Use:   "wfarchive",
		Short: "Keep Wildfire IM's messages for good, and serve them back to its apps",
		Long: `Keep Wildfire IM's messages for good, and serve them back to its apps.

Settings come from a YAML file, then from variables, then from flags.
--source-url is WFARCHIVE_SOURCE_URL, and source_url in the file.`,
		Example: `  export WFARCHIVE_SOURCE_URL=mysql://archiver:secret@db:3306/wfchat
  export WFARCHIVE_IM_ADMIN_URL=http://im:18080 WFARCHIVE_IM_SECRET=123456
  wfarchive doctor
  wfarchive run
  wfarchive purge --before 180d`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().AddFlagSet(a.Config.Flags())
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddGroup(
		&cobra.Group{ID: rolesGroup, Title: "Run:"},
		&cobra.Group{ID: proofGroup, Title: "Check and prove:"},
		&cobra.Group{ID: repairGroup, Title: "Inspect and repair:"},
		&cobra.Group{ID: recordsGroup, Title: "Audit, keep and erase:"})
	root.AddCommand(slices.Concat(
		roleCommands(a), complianceCommands(a), ledgerCommands(a), deleteCommands(a), backupCommands(a), sealCommands(a))...)
	root.AddCommand(
		peopleCommand(a), statusCommand(a), doctorCommand(a), verifyCommand(a), releaseCommand(a), purgeCommand(a), filesCommand(a),
		replayCommand(a), tailCommand(a), dlqCommand(a), damageCommand(a), sourceCommand(a), importCommand(a), relayCommand(a),
		engineCommand(), versionCommand())
	for _, cmd := range root.Commands() {
		// Cobra answers a mistyped subcommand of a mere heading with help and exit code 0.
		if !cmd.Runnable() {
			cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
	root.SetArgs(keepLeftOutWords(root, args))
	return errors.Join(root.ExecuteContext(ctx), a.Close())
}

type runFunc = func(*cobra.Command, []string) error

// configured loads the settings and the logger before work runs.
func configured(a *app.App, work func(ctx context.Context, cmd *output, args []string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		if err := a.Config.Load(os.Environ()); err != nil {
			return err
		}
		logger := newLogger(cmd.ErrOrStderr(), a.Config.LogLevel.Level)
		out := &output{Command: cmd, notes: cmd.OutOrStdout(), terminal: isTerminal(cmd.ErrOrStderr()), shown: time.Now()}
		defer out.clear()
		return work(logger.WithContext(cmd.Context()), out, args)
	}
}

// using is configured for work that needs something opened first.
func using[T any](a *app.App, open func(context.Context) (T, error), work func(ctx context.Context, cmd *output, opened T, args []string) error) runFunc {
	return configured(a, func(ctx context.Context, cmd *output, args []string) error {
		opened, err := open(ctx)
		if err != nil {
			return err
		}
		return work(ctx, cmd, opened, args)
	})
}

// release is set by the linker in release builds.
var release string

func version() string {
	build, _ := debug.ReadBuildInfo()
	return fmt.Sprintf("%s (event format %d, %s %s/%s)", cmp.Or(release, build.Main.Version), schema.FormatNumber, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), "wfarchive", version()) },
	}
}

func timeFlag(cmd *cobra.Command, into *time.Time, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) error {
		var parsed config.Time
		err := parsed.Set(text)
		*into = parsed.Time
		return err
	})
}
