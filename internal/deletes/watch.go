package deletes

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

// suspectedKey holds the suspected purges as JSON, so that health need not work them out.
const suspectedKey = "suspected_purges"

// WatchJob enters evident purges in the ledger, and tells health of suspected ones.
func WatchJob(store *archive.Archive) stage.Job {
	var reviewed uint64
	return stage.Job{
		Name: "watch_deletes", Every: 2 * time.Second, Rest: 5, Harm: "a purge that hides messages may go unnoticed",
		Run: func(ctx context.Context) error {
			fingerprint, err := readFingerprint(ctx, store)
			if err != nil || fingerprint == reviewed {
				return err
			}
			if err := adoptEarlier(ctx, store); err != nil {
				return fmt.Errorf("read the deletes that were stored before the upgrade: %w", err)
			}
			if err := Review(ctx, store); err != nil {
				return err
			}
			reviewed = fingerprint
			return nil
		},
	}
}

// Review is one pass of WatchJob.
func Review(ctx context.Context, store *archive.Archive) error {
	purges, err := List(ctx, store)
	if err != nil {
		return err
	}
	if err := enterEvident(ctx, store, purges); err != nil {
		return err
	}
	suspected, err := json.Marshal(InState(purges, Suspected))
	if err != nil {
		return err
	}
	stored, err := store.State(ctx, suspectedKey)
	if err != nil || bytes.Equal(stored, suspected) {
		return err
	}
	return store.SetState(ctx, suspectedKey, suspected)
}

// InState returns the purges that are in a state.
func InState(purges []Purge, state State) []Purge {
	return slices.DeleteFunc(slices.Clone(purges), func(p Purge) bool { return p.State != state })
}

// enterEvident makes each entry from the purge's start alone, so every archive of a stream makes the same one.
func enterEvident(ctx context.Context, store *archive.Archive, purges []Purge) error {
	decisions, err := store.Decisions(ctx)
	if err != nil {
		return err
	}
	entered := map[string]bool{}
	for _, d := range rules.OfKind(decisions, schema.Decision_PURGE) {
		entered[d.Id] = true
	}
	var entries []*schema.Decision
	for _, p := range InState(purges, Evident) {
		if began := p.From.UnixMilli(); !entered[p.ID] {
			entries = append(entries, &schema.Decision{Id: p.ID, Kind: schema.Decision_PURGE, At: began, From: began, Actor: "wfarchive"})
		}
	}
	return store.Record(ctx, entries...)
}

// Troubles warns while a suspected purge has no answer.
func Troubles(ctx context.Context, store *archive.Archive) ([]fault.Trouble, error) {
	suspected, err := archive.LoadState[[]Purge](ctx, store, suspectedKey)
	if err != nil || len(suspected) == 0 {
		return nil, err
	}
	var rows uint64
	for _, p := range suspected {
		rows += p.Rows
	}
	since := suspected[0].From.Format(time.RFC3339)
	return []fault.Trouble{{
		Code: fault.SuspectedPurge, Stage: fault.Source, Severity: fault.SeverityWarning,
		Message: fmt.Sprintf("%d rows were deleted since %s in what looks like a purge, and are hidden from users", rows, since),
		Remedy:  "see `wfarchive deletes list`, then run `wfarchive deletes accept` if it was one, or `wfarchive deletes reject`",
		Values:  fault.Values{"rows": strconv.FormatUint(rows, 10), "since": since, "purges": strconv.Itoa(len(suspected))},
	}}, nil
}
