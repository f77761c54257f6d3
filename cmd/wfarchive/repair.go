package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/archive"
	"wfarchive/internal/disk"
	"wfarchive/internal/engine"
	"wfarchive/internal/replay"
	"wfarchive/internal/site"
	"wfarchive/internal/stream"
	"wfarchive/sink"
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

func dlqCommand(a *app.App) *cobra.Command {
	audited := func(work func(context.Context, *output, *archive.Archive, []string) error) runFunc {
		return using(a, a.Archive, func(ctx context.Context, cmd *output, store *archive.Archive, args []string) error {
			// A listing with --json shows message text.
			if err := a.Audit(ctx, "dlq "+cmd.Name(), map[string]any{"ids": args, "whole": cmd.Flags().Changed("json")}); err != nil {
				return err
			}
			return work(ctx, cmd, store, args)
		})
	}
	list := &cobra.Command{
		Use: "list", Short: "List the dead letters", Args: cobra.NoArgs,
		RunE: audited(func(ctx context.Context, cmd *output, store *archive.Archive, _ []string) error {
			count := 0
			err := store.EachDeadLetter(ctx, func(letter archive.DeadLetter) error {
				count++
				return cmd.print(letter, func() string {
					return fmt.Sprintf("%s  %s  %d bytes  %s\n", letter.ID, letter.StoredAt.Local().Format(time.DateTime), len(letter.Value), letter.Error)
				})
			})
			if err == nil {
				cmd.PrintErrf("%d dead letters.\n", count)
			}
			return err
		}),
	}
	list.Flags().Bool("json", false, "print each record whole, as a line of JSON with its value in Base64")
	retry := &cobra.Command{
		Use: "retry [ID...]", Short: "Store those dead letters that now can be, as after an upgrade",
		RunE: audited(func(ctx context.Context, cmd *output, store *archive.Archive, ids []string) error {
			stored, left, err := sink.RetryDeadLetters(ctx, store, ids)
			cmd.note("%d stored, %d still cannot be.", stored, left)
			if err == nil && left > 0 {
				err = fmt.Errorf("%d dead letters are left: `wfarchive dlq list` says why", left)
			}
			return err
		}),
	}
	drop := &cobra.Command{
		Use: "drop ID...", Short: "Remove dead letters for good", Args: cobra.MinimumNArgs(1),
		RunE: audited(func(ctx context.Context, _ *output, store *archive.Archive, ids []string) error {
			if err := store.CheckDeadLetters(ctx, ids); err != nil {
				return err
			}
			return store.RemoveDeadLetters(ctx, ids)
		}),
	}
	cmd := &cobra.Command{
		Use: "dlq", Short: "List and retry records that could not be stored", GroupID: repairGroup,
		Example: "  wfarchive dlq list\n  wfarchive dlq retry", Args: cobra.NoArgs, RunE: list.RunE,
	}
	cmd.AddCommand(list, retry, drop)
	return cmd
}

func damageCommand(a *app.App) *cobra.Command {
	onDamage := func(work func(context.Context, *output, *archive.Archive, []disk.Damage) error) runFunc {
		return using(a, a.Archive, func(ctx context.Context, cmd *output, store *archive.Archive, _ []string) error {
			found, err := disk.FindDamage(ctx, store)
			if err != nil {
				return err
			}
			if err := damageTable.print(cmd, found); err != nil || len(found) == 0 {
				return err
			}
			return work(ctx, cmd, store, found)
		})
	}
	list := &cobra.Command{
		Use: "list", Short: "List the parts whose rows may be missing", Args: cobra.NoArgs,
		RunE: onDamage(func(context.Context, *output, *archive.Archive, []disk.Damage) error {
			return fmt.Errorf("%w: %s", disk.ErrDamaged, disk.Remedy)
		}),
	}
	var yes bool
	accept := &cobra.Command{
		Use: "accept", Short: "Say that the rows are back, or lost for good, and delete the broken parts", Args: cobra.NoArgs,
		RunE: onDamage(func(ctx context.Context, cmd *output, store *archive.Archive, found []disk.Damage) error {
			if !yes {
				return errors.New("nothing was changed: add --yes to delete these parts for good, with any rows that only they hold")
			}
			if err := a.Audit(ctx, "damage accept", map[string]any{"parts": found}); err != nil {
				return err
			}
			if err := disk.Accept(ctx, store, found); err != nil {
				return err
			}
			cmd.note("These parts are deleted, and no longer count as damage.")
			return nil
		}),
	}
	accept.Flags().BoolVar(&yes, "yes", false, "delete the parts, rather than only list them")
	cmd := &cobra.Command{
		Use: "damage", Short: "List and accept parts that ClickHouse set aside as broken", GroupID: repairGroup,
		Example: "  wfarchive damage list\n  wfarchive verify --repair\n  wfarchive damage accept --yes", Args: cobra.NoArgs, RunE: list.RunE,
	}
	cmd.AddCommand(list, accept)
	return cmd
}

var damageTable = table[disk.Damage]{head: "TABLE\tDATES (UTC)\tFOLDER", empty: "No part is set aside as broken.", padding: 3, row: func(d disk.Damage) string {
	folder := filepath.Clean(d.Path)
	if d.Server != "" {
		folder += " on " + d.Server
	}
	return d.Table + "\t" + disk.Period(d.Dates()) + "\t" + folder
}}

func sourceCommand(a *app.App) *cobra.Command {
	cmd := &cobra.Command{Use: "source", Short: "Say which database the messages come from", GroupID: repairGroup}
	cmd.AddCommand(&cobra.Command{
		Use:   "accept",
		Short: "Go on from another database, because the site has moved there",
		Long: `Go on from the database in the source URL, though it is not the one read so far.
Its messages join those in the archive, and a user id means one person in both.
That cannot be undone, so never do it for another site: give that one a stream
and an archive of its own. A failover or a restore needs no such step.

Stop any ingest that still reads the old database first. With no source URL,
the archive accepts the site that the stream comes from.`,
		Args: cobra.NoArgs,
		RunE: using(a, a.SiteMove, func(ctx context.Context, cmd *output, move site.Move, _ []string) error {
			if move.Archive != nil {
				if err := a.Audit(ctx, "source accept", nil); err != nil {
					return err
				}
			}
			accepted, err := move.Accept(ctx)
			if err == nil {
				cmd.note("Messages now come from the database %q. Those archived so far stay, and a halted stage goes on by itself.", accepted.Database)
			}
			return err
		}),
	})
	return cmd
}
