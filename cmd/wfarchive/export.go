package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/config"
	"wfarchive/internal/localtime"
	"wfarchive/internal/progress"
	"wfarchive/query/auditor"
	"wfarchive/query/auditor/export"
)

func exportCommand(a *app.App) *cobra.Command {
	var request struct {
		export.Request
		Out   string `json:"out,omitempty"`
		Count bool   `json:"count,omitempty"`
	}
	cmd := &cobra.Command{
		Use: "export [QUERY...] --out FOLDER", Short: "Write messages to files, with a manifest of counts and SHA-256",
		Long: `Write messages to files, with a manifest of counts and SHA-256.

The folder must be new or empty. If an export stops, the same command goes on with it.

` + queryHelp,
		Example: `  wfarchive export --user alice --count
  wfarchive export --user alice --out alice
  wfarchive export 回扣 --context 5 --from 2026-01-01 --format html --language zh --out case-7`,
		GroupID: recordsGroup,
	}
	queryFlags(cmd, &request.Query)
	cmd.Flags().String("from", "", fromUsage)
	cmd.Flags().String("to", "", toUsage)
	cmd.Flags().StringVar(&request.TimeZone, "time-zone", localtime.MachineZone(), "the `zone` of --from, --to, and the times in csv and html, such as Asia/Shanghai")
	cmd.Flags().BoolVar(&request.Flagged, "flagged", false, "only messages that hold a watch word")
	cmd.Flags().IntVar(&request.Context, "context", 0, fmt.Sprint("add this many `messages` before and after each, up to ", auditor.MaxContext))
	cmd.Flags().StringVar(&request.Format, "format", "jsonl", "jsonl, csv or html")
	cmd.Flags().BoolVar(&request.NoFiles, "no-files", false, "leave out the pictures, voice, video and files")
	cmd.Flags().StringVar(&request.Out, "out", "", "the `folder` to write")
	cmd.Flags().BoolVar(&request.Count, "count", false, "only count the messages, and write nothing")
	cmd.MarkFlagsOneRequired("out", "count")
	// The dates wait for the zone, which may follow them.
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return readDates(cmd, &request.Request) }
	cmd.RunE = configured(a, func(ctx context.Context, cmd *output, words []string) error {
		addTerms(&request.Query, words...)
		reader, err := auditedReader(ctx, a, cmd, request)
		if err != nil {
			return err
		}
		job, err := export.New(ctx, reader, request.Request)
		if err != nil {
			return err
		}
		job.Progress = func(messages int64) {
			progress.Func(cmd.report).Count("export", messages, 0, "%d messages so far", messages)
		}
		if !request.Count {
			return writeExport(ctx, cmd, job, request.Out)
		}
		size, err := job.Count(ctx)
		if err == nil {
			cmd.note("The export would hold %s.", describeSize(size))
		}
		return err
	})
	return cmd
}

func readDates(cmd *cobra.Command, request *export.Request) error {
	zone, err := localtime.Zone(request.TimeZone)
	if err != nil {
		return err
	}
	for name, into := range map[string]*time.Time{"from": &request.From, "to": &request.To} {
		if flag := cmd.Flag(name); flag.Changed {
			var date config.Time
			if err := date.SetIn(flag.Value.String(), zone); err != nil {
				return fmt.Errorf("--%s: %w", name, err)
			}
			*into = date.Time
		}
	}
	return nil
}

func writeExport(ctx context.Context, cmd *output, job *export.Export, folder string) error {
	job.MadeBy(auditlog.SystemActor())
	job.MediaProgress = func(files int64) {
		progress.Func(cmd.report).Count("export_files", files, 0, "%d files copied", files)
	}
	job.CheckProgress = cmd.report
	manifest, err := job.ToFolder(ctx, folder)
	if err != nil {
		return err
	}
	printAbout(cmd.note, manifest.About)
	if len(manifest.Media) > 0 {
		cmd.note("Copied %d files that the messages name.", len(manifest.Media))
	}
	cmd.note("Exported %s to %s, as listed in %s.", describeSize(manifest.Size), folder, export.ManifestName)
	if manifest.Proof == nil {
		cmd.note("It is not signed, since no seal key is set.")
	}
	printNotes(cmd, manifest.Notes)
	return nil
}

func describeSize(size auditor.Size) string {
	if size.Context == 0 {
		return fmt.Sprintf("%d messages", size.Messages)
	}
	return fmt.Sprintf("%d messages (%d as context)", size.Messages, size.Context)
}
