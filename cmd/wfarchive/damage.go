package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/archive"
	"wfarchive/internal/disk"
)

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
