package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/fault"
	"wfarchive/internal/monitor"
)

var errFaultsFound = errors.New("some checks failed; each has its fix above")

var verdictLabels = map[fault.Verdict]string{fault.Passed: "ok", fault.Warning: "warn", fault.Unchecked: "?", fault.Failed: "FAIL"}

func doctorCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use:     "doctor",
		Short:   "Check every server and setting, and print the fix for each fault",
		Example: "  wfarchive doctor --config wfarchive.yaml",
		GroupID: proofGroup, Args: cobra.NoArgs,
		RunE: configured(a, func(ctx context.Context, cmd *output, _ []string) (err error) {
			a.Doctor().Run(ctx, func(finding fault.Finding) {
				line := finding.Check
				if finding.Detail != "" {
					line += ": " + finding.Detail
				}
				cmd.note("%-4s  %s", verdictLabels[finding.Verdict], line)
				if finding.Fix != "" && finding.Verdict != fault.Passed {
					cmd.note("      fix: %s", strings.ReplaceAll(finding.Fix, "\n", "\n           "))
				}
				if finding.Verdict == fault.Failed {
					err = errFaultsFound
				}
			})
			return err
		}),
	}
}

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
		RunE: using(a, a.Status, func(_ context.Context, cmd *output, snapshot *monitor.Snapshot, _ []string) error {
			err := cmd.print(snapshot, snapshot.Text)
			if err == nil && !snapshot.Healthy() {
				return unhealthyError{}
			}
			return err
		}),
	}
	status.Flags().Bool("json", false, "print one line of JSON")
	return status
}
