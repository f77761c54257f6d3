package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/importer"
	"wfarchive/internal/importer/spring"
)

func importCommands(a *app.App) []*cobra.Command {
	cmd := &cobra.Command{Use: "import", Short: "Bring over the settings and data of the vendor's archive-server", GroupID: repairGroup}
	cmd.AddCommand(importConfigCommand(), importArchiveCommand(a))
	return []*cobra.Command{cmd}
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
		RunE: configured(a, func(ctx context.Context, cmd *cobra.Command, _ []string) error {
			report := newReporter(cmd)
			defer report.clear()
			return a.ImportArchive(ctx, from, share, report.hooks())
		}),
	}
	cmd.Flags().StringVar(&from, "from", "", "`URL` of the original's database, on ClickHouse's native port")
	cmd.Flags().BoolVar(&share, "share-super-groups", false, "show imported super-group messages to all members, though some may have been directed")
	cobra.CheckErr(cmd.MarkFlagRequired("from"))
	return cmd
}
