package archive

import (
	"context"
	"fmt"
	"slices"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

const (
	// EntryFields are the columns of directory that ScanEntry reads.
	EntryFields = "toInt32(kind), id, member, version, changed_at, deleted_at, ended, name, login, owner, type, joined_at, super_group, history_message"

	// LatestEntries is the newest row of each key of the kind $1. It needs no FINAL.
	LatestEntries = `(SELECT * FROM directory WHERE kind = $1 ORDER BY kind, id, member, version DESC, changed_at DESC LIMIT 1 BY id, member)`
)

// ScanEntry reads a row of EntryFields, and any further columns into extra.
func ScanEntry(row clickhouse.Rows, extra ...any) (*schema.Entry, error) {
	e := new(schema.Entry)
	err := row.Scan(append([]any{(*int32)(&e.Kind), &e.Id, &e.Member, &e.Version, &e.ChangedAt, &e.DeletedAt,
		&e.Ended, &e.Name, &e.Login, &e.Owner, &e.Type, &e.JoinedAt, &e.SuperGroup, &e.HistoryMessage}, extra...)...)
	return e, err
}

// EachEntry visits the entries that a query's text from its FROM on selects.
func (a *Archive) EachEntry(ctx context.Context, visit func(*schema.Entry) error, from string, args ...any) error {
	return a.Each(ctx, func(row clickhouse.Rows) error {
		e, err := ScanEntry(row)
		if err != nil {
			return err
		}
		return visit(e)
	}, "SELECT "+EntryFields+" FROM "+from, args...)
}

// InsertEntries stores entries that have passed the gate.
func (a *Archive) InsertEntries(ctx context.Context, entries []*schema.Entry) error {
	return clickhouse.Insert(ctx, a, "directory", entries,
		clickhouse.Col("kind", func(e *schema.Entry) int8 { return int8(e.Kind) }),
		clickhouse.Col("id", (*schema.Entry).GetId),
		clickhouse.Col("member", (*schema.Entry).GetMember),
		clickhouse.Col("version", (*schema.Entry).GetVersion),
		clickhouse.Col("changed_at", (*schema.Entry).GetChangedAt),
		clickhouse.Col("deleted_at", (*schema.Entry).GetDeletedAt),
		clickhouse.Col("ended", (*schema.Entry).GetEnded),
		clickhouse.Col("name", (*schema.Entry).GetName),
		clickhouse.Col("login", (*schema.Entry).GetLogin),
		clickhouse.Col("owner", (*schema.Entry).GetOwner),
		clickhouse.Col("type", (*schema.Entry).GetType),
		clickhouse.Col("joined_at", (*schema.Entry).GetJoinedAt),
		clickhouse.Col("super_group", (*schema.Entry).GetSuperGroup),
		clickhouse.Col("history_message", (*schema.Entry).GetHistoryMessage))
}

func (a *Archive) storeDirectory(ctx context.Context, batch *schema.Batch) error {
	if err := a.InsertEntries(ctx, batch.Entries); err != nil {
		return err
	}
	for _, end := range batch.CopyEnds {
		if err := a.deleteUncopied(ctx, end); err != nil {
			return fmt.Errorf("note which rows of the kind %s have left the source: %w", end.Kind.Word(), err)
		}
	}
	return a.announceDestroyed(ctx, batch.Entries)
}

// deleteUncopied records the deletes that the log did not show, as of the copy that found the rows gone.
func (a *Archive) deleteUncopied(ctx context.Context, end *schema.CopyEnd) error {
	var since, before uint64
	err := a.QueryRow(ctx, "SELECT countIf(version >= $2), countIf(version < $2) FROM directory FINAL WHERE kind = $1", end.Kind.Word(), end.Version).Scan(&since, &before)
	// A replay that began in the middle of the copy proves nothing gone.
	if err != nil || before == 0 || since < end.Rows {
		return err
	}
	var deletes []*schema.Entry
	err = a.EachEntry(ctx, func(e *schema.Entry) error {
		deletes = append(deletes, e.Deleted(end.Version-1, end.At))
		return nil
	}, LatestEntries+" WHERE version < $2 AND deleted_at = 0", end.Kind.Word(), end.Version)
	if err != nil {
		return err
	}
	// A name that was read while an erasure rewrote its part must not be stored anew.
	return a.withRules(ctx, func(r *gateRules) (bool, error) {
		kept, wantPass, err := a.dropErasedNames(ctx, r.Policy, &schema.Batch{Entries: deletes})
		if err != nil {
			return false, err
		}
		return wantPass, a.InsertEntries(ctx, kept.Entries)
	})
}

// ErasedNames judges some entries. It asks ClickHouse only if one names an erased user.
func (a *Archive) ErasedNames(ctx context.Context, policy *rules.Policy, entries []*schema.Entry) (rules.ErasedNames, error) {
	if !slices.ContainsFunc(entries, func(e *schema.Entry) bool { return len(policy.Erasures[e.Named()]) > 0 }) {
		return policy.ErasedNames(nil), nil
	}
	return a.AllErasedNames(ctx, policy, entries...)
}

// AllErasedNames can judge any entry. It knows the next holders that are stored, and those among known.
func (a *Archive) AllErasedNames(ctx context.Context, policy *rules.Policy, known ...*schema.Entry) (rules.ErasedNames, error) {
	known = slices.Clip(known)
	err := a.EachEntry(ctx, func(e *schema.Entry) error {
		known = append(known, e)
		return nil
	}, "directory WHERE kind = 'user' AND joined_at != 0")
	if err != nil {
		return rules.ErasedNames{}, fmt.Errorf("look for the next holders of erased ids: %w", err)
	}
	return policy.ErasedNames(known), nil
}

// dropErasedNames leaves the names to a removal pass while any hold is in force,
// since they stay for as long as a hold keeps a message of their user.
func (a *Archive) dropErasedNames(ctx context.Context, policy *rules.Policy, batch *schema.Batch) (kept *schema.Batch, wantPass bool, err error) {
	if len(batch.Entries) == 0 {
		return batch, false, nil
	}
	names, err := a.ErasedNames(ctx, policy, batch.Entries)
	if err != nil || len(policy.Holds) > 0 {
		return batch, slices.ContainsFunc(batch.Entries, names.Exposed), err
	}
	kept = batch.WithRows(batch.Bodies, batch.Deliveries)
	kept.Entries = names.Without(batch.Entries)
	return kept, false, nil
}
