package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/archive"
	"wfarchive/internal/archive/removal"
	"wfarchive/internal/media"
	"wfarchive/internal/progress"
	"wfarchive/schema"
)

func filesCommand(a *app.App) *cobra.Command {
	var from, to time.Time
	cmd := &cobra.Command{
		Use: "files", Short: "Say whether the files that messages name are safe in the archive", GroupID: proofGroup, Args: cobra.NoArgs,
		Long: `Say whether the pictures, voice, video and files that messages name are safe in the archive.
Run it before you clear the media store. It exits with 1 while any file waits to be copied.`,
		Example: "  wfarchive files --to 2026-01-01",
		RunE: using(a, a.Files, func(ctx context.Context, cmd *output, library *media.Library, _ []string) error {
			survey, err := library.Survey(ctx, schema.MidsBetween(from, to))
			if err != nil {
				return err
			}
			if err := cmd.print(survey, func() string { return strings.Join(survey.Lines(), "\n") + "\n" }); err != nil || survey.Settled() {
				return err
			}
			return filesWaitError{}
		}),
	}
	dateFlags(cmd, &from, &to)
	cmd.Flags().Bool("json", false, "print one line of JSON")
	cmd.AddCommand(&cobra.Command{
		Use: "adopt", Short: "Make media_url this archive's own, and fetch again what it lacks", Args: cobra.NoArgs,
		Long: `Make media_url this archive's own, after a rebuild or the loss of files.
From then on this archive alone removes files there. Those that the store lacks are fetched again.`,
		RunE: using(a, a.Files, func(ctx context.Context, cmd *output, library *media.Library, _ []string) error {
			if err := a.Audit(ctx, "files adopt", nil); err != nil {
				return err
			}
			lacking, err := library.Adopt(ctx, cmd.report)
			if err == nil {
				cmd.note("%s is this archive's. It lacks %d files, which the sink will fetch again.", library.Store, lacking)
			}
			return err
		}),
	})
	return cmd
}

// filesWaitError exits as a failed check does.
type filesWaitError struct{}

func (filesWaitError) Error() string { return "some files wait to be copied" }
func (filesWaitError) Unwrap() error { return errFaultsFound }

// filesTimeout is how long a command waits for the sink, which alone deletes files.
const filesTimeout = time.Minute

func finishFiles(ctx context.Context, cmd *output, store *archive.Archive) error {
	progress.Func(cmd.report).Step("remove_files", "waiting for the sink to delete the messages' files")
	done, err := removal.AwaitFiles(ctx, store, filesTimeout)
	if done {
		cmd.note("Done: the tables hold nothing that is removed.")
	} else {
		cmd.note("The messages are removed, and their files can no longer be opened. A running sink deletes those: `wfarchive status` says if it cannot.")
	}
	return err
}

// noteFiles says whether the files of the messages before a time are safe.
func noteFiles(ctx context.Context, a *app.App, cmd *output, before time.Time) error {
	library, err := a.Files(ctx)
	if err != nil {
		return err
	}
	survey, err := library.Survey(ctx, schema.MidsBetween(time.Time{}, before))
	if err == nil {
		cmd.note("%s", strings.Join(survey.Lines(), "\n"))
	}
	return err
}
