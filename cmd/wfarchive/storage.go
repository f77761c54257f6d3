package main

import (
	"context"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
)

const placeHelp = `

PLACE is a folder. With a ClickHouse server it is on that server, under its
backups.allowed_path, or disk://NAME/folder on one of its disks, such as S3.`

func storageCommands(a *app.App) []*cobra.Command {
	command := func(name, short, long string, work func(context.Context, string, app.Reporter) error) *cobra.Command {
		return &cobra.Command{
			Use: name + " PLACE", Short: short, Long: long + placeHelp, Example: "  wfarchive " + name + " /srv/backups/2026-03-01",
			GroupID: repairGroup, Args: cobra.ExactArgs(1),
			RunE: configured(a, func(ctx context.Context, cmd *cobra.Command, args []string) error {
				report := newReporter(cmd)
				defer report.clear()
				return work(ctx, args[0], report.hooks())
			}),
		}
	}
	var later app.LaterDecisions
	restore := command("restore", "Fill a new database from a backup",
		"Fill a new database from a backup: the one in the settings, or the embedded engine's.\nIf it is interrupted, run it again.",
		func(ctx context.Context, place string, report app.Reporter) error {
			return a.Restore(ctx, place, later, report)
		})
	restore.Flags().StringVar(&later.File, "ledger", "", "`file` from \"wfarchive ledger --json\", or a data folder's ledger, with the decisions made since the backup")
	restore.Flags().BoolVar(&later.None, "no-later-decisions", false, "with no later ledger at hand, go by the backup's own periods and holds")
	restore.MarkFlagsMutuallyExclusive("ledger", "no-later-decisions")
	return []*cobra.Command{
		command("backup", "Copy the archive to a folder while it runs",
			"Copy the archive to a new place. The roles may go on meanwhile.", a.Backup),
		restore, promoteCommand(a),
	}
}

func promoteCommand(a *app.App) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use: "promote", Short: "Make a restored or rebuilt archive the main one",
		Long: `Make this archive the main one of its stream, after a restore or a rebuild.

Every archive on a stream obeys the main one's holds, erasures and other decisions.
Any other is a copy, whose own decisions stay in it.`,
		GroupID: repairGroup, Args: cobra.NoArgs,
		RunE: configured(a, func(ctx context.Context, cmd *cobra.Command, _ []string) error {
			return a.Promote(ctx, yes, newReporter(cmd).hooks())
		}),
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "also pass on the decisions that were made while it was a copy")
	return cmd
}
