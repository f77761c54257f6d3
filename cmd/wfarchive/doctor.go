package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/fault"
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
