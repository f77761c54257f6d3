package app

import (
	"context"
	"fmt"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/importer"
)

// ImportArchive copies the original archiver's database into the archive.
func (a *App) ImportArchive(ctx context.Context, fromURL string, shareSuperGroups bool, report Reporter) error {
	from, err := clickhouse.ConnectToAnyVersion(ctx, fromURL)
	if err != nil {
		return fmt.Errorf("--from: %w", err)
	}
	defer from.Close()
	if err := a.Audit(ctx, "import archive", map[string]any{"from": from.String(), "shareSuperGroups": shareSuperGroups}); err != nil {
		return err
	}
	var began bool
	summary, err := importer.Import{From: from, Into: a.archive, ShareSuperGroups: shareSuperGroups, Progress: func(done, total uint64) {
		began = true
		report.Status("imported %d of %d rows", done, total)
	}}.Run(ctx)
	if err != nil {
		if began {
			err = fmt.Errorf("%w; run the same command again to resume", err)
		}
		return err
	}
	if summary.Resumed {
		report.Note("Resumed an interrupted import.")
	}
	report.Note("Imported %d user rows and %d super-group rows from %s into %s, with %d new bodies.",
		summary.Rows, summary.GroupRows, from, a.archive, summary.NewBodies)
	if summary.GroupRows > 0 && !shareSuperGroups {
		report.Note("Super-group messages that the source no longer holds are kept for auditors only, because the original did not record " +
			"which were directed at some members. To show them to all members, run again with --share-super-groups.")
	}
	if summary.Unplaced > 0 {
		report.Note("%d rows name no conversation. They are kept, and users see each once its message is copied from the source.", summary.Unplaced)
	}
	if summary.DeadLetters > 0 {
		report.Note("%d rows cannot be stored, and are kept as dead letters: see `wfarchive dlq list`.", summary.DeadLetters)
	}
	if a.Config.StreamURL != "" {
		report.Note("Imported rows are not in the stream. Back up the archive, or import again after rebuilding it with `wfarchive replay`.")
	}
	return nil
}
