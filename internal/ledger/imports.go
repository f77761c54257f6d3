package ledger

import (
	"context"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/internal/fault"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

// Imported rows are not in the stream, but the ledger is. So each import has an entry there, and each
// archive notes in its own state which it has carried out. A rebuilt one then knows what it lacks.

const importedPrefix = "imported/"

// BeginImport enters an import in the ledger, unless it repeats one. It returns
// the entries that it makes good: its own, and the earlier ones from that source.
func (s Service) BeginImport(ctx context.Context, source string, rows uint64) ([]*schema.Decision, error) {
	if err := s.Sync(ctx); err != nil {
		return nil, err
	}
	entries, err := standingImports(ctx, s.Archive)
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(d *schema.Decision) bool { return d.Source != source })
	if slices.ContainsFunc(entries, func(d *schema.Decision) bool { return d.Rows == rows }) {
		return entries, nil
	}
	now, err := s.Archive.Now(ctx)
	if err != nil {
		return nil, err
	}
	entry := &schema.Decision{Kind: schema.Decision_IMPORT, At: now.UnixMilli(), Source: source, Rows: rows}
	return append(entries, entry), s.Decide(ctx, entry)
}

// FinishImport notes that the archive has the rows of the entries from BeginImport.
func (s Service) FinishImport(ctx context.Context, entries []*schema.Decision) error {
	for _, entry := range entries {
		if err := s.Archive.SaveState(ctx, importedPrefix+entry.Id, true); err != nil {
			return err
		}
	}
	return nil
}

func standingImports(ctx context.Context, a *archive.Archive) ([]*schema.Decision, error) {
	decisions, err := a.Decisions(ctx)
	revokedAt := rules.RevokedAt(decisions)
	return slices.DeleteFunc(decisions, func(d *schema.Decision) bool {
		return d.Kind != schema.Decision_IMPORT || revokedAt[d.Id] != 0
	}), err
}

// ImportTroubles warns while the ledger names an import that this archive has not finished.
func ImportTroubles(ctx context.Context, a *archive.Archive) ([]fault.Trouble, error) {
	entries, err := standingImports(ctx, a)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		done, err := archive.LoadState[bool](ctx, a, importedPrefix+entry.Id)
		if err != nil {
			return nil, err
		}
		if done {
			continue
		}
		return []fault.Trouble{{
			Code: fault.ImportMissing, Stage: fault.ClickHouse, Severity: fault.SeverityWarning,
			Message: "import " + entry.Id + " has not finished in this archive, so rows of archive-server are missing",
			Remedy: "unless it is running, run `wfarchive import archive` from the database that `wfarchive ledger` names, or restore a backup " +
				"made after it; to do without, run `wfarchive revoke " + entry.Id + "`",
			Values: fault.Values{"id": entry.Id},
		}}, nil
	}
	return nil, nil
}
