package main

import (
	"context"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
)

// unhealthyError exits as a failed check does.
type unhealthyError struct{}

func (unhealthyError) Error() string { return "the pipeline needs attention" }
func (unhealthyError) Unwrap() error { return errFaultsFound }

func statusCommand(a *app.App) *cobra.Command {
	status := &cobra.Command{
		Use: "status", Short: "Show how far behind the archive is, and why", GroupID: proofGroup, Args: cobra.NoArgs,
		Long: `Show how far behind the archive is, and why.

It reads the servers themselves, so it works while every role is down.
It exits with 1 if there is any trouble, and prints each with its code and remedy.`,
		Example: "  wfarchive status\n  wfarchive status --json | jq .lagMs",
		RunE: configured(a, func(ctx context.Context, cmd *output, _ []string) error {
			snapshot, err := a.Status(ctx)
			if err != nil {
				return err
			}
			err = cmd.print(snapshot, snapshot.Text)
			if err == nil && !snapshot.Healthy() {
				return unhealthyError{}
			}
			return err
		}),
	}
	status.Flags().Bool("json", false, "print one line of JSON")
	return status
}
