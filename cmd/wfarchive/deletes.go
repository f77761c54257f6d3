package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/config"
	"wfarchive/internal/deletes"
	"wfarchive/internal/ledger"
)

func deleteCommands(a *app.App) []*cobra.Command {
	cmd := listCommand(a, "deletes", "List the source's purges, evident and suspected, and answer for them", ledger.Service.Purges, purgeTable)
	cmd.GroupID, cmd.Example = repairGroup, `  wfarchive deletes list
  wfarchive deletes accept
  wfarchive deletes reject purge-20270301-020000`
	cmd.AddCommand(
		listCommand(a, "list", "List the purges, oldest first", ledger.Service.Purges, purgeTable),
		answerCommand(a, "accept", "Say that deletes were a purge: users see the messages again", ledger.Service.AcceptPurge),
		answerCommand(a, "reject", "Say that deletes were meant: the messages are hidden", ledger.Service.RejectPurge))
	return []*cobra.Command{cmd, hideCommand(a), unhideCommand(a), revokeCommand(a)}
}

var purgeTable = table[deletes.Purge]{head: "ID\tSTATE\tUSERS SEE\tROWS\tDELETED\tFOR\tMESSAGES", empty: "No unannounced purge has been seen.", row: func(p deletes.Purge) string {
	see := "the messages"
	if p.State == deletes.Suspected || p.State == deletes.Rejected {
		see = "nothing"
	}
	messages := fmt.Sprintf("%d days and older", p.MinAgeMillis/(24*time.Hour).Milliseconds())
	if !p.SentFrom.IsZero() {
		messages += fmt.Sprintf(", sent %s to %s", p.SentFrom.Local().Format(time.DateOnly), p.SentUntil.Local().Format(time.DateOnly))
	}
	return fmt.Sprintf("%s\t%s\t%s\t%d\t%s\t%s\t%s", p.ID, p.State, see, p.Rows, p.From.Local().Format(time.DateTime), p.Until.Sub(p.From).Round(time.Second), messages)
}}

func answerCommand(a *app.App, verb, short string, act ledger.Action) *cobra.Command {
	var r ledger.Request
	var before config.Date
	var all bool
	cmd := &cobra.Command{
		Use: verb + " [ID...]", Short: short,
		Long: short + ".\nWith no id, it answers for the one purge that is suspected. The other answer reverses it.",
		RunE: using(a, a.Ledger, func(ctx context.Context, cmd *output, service ledger.Service, ids []string) error {
			switch {
			case all && len(ids) > 0:
				return errors.New("give ids or --all, not both")
			case all:
				purges, err := service.Purges(ctx)
				if err != nil {
					return err
				}
				for _, p := range deletes.InState(purges, deletes.Suspected) {
					ids = append(ids, p.ID)
				}
			case len(ids) == 0:
				ids = []string{""}
			}
			if len(ids) == 0 {
				cmd.note("No purge is suspected.")
			}
			r.Before = before.Time.Time
			for _, r.ID = range ids {
				if _, err := decide(ctx, a, cmd, service, act, r); err != nil {
					return err
				}
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "answer for every purge that is suspected")
	timeFlag(cmd, &r.From, "from", "only deletes made at or after this `time`")
	timeFlag(cmd, &r.To, "to", "only deletes made before this `time`")
	cmd.Flags().Var(&before, "before", "only deletes of messages sent before this `date`")
	reasonFlag(cmd, &r)
	return cmd
}

func hideCommand(a *app.App) *cobra.Command {
	var r ledger.Request
	var before config.Date
	var mid string
	cmd := deciding(a, ledger.Service.Hide, &r, nil, &cobra.Command{
		Use:   "hide",
		Short: "Hide from users a message or a conversation that the source no longer has",
		Long: `Hide a message, or a conversation up to now, from one user or from everyone.
With only --user, it hides all of that user's history from them.
Auditors still see what is hidden, and ` + "`wfarchive revoke`" + ` undoes it.`,
		Example: "  wfarchive hide --mid 476630640230432769\n  wfarchive hide --user alice --chat alice,bob\n  wfarchive hide --group support --before 2025-01-01",
		GroupID: recordsGroup, Args: cobra.NoArgs,
		PreRun: func(*cobra.Command, []string) { r.Mid, r.Before = json.Number(mid), before.Time.Time },
	})
	cmd.Flags().Var(&oneID{&mid}, "mid", "one message, by its `id`")
	cmd.Flags().Var(&oneID{&r.User}, "user", "hide it from this user only")
	conversationFlags(cmd, &r.Name)
	cmd.Flags().Var(&before, "before", "only messages sent before this `date` (default: now)")
	return cmd
}

func revokeCommand(a *app.App) *cobra.Command {
	var r ledger.Request
	return deciding(a, ledger.Service.Revoke, &r, &r.ID, &cobra.Command{
		Use: "revoke ID", Short: "End a release, undo an unhide or a hide, or do without an import",
		Example: "  wfarchive ledger\n  wfarchive revoke 20270301-020000-k3m9qa",
		GroupID: repairGroup, Args: cobra.ExactArgs(1),
	})
}

func unhideCommand(a *app.App) *cobra.Command {
	var r ledger.Request
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "unhide --from TIME [--to TIME]",
		Short: "Show users again what was deleted in a span of time",
		Long: `Reverse every delete made in the source in a span of time, people's own too.
Recalls stay recalled. For a purge, ` + "`wfarchive deletes accept`" + ` is more exact.`,
		Example: "  wfarchive unhide --from 2026-03-01T02:00 --to 2026-03-01T02:30 --dry-run",
		GroupID: repairGroup, Args: cobra.NoArgs,
		RunE: using(a, a.Ledger, func(ctx context.Context, cmd *output, service ledger.Service, _ []string) error {
			if !dryRun {
				if err := a.Audit(ctx, "unhide", r); err != nil {
					return err
				}
			}
			rows, outcome, err := service.Unhide(ctx, r.From, r.To, !dryRun)
			if err != nil {
				return err
			}
			if dryRun {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "%d hidden rows would be shown again.\n", rows)
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%d hidden rows are shown again. To undo it: wfarchive revoke %s\n", rows, outcome.Decision.ID)
			return err
		}),
	}
	timeFlag(cmd, &r.From, "from", "the `time` of the first delete")
	timeFlag(cmd, &r.To, "to", "the `time` after the last delete (default: now)")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only count the rows")
	cobra.CheckErr(cmd.MarkFlagRequired("from"))
	return cmd
}
