package main

import (
	"context"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/ledger"
	"wfarchive/internal/recovery"
)

const locationHelp = `

PLACE is a folder. With a ClickHouse server it is on that server, under its
backups.allowed_path, or disk://NAME/folder on one of its disks, such as S3.`

func backupCommands(a *app.App) []*cobra.Command {
	command := func(name, short, long string, work func(context.Context, *output, []string) error) *cobra.Command {
		return &cobra.Command{
			Use: name + " PLACE", Short: short, Long: long + locationHelp, Example: "  wfarchive " + name + " /srv/backups/2026-03-01",
			GroupID: repairGroup, Args: cobra.ExactArgs(1),
			RunE: configured(a, work),
		}
	}
	var file string
	var none bool
	restore := command("restore", "Fill a new database from a backup",
		"Fill a new database from a backup: the one in the settings, or the embedded engine's.\nIf it is interrupted, run it again.",
		func(ctx context.Context, cmd *output, args []string) error {
			later, err := recovery.ReadLater(file, none)
			if err != nil {
				return err
			}
			job, err := a.Recovery(ctx, args[0], cmd.report)
			if err != nil {
				return err
			}
			// The app's own way would migrate the database, which must stay empty.
			job.Audit = auditlog.Commands(job.Ledger.Archive)
			return job.Restore(ctx, later)
		})
	restore.Flags().StringVar(&file, "ledger", "", "`file` from \"wfarchive ledger --json\", or a data folder's ledger, with the decisions made since the backup")
	restore.Flags().BoolVar(&none, "no-later-decisions", false, "with no later ledger at hand, go by the backup's own periods and holds")
	restore.MarkFlagsMutuallyExclusive("ledger", "no-later-decisions")
	create := command("backup", "Copy the archive to a folder while it runs", "Copy the archive to a new place. The roles may go on meanwhile.",
		func(ctx context.Context, cmd *output, args []string) error {
			job, err := a.Recovery(ctx, args[0], cmd.report)
			if err != nil {
				return err
			}
			return job.Backup(ctx)
		})
	return []*cobra.Command{create, restore, promoteCommand(a)}
}

func promoteCommand(a *app.App) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use: "promote", Short: "Make a restored or rebuilt archive the main one",
		Long: `Make this archive the main one of its stream, after a restore or a rebuild.

Every archive on a stream obeys the main one's holds, erasures and other decisions.
Any other is a copy, whose own decisions stay in it.`,
		GroupID: repairGroup, Args: cobra.NoArgs,
		RunE: using(a, a.Ledger, func(ctx context.Context, cmd *output, service ledger.Service, _ []string) error {
			if err := a.Audit(ctx, "promote", map[string]any{"yes": yes}); err != nil {
				return err
			}
			return service.Promote(ctx, yes, cmd.report)
		}),
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "also pass on the decisions that were made while it was a copy")
	return cmd
}
