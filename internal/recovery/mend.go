package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/disk"
	"wfarchive/internal/fault"
	"wfarchive/internal/progress"
	"wfarchive/schema"
)

// Wanted names the rows to bring back. With neither Mids nor Range it is all of the table's.
type Wanted struct {
	Table string
	// Mids and Range are for a table that has a column mid.
	Mids  []int64
	Range schema.MidRange
	// Whole, if set, is asked after each source. Until it says yes, older sources are tried.
	Whole func(context.Context) (bool, error)

	// onlyUnfiled narrows bodies down to those with no conversation.
	onlyUnfiled bool
}

// span covers all the wanted mids.
func (w Wanted) span() schema.MidRange {
	switch {
	case len(w.Mids) > 0:
		return schema.MidRange{From: slices.Min(w.Mids), To: min(slices.Max(w.Mids), schema.AllMids.To-1) + 1}
	case w.Range == schema.MidRange{}:
		return schema.AllMids
	}
	return w.Range
}

// Mended says what a Mend did.
type Mended struct {
	// Rows counts those that a backup had and the archive lacked, and Events those read again from
	// the stream or the source's log. Of both, only what was not removed is stored.
	Rows   int64 `json:"rows"`
	Events int64 `json:"events"`
	// Backups names those that were read.
	Backups []string `json:"backups"`
	// Whole is the last answer of Wanted.Whole.
	Whole bool `json:"whole"`

	// through is a time before which all the archive's rows are back. It is zero if no good backup was read.
	through time.Time
	// replayed means that so are all the events that it has had since.
	replayed bool
}

// The audit log's names for a repair that was asked for, and for one after a broken part.
const (
	mendCommand = "mend"
	healCommand = "damage mend"
)

// Mend writes rows back while the archive serves: from the newest good backup and any later ones, and from the
// stream or the source's log since. They pass the same gate as any write, so what was removed stays out. It deletes nothing.
func (k *Keeper) Mend(ctx context.Context, wanted Wanted, report progress.Func) (mended Mended, err error) {
	span := wanted.span()
	detail := map[string]any{"table": wanted.Table, "fromMid": fmt.Sprint(span.From), "toMid": fmt.Sprint(span.To), "mids": len(wanted.Mids)}
	if err := auditlog.Commands(k.Archive)(ctx, mendCommand, detail); err != nil {
		return mended, err
	}
	err = k.exclusively(ctx, report, func(ctx context.Context) (err error) {
		mended, err = k.mend(ctx, wanted, time.Now(), report)
		return err
	})
	return mended, err
}

// mender brings back the wanted rows of one table.
type mender struct {
	*Keeper
	Wanted
	done   Mended
	report progress.Func
}

// mend reads no events if a backup has all that was stored up to the time given.
func (k *Keeper) mend(ctx context.Context, wanted Wanted, storedBy time.Time, report progress.Func) (Mended, error) {
	m := &mender{Keeper: k, Wanted: wanted, report: report, done: Mended{Backups: []string{}}}
	m.Mids = slices.Sorted(slices.Values(wanted.Mids))
	err := m.run(ctx, storedBy)
	if m.done.Rows+m.done.Events > 0 {
		// Caches must drop what they read meanwhile, and a pass judges what the gate left open.
		err = errors.Join(err, k.Archive.AnnounceAll(ctx), k.Archive.WantRemoval(ctx))
	}
	if err != nil {
		return m.done, fmt.Errorf("mend %s: %w", wanted.Table, err)
	}
	return m.done, nil
}

func (m *mender) run(ctx context.Context, storedBy time.Time) error {
	if err := m.refuseUnsafe(ctx); err != nil {
		return err
	}
	id, backups, err := m.ownBackups(ctx)
	if err != nil {
		return err
	}
	// A source that fails is passed over for the next, and counts only if the rows stay missing.
	var failures error
	var good *entry
	for ; len(backups) > 0 && good == nil; backups = backups[1:] {
		if err := m.fromBackup(ctx, backups[0]); err != nil {
			failures = errors.Join(failures, err)
		} else if backups[0].Good() {
			good = &backups[0]
		}
	}
	if good != nil && good.Archive == id {
		m.done.through, failures = good.Began, nil
	}
	sources := []func() error{func() error { return m.fromCopies(ctx, good) }}
	if good == nil || !storedBy.Before(m.done.through.Truncate(time.Second)) {
		sources = append(sources, func() error { return m.fromEvents(ctx, good) })
	}
	if m.Whole != nil {
		for _, older := range backups {
			sources = append(sources, func() error { return m.fromBackup(ctx, older) })
		}
		if good != nil {
			sources = append(sources, func() error { return m.fromEvents(ctx, nil) })
		}
	}
	for _, source := range sources {
		failures = errors.Join(failures, source())
		if m.Whole != nil {
			if m.done.Whole, err = m.Whole(ctx); err != nil || m.done.Whole {
				return err
			}
		}
	}
	return failures
}

// ownBackups leaves out those of an archive that this one does not descend from.
func (m *mender) ownBackups(ctx context.Context) (id string, backups []entry, err error) {
	if m.Place == nil {
		return "", nil, nil
	}
	o, err := m.readOwnership(ctx)
	if err != nil {
		return "", nil, err
	}
	if !o.descends() {
		return "", nil, o.obstacle(m.Place)
	}
	c, err := m.Place.catalog(ctx)
	return o.id, c.entries, err
}

// gateTables say what was removed.
var gateTables = []string{ledgerTable, "removal_notes", "spared_notes"}

func (m *mender) refuseUnsafe(ctx context.Context) error {
	i := slices.IndexFunc(archive.Stores, func(s archive.Store) bool { return s.Table == m.Table })
	if i < 0 {
		return fault.Refusef("the archive backs up no such table")
	}
	if !archive.Stores[i].Personal {
		return nil
	}
	if _, known := ways[m.Table]; !known {
		return fault.Refusef("its rows cannot be brought back apart: restore a backup")
	}
	damage, err := disk.FindDamage(ctx, m.Archive)
	for _, d := range damage {
		if slices.Contains(gateTables, d.Table) {
			return fault.DamagedParts.Haltf("deal with that first: `wfarchive damage list` shows it",
				"no message is brought back while a part of %s is set aside, since it may say what was removed", d.Table)
		}
	}
	return err
}

// fromCopies brings back the decisions and audit entries that were made since a backup.
func (m *mender) fromCopies(ctx context.Context, since *entry) (err error) {
	if m.Place == nil || m.Table != ledgerTable && m.Table != auditTable {
		return nil
	}
	through, err := m.Place.copiedThrough(ctx)
	if err != nil {
		return err
	}
	var added int64
	switch {
	case m.Table == ledgerTable:
		added, err = m.Place.restoreDecisions(ctx, m.Archive)
	case since != nil:
		added, err = m.Place.restoreAudit(ctx, m.Archive, since.Began)
	default:
		added, err = m.Place.restoreAudit(ctx, m.Archive, time.Time{})
	}
	m.done.Rows += added
	if err == nil && !m.done.through.IsZero() && through.After(m.done.through) {
		m.done.through = through
	}
	return err
}
