package recovery

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// needed names the backups that stay: each that was the newest good one at some time since the cutoff,
// those after it, and their bases. So the archive can be put back as it was at any time since then.
// The entries have the newest first.
func needed(entries []entry, cutoff time.Time) map[string]bool {
	names := map[string]bool{}
	for _, e := range entries {
		names[e.Name], names[e.Base] = true, true
		if e.Good() && e.Began.Before(cutoff) {
			break
		}
	}
	return names
}

// clean deletes what was never finished, and what has had its time.
func (t *turn) clean(ctx context.Context) error {
	err := t.rotate(ctx)
	for i := 0; i < len(t.abandoned) && err == nil; i++ {
		err = t.Place.tablesOf(t.abandoned[i]).DeleteAll(ctx)
	}
	if err != nil {
		return fmt.Errorf("delete old backups in %s: %w", t.Place, err)
	}
	t.abandoned = nil
	return nil
}

func (t *turn) rotate(ctx context.Context) error {
	// Any backup may have the last copy of what is missing.
	suspect, err := t.damaged(ctx)
	if err == nil && !suspect && t.Suspect != nil {
		suspect, err = t.Suspect(ctx)
	}
	if err != nil || suspect || len(t.entries) == 0 {
		return err
	}
	now, err := t.Archive.EarlierNow(ctx)
	if err != nil {
		return err
	}
	staying := needed(t.entries, now.Add(-t.Keeps))
	if !slices.ContainsFunc(t.entries, func(e entry) bool { return !staying[e.Name] }) {
		return nil
	}
	// The newest go first, so that none is left without its base.
	for _, e := range slices.Clone(t.entries) {
		if staying[e.Name] {
			continue
		}
		if err := t.Place.Delete(ctx, indexFolder+e.Name+".json"); err != nil {
			return err
		}
		t.entries = slices.DeleteFunc(t.entries, func(other entry) bool { return other.Name == e.Name })
		t.abandoned = append(t.abandoned, e.Name)
	}
	if err := t.Place.dropAuditBefore(ctx, t.entries[len(t.entries)-1].Began); err != nil {
		return err
	}
	return t.dropUnusedFiles(ctx)
}
