package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/archive"
	"wfarchive/internal/config"
)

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
  wfarchive release --before 2025-01-01`,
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
		roleCommands(a), complianceCommands(a), ledgerCommands(a), deleteCommands(a), backupCommands(a))...)
	root.AddCommand(
		statusCommand(a), doctorCommand(a), verifyCommand(a), releaseCommand(a),
		replayCommand(a), tailCommand(a), dlqCommand(a), damageCommand(a), sourceCommand(a), importCommand(a), relayCommand(a),
		engineCommand(), versionCommand())
	for _, cmd := range root.Commands() {
		// Cobra answers a mistyped subcommand of a mere heading with help and exit code 0.
		if !cmd.Runnable() {
			cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
	root.SetArgs(args)
	return errors.Join(root.ExecuteContext(ctx), a.Close())
}

// configured loads the settings and the logger before work runs.
func configured(a *app.App, work func(ctx context.Context, cmd *output, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := a.Config.Load(os.Environ()); err != nil {
			return err
		}
		logger := newLogger(cmd.ErrOrStderr(), a.Config.LogLevel.Level)
		out := newOutput(cmd)
		defer out.clear()
		return work(logger.WithContext(cmd.Context()), out, args)
	}
}

// onArchive is configured for work that needs the archive open.
func onArchive(a *app.App, work func(ctx context.Context, cmd *output, store *archive.Archive, args []string) error) func(*cobra.Command, []string) error {
	return configured(a, func(ctx context.Context, cmd *output, args []string) error {
		store, err := a.Archive(ctx)
		if err != nil {
			return err
		}
		return work(ctx, cmd, store, args)
	})
}
