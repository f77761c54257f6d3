package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/archive"
	"wfarchive/internal/seal"
	"wfarchive/query/auditor/export"
)

func sealCommands(a *app.App) []*cobra.Command {
	return []*cobra.Command{checkCommand(a), checkExportCommand(), sealsCommand(a)}
}

func checkCommand(a *app.App) *cobra.Command {
	asked := seal.Check{Resume: "check_command"}
	var repair, discard, accept, yes bool
	var limit uint
	cmd := &cobra.Command{
		Use: "check", Short: "Compare the archive with its seals; needs no source",
		Long: `Compare the archive with its seals, while writes go on, and name all that is missing, altered or added.
If it stops, the same command goes on with it.
The exit code is 1 if anything differs, and 2 if the check could not be made.`,
		Example: "  wfarchive check\n  wfarchive check --from 2026-01-01 --to 2026-02-01\n  wfarchive check --repair",
		GroupID: proofGroup, Args: cobra.NoArgs,
		RunE: configured(a, func(ctx context.Context, cmd *output, _ []string) error {
			switch {
			case !asked.To.IsZero() && !asked.From.Before(asked.To):
				return errors.New("--from must be before --to")
			case accept && !yes:
				return errors.New("--accept makes every difference part of the sealed record, for good: see them with `wfarchive check`, then add --yes")
			case discard && !repair:
				return errors.New("--discard goes with --repair")
			}
			sealer, err := a.Sealer(ctx, cmd.report)
			if err != nil {
				return err
			}
			asked.Found = listFirst[seal.Difference](cmd, limit, "check")
			switch {
			case accept:
				accepted, err := sealer.Accept(ctx, asked)
				if err == nil {
					cmd.note("Accepted %d differences, as the audit log records.", accepted.Differences())
				}
				return err
			case repair:
				return repairArchive(ctx, a, cmd, sealer, asked, discard)
			}
			found, err := sealer.Check(ctx, asked)
			if err != nil {
				return err
			}
			cmd.summarizeCheck(found)
			if found.Differences() > 0 {
				return fmt.Errorf("%w: run `wfarchive check --repair`", seal.ErrDiffers)
			}
			return nil
		}),
	}
	timeFlag(cmd, &asked.From, "from", "only messages sent at or after this `time`")
	timeFlag(cmd, &asked.To, "to", "only messages sent before this `time`")
	cmd.Flags().BoolVar(&repair, "repair", false, "bring back what is missing or altered, from a backup or the stream")
	cmd.Flags().BoolVar(&discard, "discard", false, "with --repair, also delete whatever has no seal")
	cmd.Flags().BoolVar(&accept, "accept", false, "seal the archive as it is, differences included")
	cmd.Flags().BoolVar(&yes, "yes", false, "confirm --accept")
	cmd.Flags().UintVar(&limit, "list", listedByDefault, "list at most this many `differences`; 0 lists all")
	cmd.MarkFlagsMutuallyExclusive("repair", "accept")
	return cmd
}

func repairArchive(ctx context.Context, a *app.App, cmd *output, sealer *seal.Sealer, asked seal.Check, discard bool) error {
	mender, err := a.Mender(ctx, cmd.report)
	if err != nil {
		return err
	}
	found, left, err := sealer.Repair(ctx, asked, mender, discard)
	if err != nil {
		return err
	}
	cmd.summarizeCheck(found)
	if found.Differences() > 0 {
		cmd.note("Repaired %d of them.", max(found.Differences()-left.Differences(), 0))
	}
	if left.Differences() > 0 {
		return fmt.Errorf("%w in %d places still: `wfarchive check --repair --discard` deletes what has no seal, "+
			"`wfarchive verify --repair` copies what the source still has, and `wfarchive check --accept --yes` keeps the archive as it is", seal.ErrDiffers, left.Differences())
	}
	return nil
}

func (o *output) summarizeCheck(s seal.Summary) {
	o.note("Checked %d rows and %d files against %d seals: %d missing, %d altered, %d added. The archive is sealed since %s.",
		s.Rows, s.Files, s.Seal, s.Missing, s.Altered, s.Added, s.Since.Local().Format(time.DateTime))
}

func checkExportCommand() *cobra.Command {
	var given string
	cmd := &cobra.Command{
		Use: "check-export FOLDER --public-key KEY", Short: "Prove an export's files and signature; needs no server",
		Long: `Prove that an export, as a folder or a zip, is just what the archive wrote.
Take the key from the archive's operator, who gets it from ` + "`wfarchive seals`" + `, and never from the export itself.
The exit code is 1 if it is not, and 2 if the check could not be made.`,
		GroupID: proofGroup, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if text, err := os.ReadFile(given); err == nil {
				given = string(text)
			}
			key, err := seal.ParsePublicKey(given)
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			manifest, err := export.Check(args[0], key, func(kind seal.Kind, name string) { fmt.Fprintf(out, "%s: %q\n", kind, name) })
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(out, "The export is genuine: %d messages and %d files, signed at %s, from an archive that is sealed since %s.\n",
				manifest.Messages, len(manifest.Media), manifest.FinishedAt.Format(time.RFC3339), manifest.Proof.SealedSince.Format(time.RFC3339))
			return err
		},
	}
	cmd.Flags().StringVar(&given, "public-key", "", "the archive's public `key`, or a file that holds it")
	cobra.CheckErr(cmd.MarkFlagRequired("public-key"))
	return cmd
}

func sealsCommand(a *app.App) *cobra.Command {
	cmd := &cobra.Command{
		Use: "seals", Short: "Show the public key, and how far the archive is sealed and checked", GroupID: proofGroup, Args: cobra.NoArgs,
		RunE: using(a, a.Archive, func(ctx context.Context, cmd *output, store *archive.Archive, _ []string) error {
			if err := seal.CheckKey(ctx, store); err != nil {
				return err
			}
			s, err := seal.ReadStatus(ctx, store)
			if err != nil {
				return err
			}
			when := func(at time.Time) string {
				if at.IsZero() {
					return "never"
				}
				return at.Local().Format(time.DateTime)
			}
			return cmd.print(s, func() string {
				return fmt.Sprintf("Public key    %s\nSealed since  %s\nLast sealed   %s (seal %d, %s)\nLast checked  %s\n",
					s.PublicKey, when(s.Since), when(s.SealedAt), s.Seals, s.Hash, when(s.Checked.Finished))
			})
		}),
	}
	cmd.Flags().Bool("json", false, "print JSON")
	return cmd
}
