package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/config"
	"wfarchive/internal/verify"
	"wfarchive/schema"
)

const listedByDefault = 1000

func verifyCommand(a *app.App) *cobra.Command {
	var from, to config.Time
	var repair, acceptLoss bool
	var limit uint
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Compare the source with the archive, row by row",
		Long: `Compare the source with the archive by content, while writes go on.
The exit code is 1 if rows are missing or differ, and 2 if the check could not be made.`,
		Example: `  wfarchive verify
  wfarchive verify --from 2026-01-01 --to 2026-02-01
  wfarchive verify --repair`,
		GroupID: proofGroup, Args: cobra.NoArgs,
		RunE: configured(a, func(ctx context.Context, cmd *output, _ []string) error {
			mids := schema.MidsBetween(from.Time, to.Time)
			if mids.Empty() {
				return errors.New("--from must be before --to")
			}
			verifier, err := a.Verifier(ctx, repair, cmd.report, listFirst[verify.Difference](cmd, limit, "verify"))
			if err != nil {
				return err
			}
			run := verifier.Compare
			if repair {
				run = verifier.Repair
			}
			summary, err := run(ctx, mids)
			if err != nil {
				if summary != nil && summary.Reached > max(mids.From, 0) {
					err = fmt.Errorf("%w; resume with --from %s", err, schema.MidTime(summary.Reached).Format(time.RFC3339))
				}
				return err
			}
			cmd.summarize(summary)
			accepted := acceptLoss && summary.Lost.Count > 0
			if accepted {
				if err := verifier.AcceptLoss(ctx, summary); err != nil {
					return err
				}
				cmd.note("Their loss is accepted, and recorded in the audit log.")
			}
			switch {
			case summary.Unrepaired() > 0 && repair:
				return fmt.Errorf("%w in rows that can never be stored", verify.ErrDiffers)
			case summary.Unrepaired() > 0:
				return fmt.Errorf("%w: run `wfarchive verify --repair`", verify.ErrDiffers)
			case summary.Lost.Count > 0 && !accepted:
				return fmt.Errorf("%w as it was: %s", verify.ErrDiffers, verify.LossRemedy)
			case summary.Rows == 0 && summary.OnlyArchived > 0 && !repair && !accepted:
				return errors.New("the source no longer has any row of these dates to check the archive against")
			default:
				return nil
			}
		}),
	}
	cmd.Flags().Var(&from, "from", "only messages sent at or after this `time`")
	cmd.Flags().Var(&to, "to", "only messages sent before this `time`")
	cmd.Flags().BoolVar(&repair, "repair", false, "repair each difference, and let a halted ingest or sink go on")
	cmd.Flags().BoolVar(&acceptLoss, "accept-loss", false, "close earlier differences whose rows the source no longer has")
	cmd.Flags().UintVar(&limit, "list", listedByDefault, "list at most this many `differences`; 0 lists all")
	return cmd
}

// listFirst prints the first differences of a command, or with a limit of 0, all.
func listFirst[D fmt.Stringer](cmd *output, limit uint, command string) func(D) {
	var found uint
	return func(difference D) {
		found++
		if limit == 0 || found <= limit {
			cmd.note("%s", difference)
		} else if found == limit+1 {
			cmd.note("Further differences are only counted; `wfarchive %s --list 0` lists all.", command)
		}
	}
}

func (o *output) summarize(s *verify.Summary) {
	if s.Rows+s.Entries+s.Filtered == 0 {
		o.note("Compared 0 rows, so nothing was verified.")
	} else {
		o.note("Compared %d rows: %d missing, %d differing, %d repaired.", s.Rows+s.Entries+s.Filtered, s.Missing, s.Differing, s.Repaired)
	}
	if s.Entries > 0 {
		o.note("%d of them are the directory's: users, groups, members and the like.", s.Entries)
	}
	if s.Filtered > 0 {
		o.note("%d of them are messages that the word filter caught.", s.Filtered)
	}
	if s.OnlyArchived > 0 {
		bound := ""
		if s.RoughlyCounted > 0 {
			bound = "Up to "
		}
		o.note("%s%d rows are only in the archive, because the source deleted or purged them.", bound, s.OnlyArchived)
	}
	if s.Removed > 0 {
		o.note("%d more rows are only in the source, because retention or an erasure removed them from the archive.", s.Removed)
	}
	if s.Bodiless > 0 {
		o.note("%d messages have timeline rows but no body in the source itself, such as mids %v.", s.Bodiless, s.BodilessMids)
	}
	if s.Odd > 0 {
		o.note("%d messages have an empty id or an impossible mid in the source. They are kept, and auditors can find them.", s.Odd)
	}
	if s.Changing > 0 {
		o.note("%d rows were being rewritten throughout, and were not compared.", s.Changing)
	}
	if s.Stalled {
		o.note("Ingest or the sink is not running, so the archive is not taking new messages. `wfarchive doctor` may say why.")
	}
	if s.Elsewhere > 0 {
		o.note("%d differences that an earlier verify found are still open; `wfarchive status` gives their dates.", s.Elsewhere)
	}
	if s.Lost.Count > 0 {
		o.note("Up to %d rows that an earlier verify found missing or different are no longer in the source.", s.Lost.Count)
	}
}

func releaseCommand(a *app.App) *cobra.Command {
	var before config.Date
	var yes bool
	cmd := &cobra.Command{
		Use:   "release --before DATE",
		Short: "Verify old messages, mark them free to purge, and print the SQL",
		Long: `Verify every message sent before a date, and record them as free to purge.
From then on, deleting them in the source changes nothing for readers.
The script that purges them goes to standard output; wfarchive never runs it.`,
		Example: "  wfarchive release --before 2025-01-01 > purge.sql",
		GroupID: proofGroup, Args: cobra.NoArgs,
		RunE: configured(a, func(ctx context.Context, cmd *output, _ []string) error {
			cmd.notes = cmd.ErrOrStderr()
			verifier, err := a.Verifier(ctx, true, cmd.report, listFirst[verify.Difference](cmd, listedByDefault, "verify"))
			if err != nil {
				return err
			}
			decisions, err := a.Ledger(ctx)
			if err != nil {
				return err
			}
			summary, script, err := verifier.Release(ctx, decisions, before.Time.Time, yes)
			if summary != nil && !summary.Finished.IsZero() {
				cmd.summarize(summary)
			}
			if err != nil {
				return err
			}
			cmd.note("Messages sent before %s are released.", &before)
			if _, err = fmt.Fprintln(cmd.OutOrStdout(), script); err != nil {
				return err
			}
			return noteFiles(ctx, a, cmd, before.Time.Time)
		}),
	}
	cmd.Flags().Var(&before, "before", "release messages sent before this `date`, or this long ago: 180d, 6mo, 1y")
	cmd.Flags().BoolVar(&yes, "yes", false, "release even messages under a week old")
	cobra.CheckErr(cmd.MarkFlagRequired("before"))
	return cmd
}
