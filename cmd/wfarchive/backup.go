package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/ledger"
	"wfarchive/internal/recovery"
)

const locationHelp = `

With no PLACE this uses backup_url, where the sink makes a backup every day.
A PLACE holds one full backup with no files, which nothing rotates. It is a folder.
With a ClickHouse server it is on that server, under its backups.allowed_path,
or disk://NAME/folder on one of its disks.`

func backupCommands(a *app.App) []*cobra.Command {
	return []*cobra.Command{backupCommand(a), restoreCommand(a), promoteCommand(a)}
}

func backupCommand(a *app.App) *cobra.Command {
	var list, startOver bool
	cmd := &cobra.Command{
		Use: "backup [PLACE]", Short: "Make a backup now, or list the backups", Long: "Make a backup now. The roles may go on meanwhile." + locationHelp,
		Example: "  wfarchive backup\n  wfarchive backup --list\n  wfarchive backup /srv/move", GroupID: repairGroup, Args: cobra.MaximumNArgs(1),
		RunE: configured(a, func(ctx context.Context, cmd *output, args []string) error {
			switch {
			case len(args) > 0 && (list || startOver || cmd.Flags().Changed("json")):
				return errors.New("--list, --json and --start-over are for backup_url: leave out the place")
			case len(args) > 0:
				job, err := a.Recovery(ctx, args[0], cmd.report)
				if err != nil {
					return err
				}
				return job.Backup(ctx)
			case list:
				return listBackups(ctx, cmd, a.Config.BackupURL)
			}
			return takeBackup(ctx, cmd, a, startOver)
		}),
	}
	cmd.Flags().BoolVar(&list, "list", false, "list the backups in backup_url, newest first")
	cmd.Flags().Bool("json", false, "print JSON")
	cmd.Flags().BoolVar(&startOver, "start-over", false, "use backup_url again though the backups in it are lost")
	cmd.MarkFlagsMutuallyExclusive("list", "start-over")
	return cmd
}

func takeBackup(ctx context.Context, cmd *output, a *app.App, startOver bool) error {
	keeper, err := a.BackupsOnDemand(ctx)
	if err != nil {
		return err
	}
	if err := a.Audit(ctx, "backup", map[string]any{"to": keeper.Place.String(), "startOver": startOver}); err != nil {
		return err
	}
	if startOver {
		if err := keeper.StartOver(ctx); err != nil {
			return err
		}
	}
	taken, err := keeper.Take(ctx, cmd.report)
	if err != nil {
		return err
	}
	cmd.clear()
	return cmd.print(taken, func() string {
		return fmt.Sprintf("Backed up to %s as %s: %s.\n", keeper.Place, taken.Name, describeBackup(taken))
	})
}

func listBackups(ctx context.Context, cmd *output, url string) error {
	place, err := recovery.OpenPlace(url)
	if err != nil {
		return err
	}
	all, err := place.Backups(ctx)
	if err != nil {
		return err
	}
	return backupTable.print(cmd, all)
}

var backupTable = table[recovery.Backup]{head: "NAME\tAS OF\tHOLDS", empty: "There is no backup.", row: func(b recovery.Backup) string {
	return b.Name + "\t" + b.Began.Local().Format(time.DateTime) + "\t" + describeBackup(b)
}}

func describeBackup(b recovery.Backup) string {
	size := fmt.Sprintf("%.1f MB", float64(b.Bytes)/1e6)
	text := "a full backup of " + size
	if b.Base != "" {
		text = size + " added to " + b.Base
	}
	if b.Files > 0 {
		text += fmt.Sprintf(", with %d of %d files", b.Files-b.FilesLost, b.Files)
	}
	switch {
	case b.Broken:
		text += "; BROKEN, since some of it is gone"
	case b.OfDamage:
		text += "; the archive was DAMAGED at the time"
	}
	return text
}

func restoreCommand(a *app.App) *cobra.Command {
	var file, name string
	var none bool
	cmd := &cobra.Command{
		Use: "restore [PLACE]", Short: "Fill a new database from the newest backup, or another",
		Long:    "Fill a new database from a backup: the one in the settings, or the embedded engine's.\nIf it is interrupted, run it again." + locationHelp,
		Example: "  wfarchive restore\n  wfarchive restore --name 20260301-020000-abcdef\n  wfarchive restore /srv/move", GroupID: repairGroup, Args: cobra.MaximumNArgs(1),
		RunE: configured(a, func(ctx context.Context, cmd *output, args []string) error {
			later, err := recovery.ReadLater(file, none)
			if err != nil {
				return err
			}
			var job recovery.Job
			switch {
			case len(args) == 0:
				job, err = a.RecoveryFromBackups(ctx, name, cmd.report)
			case name == "":
				job, err = a.Recovery(ctx, args[0], cmd.report)
			default:
				err = errors.New("--name is for a backup in backup_url: leave out the place")
			}
			if err != nil {
				return err
			}
			// The app's own way would migrate the database, which must stay empty.
			job.Audit = auditlog.Commands(job.Ledger.Archive)
			return job.Restore(ctx, later)
		}),
	}
	cmd.Flags().StringVar(&name, "name", "", "`name` of a backup in backup_url (default: the newest good one)")
	cmd.Flags().StringVar(&file, "ledger", "", "`file` from \"wfarchive ledger --json\", or a data folder's ledger, with the decisions made since the backup")
	cmd.Flags().BoolVar(&none, "no-later-decisions", false, "with no later ledger at hand, go by the backup's own periods and holds")
	cmd.MarkFlagsMutuallyExclusive("ledger", "no-later-decisions")
	return cmd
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
			if err := service.Promote(ctx, yes, cmd.report); err != nil {
				return err
			}
			keeper, err := a.Backups(ctx)
			if err != nil {
				return err
			}
			return keeper.TakeOver(ctx, cmd.report)
		}),
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "also pass on the decisions that were made while it was a copy")
	return cmd
}
