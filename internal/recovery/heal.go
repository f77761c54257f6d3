package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/disk"
	"wfarchive/internal/fault"
	"wfarchive/internal/parts"
	"wfarchive/internal/progress"
	"wfarchive/schema"
)

// MendDamage brings back the rows of the parts that were set aside as broken, and returns those that stay damage.
//
// A part is deleted, and its trouble ends, only if all its rows are known to be back: it is older than a good backup
// that was read, or every event since that backup was stored again and nothing else has written to the archive.
func (k *Keeper) MendDamage(ctx context.Context, report progress.Func) (left []disk.Damage, err error) {
	err = k.exclusively(ctx, report, func(ctx context.Context) error {
		// Once it is on record, no later part can be taken to cover a broken one.
		if err := disk.Review(ctx, k.Archive); err != nil {
			return err
		}
		all, err := disk.FindDamage(ctx, k.Archive)
		if err != nil || len(all) == 0 {
			return err
		}
		if err := auditlog.Commands(k.Archive)(ctx, healCommand, map[string]any{"parts": all}); err != nil {
			return err
		}
		byTable := map[string][]disk.Damage{}
		for _, d := range all {
			byTable[d.Table] = append(byTable[d.Table], d)
		}
		// What says what was removed comes first, and rows come before those that follow them.
		first := slices.Concat(gateTables, []string{auditTable, "bodies", "timelines"})
		slices.Reverse(first)
		tables := slices.SortedFunc(maps.Keys(byTable), func(a, b string) int { return cmp.Compare(slices.Index(first, b), slices.Index(first, a)) })
		var failures error
		for _, table := range tables {
			mended, err := k.mendParts(ctx, byTable[table], left, report)
			if !mended {
				left = append(left, byTable[table]...)
			}
			if _, impossible := errors.AsType[*fault.Refusal](err); !impossible {
				failures = errors.Join(failures, err)
			}
		}
		return failures
	})
	return left, err
}

// mendParts takes the damage of one table, and that of earlier tables which could not be mended.
func (k *Keeper) mendParts(ctx context.Context, damage, unmended []disk.Damage, report progress.Func) (whole bool, err error) {
	wanted := Wanted{Table: damage[0].Table, onlyUnfiled: true}
	var written time.Time
	for i, d := range damage {
		name, _ := parts.Parse(d.Folder)
		mids, _ := midsOfYear(name.Partition)
		if d.Table != "bodies" {
			mids = schema.AllMids
		}
		if i > 0 {
			mids = mids.Join(wanted.Range)
		}
		wanted.Range, wanted.onlyUnfiled = mids, wanted.onlyUnfiled && name.Partition == "0"
		written = time.Unix(max(written.Unix(), d.Written), 0)
	}
	mended, err := k.mend(ctx, wanted, written, report)
	if err != nil {
		return false, err
	}
	whole = written.Before(mended.through.Truncate(time.Second))
	lacks := func(table string) bool {
		return slices.ContainsFunc(unmended, func(d disk.Damage) bool { return d.Table == table })
	}
	if !whole && mended.replayed && !lacks(auditTable) {
		if whole, err = onlyEventsSince(ctx, k.Archive, mended.through); err != nil {
			return false, err
		}
	}
	// Rows that follow others were left out wherever those are missing.
	only := ways[wanted.Table].only
	whole = whole && (only != ofStoredMessages || !lacks("bodies")) && (only != ofStoredUsers || !lacks("timelines"))
	if whole && k.Confirm != nil {
		if whole, err = k.confirm(ctx, wanted, written, report); err != nil {
			return false, err
		}
	}
	if !whole {
		report.Note("damage_left", "Brought back %d rows of %s from backups, and stored %d events again, but cannot show that no row is missing.",
			mended.Rows, wanted.Table, mended.Events)
		return false, nil
	}
	if err := disk.Accept(ctx, k.Archive, damage); err != nil {
		return false, err
	}
	report.Note("damage_mended", "%s is whole again, after %d rows from backups and %d events.", wanted.Table, mended.Rows, mended.Events)
	return true, nil
}

// confirm turns to older sources if the table is not yet whole.
func (k *Keeper) confirm(ctx context.Context, wanted Wanted, written time.Time, report progress.Func) (bool, error) {
	wanted.Whole = func(ctx context.Context) (bool, error) { return k.Confirm(ctx, wanted.Table, wanted.Range) }
	if whole, err := wanted.Whole(ctx); err != nil || whole {
		return whole, err
	}
	mended, err := k.mend(ctx, wanted, written, report)
	return mended.Whole, err
}

// onlyEventsSince asks the audit log for the commands that store rows which no stream or log has.
// Each is logged as it begins, and is taken to end within a day.
func onlyEventsSince(ctx context.Context, a *archive.Archive, since time.Time) (bool, error) {
	found, err := clickhouse.Any(ctx, a, "audit_log WHERE at > fromUnixTimestamp64Milli(toInt64(?)) AND match(action, ?)", since.Add(-day).UnixMilli(),
		"^wfarchive (import|replay|verify --repair|dlq retry|"+mendCommand+")|dead-letters/retry")
	return !found && err == nil, err
}

// healer mends the damage that the sink has recorded.
type healer struct {
	*Keeper
	backups *scheduler
	// tried is the damage that was left at some time. It is tried again daily, and whenever there is more.
	tried   string
	triedAt time.Time
}

func (h *healer) step(ctx context.Context) error {
	damage, err := disk.Recorded(clickhouse.Polling(ctx), h.Archive)
	if err != nil {
		return err
	}
	if len(damage) == 0 && h.tried != "" {
		// The last backup may be one of the damaged archive.
		h.tried = ""
		h.backups.next.Store(0)
	}
	if len(damage) == 0 || namesOf(damage) == h.tried && time.Since(h.triedAt) < day {
		return nil
	}
	left, err := h.MendDamage(ctx, logged(ctx))
	if err == nil {
		h.tried, h.triedAt = namesOf(left), time.Now()
	}
	return err
}

func namesOf(damage []disk.Damage) string {
	var names []string
	for _, d := range damage {
		names = append(names, d.Server+"/"+d.Table+"/"+d.Folder)
	}
	slices.Sort(names)
	return fmt.Sprint(names)
}
