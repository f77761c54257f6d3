package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/importer"
	"wfarchive/internal/importer/spring"
	"wfarchive/internal/progress"
)

func importCommand(a *app.App) *cobra.Command {
	cmd := &cobra.Command{Use: "import", Short: "Bring over the settings and data of the vendor's archive-server", GroupID: repairGroup}
	cmd.AddCommand(importConfigCommand(), importArchiveCommand(a))
	return cmd
}

func importConfigCommand() *cobra.Command {
	var profiles []string
	cmd := &cobra.Command{
		Use:   "config FILE",
		Short: "Turn application.properties or application.yml into our settings",
		Long: `Print the original's settings as ours. Comments at the end list what you must
decide, and the keys that no longer apply. ${VARIABLES} come from the environment.`,
		Example: "  (umask 077; wfarchive import config application.properties > wfarchive.yaml)",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			properties, err := spring.Load(args[0], profiles, os.Environ())
			if err != nil {
				return err
			}
			settings, err := importer.ConvertConfig(properties)
			if err != nil {
				return err
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), settings)
			return err
		},
	}
	cmd.Flags().StringSliceVar(&profiles, "profile", nil, "Spring `profiles` that the original runs with (default: those that the file activates)")
	return cmd
}

func importArchiveCommand(a *app.App) *cobra.Command {
	var from string
	var share bool
	cmd := &cobra.Command{
		Use:   "archive --from URL",
		Short: "Copy the original's message_archive and group_message_archive",
		Long: `Copy the original's ClickHouse tables, which are only read. The copy resumes if it
is interrupted, and never overrides a newer version or undoes a delete.`,
		Example: "  wfarchive import archive --from clickhouse://default:secret@old:9000/wfchat",
		Args:    cobra.NoArgs,
		RunE: configured(a, func(ctx context.Context, cmd *output, _ []string) error {
			return importArchive(ctx, a, cmd, from, share)
		}),
	}
	cmd.Flags().StringVar(&from, "from", "", "`URL` of the original's database, on ClickHouse's native port")
	cmd.Flags().BoolVar(&share, "share-super-groups", false, "show imported super-group messages to all members, though some may have been directed")
	cobra.CheckErr(cmd.MarkFlagRequired("from"))
	return cmd
}

func importArchive(ctx context.Context, a *app.App, cmd *output, fromURL string, shareSuperGroups bool) error {
	from, err := clickhouse.ConnectToAnyVersion(ctx, fromURL)
	if err != nil {
		return fmt.Errorf("--from: %w", err)
	}
	defer from.Close()
	service, err := a.Ledger(ctx)
	if err != nil {
		return err
	}
	into := service.Archive
	if err := a.Audit(ctx, "import archive", map[string]any{"from": from.String(), "shareSuperGroups": shareSuperGroups}); err != nil {
		return err
	}
	var began bool
	summary, err := importer.Import{From: from, Into: into, Ledger: service, ShareSuperGroups: shareSuperGroups, Progress: func(done, total uint64) {
		began = true
		progress.Func(cmd.report).Count("import", int64(done), int64(total), "imported %d of %d rows", done, total)
	}}.Run(ctx)
	if err != nil {
		if began {
			err = fmt.Errorf("%w; run the same command again to resume", err)
		}
		return err
	}
	if summary.Resumed {
		cmd.note("Resumed an interrupted import.")
	}
	cmd.note("Imported %d user rows and %d super-group rows from %s into %s, with %d new bodies.",
		summary.Rows, summary.GroupRows, from, into, summary.NewBodies)
	if summary.GroupRows > 0 && !shareSuperGroups {
		cmd.note("Super-group messages that the source no longer holds are kept for auditors only, because the original did not record " +
			"which were directed at some members. To show them to all members, run again with --share-super-groups.")
	}
	if summary.Unplaced > 0 {
		cmd.note("%d rows name no conversation. They are kept, and users see each once its message is copied from the source.", summary.Unplaced)
	}
	if summary.DeadLetters > 0 {
		cmd.note("%d rows cannot be stored, and are kept as dead letters: see `wfarchive dlq list`.", summary.DeadLetters)
	}
	if a.Config.StreamURL != "" {
		cmd.note("Imported rows are not in the stream. Back up the archive, or import again after rebuilding it with `wfarchive replay`.")
	}
	return nil
}
