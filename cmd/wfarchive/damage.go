package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/disk"
)

func damageCommand(a *app.App) *cobra.Command {
	onDamage := func(work func(context.Context, *cobra.Command, []disk.Damage) error) func(*cobra.Command, []string) error {
		return configured(a, func(ctx context.Context, cmd *cobra.Command, _ []string) error {
			store, err := a.Archive(ctx)
			if err != nil {
				return err
			}
			found, err := disk.FindDamage(ctx, store)
			if err != nil {
				return err
			}
			if len(found) == 0 {
				fmt.Fprintln(cmd.OutOrStdout(), "No part is set aside as broken.")
				return nil
			}
			if err := printDamage(cmd.OutOrStdout(), found); err != nil {
				return err
			}
			return work(ctx, cmd, found)
		})
	}
	list := &cobra.Command{
		Use: "list", Short: "List the parts whose rows may be missing", Args: cobra.NoArgs,
		RunE: onDamage(func(context.Context, *cobra.Command, []disk.Damage) error {
			return fmt.Errorf("%w: %s", disk.ErrDamaged, disk.Remedy)
		}),
	}
	var yes bool
	accept := &cobra.Command{
		Use: "accept", Short: "Say that the rows are back, or lost for good, and delete the broken parts", Args: cobra.NoArgs,
		RunE: onDamage(func(ctx context.Context, cmd *cobra.Command, found []disk.Damage) error {
			if !yes {
				return errors.New("nothing was changed: add --yes to delete these parts for good, with any rows that only they hold")
			}
			if err := a.Audit(ctx, "damage accept", map[string]any{"parts": found}); err != nil {
				return err
			}
			store, err := a.Archive(ctx)
			if err != nil {
				return err
			}
			if err := disk.Accept(ctx, store, found); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "These parts are deleted, and no longer count as damage.")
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

func printDamage(out io.Writer, found []disk.Damage) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "TABLE\tDATES (UTC)\tFOLDER")
	for _, d := range found {
		folder := filepath.Clean(d.Path)
		if d.Server != "" {
			folder += " on " + d.Server
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", d.Table, disk.Period(d.Dates()), folder)
	}
	return table.Flush()
}
