package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"wfarchive/ingest/purging"
	"wfarchive/internal/app"
	"wfarchive/internal/config"
	"wfarchive/internal/purge"
	"wfarchive/internal/verify"
)

func purgeCommand(a *app.App) *cobra.Command {
	var before config.Date
	var yes, young bool
	cmd := &cobra.Command{
		Use:   "purge --before DATE [--yes]",
		Short: "Free the source's disk of what is safe in the archive",
		Long: `Free the source's disk of the messages sent before a date, while chat goes on.

Without --yes it only shows what would go. With --yes it verifies, seals, backs up and releases
those messages, and then removes them under the account in purge_url. Users keep their history.
It is safe to stop, and goes on when it is run again.`,
		Example: "  wfarchive purge --before 180d\n  wfarchive purge --before 180d --yes",
		GroupID: proofGroup, Args: cobra.NoArgs,
		RunE: configured(a, func(ctx context.Context, cmd *output, _ []string) error {
			if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
				cmd.notes = cmd.ErrOrStderr()
			}
			purger, err := a.Purger(ctx, yes, cmd.report, listFirst[verify.Difference](cmd, listedByDefault, "verify"))
			if err != nil {
				return err
			}
			plan, err := purger.Plan(ctx, before.Time.Time)
			if err != nil {
				return err
			}
			cmd.note("%s", describePlan(plan))
			if !yes {
				return cmd.print(plan, func() string { return "Nothing was changed. Add --yes to purge.\n" })
			}
			record, err := purger.Run(ctx, plan, young)
			if err != nil {
				return err
			}
			cmd.clear()
			return cmd.print(record, func() string { return describePurge(record) })
		}),
	}
	cmd.Flags().Var(&before, "before", "purge messages sent before this `date`, or this long ago: 180d, 6mo, 1y")
	cmd.Flags().BoolVar(&yes, "yes", false, "purge, and not only show the plan")
	cmd.Flags().BoolVar(&young, "young", false, "purge even messages under a week old")
	cmd.Flags().Bool("json", false, "print the plan, or with --yes the outcome, as one line of JSON")
	cobra.CheckErr(cmd.MarkFlagRequired("before"))
	return cmd
}

func size(bytes int64) string { return humanize.Bytes(uint64(max(bytes, 0))) }

func describePlan(p *purge.Plan) string {
	date := p.Before.Local().Format(time.DateTime)
	if len(p.Tables) == 0 {
		return fmt.Sprintf("The source has no messages from before %s. Its message tables take about %s.", date, size(p.Bytes))
	}
	lines := []string{
		fmt.Sprintf("%d rows are of messages sent before %s. Purging them frees about %s of the %s that the message tables take.", p.Rows, date, size(p.Freed), size(p.Bytes)),
		fmt.Sprintf("Tables to empty: %d. To rebuild with the rows that stay: %d. To delete from: %d.", p.Count(purging.Empty), p.Count(purging.Copy), p.Count(purging.Delete)),
	}
	if p.Reused > 0 {
		lines = append(lines, fmt.Sprintf("About %s more stays in tables that lose under a quarter, and new messages reuse it.", size(p.Reused)))
	}
	if p.Logged > 0 {
		lines = append(lines, fmt.Sprintf("It writes about %s of binlog, and needs about %s of free disk.", size(p.Logged), size(p.Spare)))
	}
	for _, warning := range p.Warnings {
		lines = append(lines, fmt.Sprintf("! %s: %s", warning.Detail, warning.Fix))
	}
	return strings.Join(lines, "\n")
}

func describePurge(r purge.Record) string {
	text := fmt.Sprintf("Purged %d rows. The message tables take about %s, from %s.\n", r.Rows, size(r.BytesAfter), size(r.BytesBefore))
	if len(r.Unshrunk) > 0 {
		text += fmt.Sprintf("%d tables are still larger than they need be. The next purge tries them again.\n", len(r.Unshrunk))
	}
	if r.Spared > 0 {
		text += fmt.Sprintf("%d old rows stay until the next purge, because their messages were written to meanwhile.\n", r.Spared)
	}
	return text
}
