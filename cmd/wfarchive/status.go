package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
)

// unhealthyError exits as a failed check does.
type unhealthyError struct{}

func (unhealthyError) Error() string { return "the pipeline needs attention" }
func (unhealthyError) Unwrap() error { return errFaultsFound }

func statusCommands(a *app.App) []*cobra.Command {
	var asJSON bool
	status := &cobra.Command{
		Use: "status", Short: "Show how far behind the archive is, and why", GroupID: proofGroup, Args: cobra.NoArgs,
		Long: `Show how far behind the archive is, and why.

It reads the servers themselves, so it works while every role is down.
It exits with 1 if there is any trouble, and prints each with its code and remedy.`,
		Example: "  wfarchive status\n  wfarchive status --json | jq .lagMs",
		RunE: configured(a, func(ctx context.Context, cmd *cobra.Command, _ []string) error {
			snapshot, err := a.Status(ctx)
			if err != nil {
				return err
			}
			if asJSON {
				err = json.NewEncoder(cmd.OutOrStdout()).Encode(snapshot)
			} else {
				_, err = fmt.Fprint(cmd.OutOrStdout(), snapshot.Text())
			}
			if err == nil && !snapshot.Healthy() {
				return unhealthyError{}
			}
			return err
		}),
	}
	status.Flags().BoolVar(&asJSON, "json", false, "print one line of JSON")
	return []*cobra.Command{status}
}
