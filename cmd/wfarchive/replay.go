package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/engine"
	"wfarchive/internal/replay"
	"wfarchive/internal/stream"
)

const fromHelp = "`place` to start: beginning, a time, or offsets such as 0:120,1:95"

func replayCommand(a *app.App) *cobra.Command {
	var from, into, ledgerFile string
	cmd := &cobra.Command{
		Use:   "replay --from PLACE",
		Short: "Archive the stream again, into this database or a new one",
		Long: `Archive the stream again, from a place up to its present end.
The live sink goes on meanwhile, and its position does not move.`,
		Example: `  wfarchive replay --from 2026-03-01T14:00
  wfarchive replay --from beginning --into clickhouse://user:secret@new:9000/wfarchive`,
		GroupID: repairGroup, Args: cobra.NoArgs,
		RunE: using(a, a.Stream, func(ctx context.Context, cmd *output, opened app.Stream, _ []string) error {
			a.Config.ClickHouseURL = cmp.Or(into, a.Config.ClickHouseURL)
			span, err := replay.Open(ctx, opened, from)
			if err != nil {
				return err
			}
			store, err := a.Archive(ctx)
			if err != nil {
				return err
			}
			return span.Replay(ctx, store, ledgerFile, a.Audit, cmd.report)
		}),
	}
	cmd.Flags().StringVar(&from, "from", "", fromHelp)
	cmd.Flags().StringVar(&into, "into", "", "ClickHouse `URL` to write to (default: the archive in the settings)")
	cmd.Flags().StringVar(&ledgerFile, "ledger", "", "`file` from \"wfarchive ledger --json\", or a data folder's ledger, for a replay from a relay's outbox")
	cobra.CheckErr(cmd.MarkFlagRequired("from"))
	return cmd
}

func tailCommand(a *app.App) *cobra.Command {
	var from string
	var follow, all bool
	cmd := &cobra.Command{
		Use:   "tail",
		Short: "Print the stream's events as JSON, one a line",
		Example: `  wfarchive tail
  wfarchive tail --from 10m --follow=false | jq -r .body.searchableKey`,
		GroupID: repairGroup, Args: cobra.NoArgs,
		RunE: using(a, a.Stream, func(ctx context.Context, cmd *output, opened app.Stream, _ []string) error {
			span, err := replay.Open(ctx, opened, from)
			if err != nil {
				return err
			}
			store, err := a.Archive(ctx)
			if err != nil && !errors.Is(err, engine.ErrNotRunning) {
				return err
			}
			return span.Tail(ctx, store, a.Audit, follow, func(record stream.Record) error { return record.WriteJSON(cmd.OutOrStdout(), all) })
		}),
	}
	cmd.Flags().StringVar(&from, "from", replay.FromEnd, fromHelp)
	cmd.Flags().BoolVar(&follow, "follow", true, "wait for new events")
	cmd.Flags().BoolVar(&all, "all", false, "also print marks and delete summaries")
	return cmd
}
