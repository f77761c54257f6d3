package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/fault"
	"wfarchive/internal/replay"
	"wfarchive/internal/stream/relay"
)

func relayCommand(a *app.App) *cobra.Command {
	cmd := &cobra.Command{Use: "relay", Short: "Look after a stream of files that crosses into an isolated network", GroupID: repairGroup}
	cmd.AddCommand(relayStatusCommand(a), relayResendCommand(a), relayRestartCommand(a), relayAcceptCommand(a))
	return cmd
}

func relayStatusCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the outbox or the inbox, and the numbers of missing files",
		Long: `Show the outbox or the inbox, and the numbers of missing files.
It needs no server. The exit code is 1 if something holds the sink up.`,
		Args: cobra.NoArgs,
		RunE: using(a, a.Relay, func(ctx context.Context, cmd *output, folder *relay.Stream, _ []string) (err error) {
			for _, finding := range folder.Diagnose(ctx) {
				cmd.note("%s: %s", finding.Check, finding.Detail)
				if finding.Fix != "" {
					cmd.note("  fix: %s", finding.Fix)
				}
				if finding.Verdict == fault.Failed {
					err = errFaultsFound
				}
			}
			return err
		}),
	}
}

func relayResendCommand(a *app.App) *cobra.Command {
	var id string
	cmd := &cobra.Command{
		Use:     "resend NUMBER...",
		Short:   "At the outbox: hand kept copies to the carrier again",
		Example: "  wfarchive relay resend 17 20-25",
		Args:    cobra.MinimumNArgs(1),
		RunE: using(a, a.Relay, func(_ context.Context, cmd *output, folder *relay.Stream, args []string) error {
			wanted, err := relay.ParseNumbers(strings.Join(args, " "))
			if err != nil {
				return err
			}
			sent, err := folder.Resend(id, wanted)
			if len(sent) > 0 {
				cmd.note("Ready for the carrier again: %s.", sent)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&id, "stream", "", "`id` of an earlier stream (default: the present one)")
	return cmd
}

func relayRestartCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use:   "restart",
		Short: "At the outbox: start a new stream with a copy of the whole source",
		Long: `Start a new stream, which ingest opens with a copy of the whole source.
This is the way past a file that cannot be sent again, and past anything that
halts ingest, where no machine reaches both databases. Ingest may keep running.`,
		Args: cobra.NoArgs,
		RunE: using(a, a.Relay, func(ctx context.Context, cmd *output, folder *relay.Stream, _ []string) error {
			id, err := folder.Restart(ctx)
			if err == nil {
				cmd.note("Started stream %[1]s. Once its first file has come, run `wfarchive relay accept %[1]s` at the inbox.", id)
			}
			return err
		}),
	}
}

func relayAcceptCommand(a *app.App) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "accept [STREAM]",
		Short: "At the inbox: leave the old stream, and follow a new one",
		Long: `Archive every file that has come of the old stream, then follow a new one.
The sink may keep running.`,
		Args: cobra.MaximumNArgs(1),
		RunE: using(a, a.Relay, func(ctx context.Context, cmd *output, inbox *relay.Stream, args []string) error {
			handover, err := inbox.Handover(strings.Join(args, ""))
			if err != nil {
				return err
			}
			into, err := a.Archive(ctx)
			if err != nil {
				return fmt.Errorf("accepting a stream first archives the rest of the old one: %w", err)
			}
			return replay.AcceptStream(ctx, handover, into, yes, a.Audit, cmd.report)
		}),
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "give up the old stream's missing files")
	return cmd
}
