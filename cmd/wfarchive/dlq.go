package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/archive"
	"wfarchive/sink"
)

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
