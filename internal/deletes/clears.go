package deletes

import (
	"context"
	"fmt"
	"slices"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/disk"
	"wfarchive/internal/stage"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

// A clear is found in the archive, since MongoDB's log does not say whose rows a
// delete took. Once all events up to a delete are stored, its owner's timeline
// shows whether it left anything, in whatever order they came.
//
//	Alice's chat with Bob:   1 2 3 (purged)   4 5 6 (in the source)
//	she deletes 5 and 6:     4 is left, so only those two hide
//	she deletes 4, 5 and 6:  nothing is left, so 1 to 6 hide

const (
	// candidatesPerPass are named in one statement.
	candidatesPerPass = 10_000
	// How far back the start of a MongoDB deleteMany is looked for.
	burstReach = time.Minute
)

// ClearsJob finds the deletes that cleared a conversation. awaitResolved returns
// once the pending deletes that are stored by then have found their rows.
func ClearsJob(store *archive.Archive, awaitResolved func(context.Context) error) stage.Job {
	return stage.Job{
		Name: "find_clears", Every: time.Second, Rest: 1, Harm: "the purged part of a cleared conversation stays in view",
		Run: func(ctx context.Context) error {
			if waiting, err := clickhouse.One[uint64](clickhouse.Polling(ctx), store, "SELECT count() FROM clear_candidates"); err != nil || waiting == 0 {
				return err
			}
			progress, err := store.Progress(ctx)
			if err != nil {
				return err
			}
			if err := awaitResolved(ctx); err != nil {
				return err
			}
			return FindClears(ctx, store, progress)
		},
	}
}

// FindClears looks at the candidates that every partition has passed. It waits
// for the end of a copy, and of damage to timelines, since until then the source has rows that the archive lacks.
func FindClears(ctx context.Context, store *archive.Archive, progress []archive.Progress) error {
	if slices.ContainsFunc(progress, func(p archive.Progress) bool { return p.CopyLeft > 0 }) {
		return nil
	}
	damage, err := disk.FindDamage(ctx, store)
	if err != nil || slices.ContainsFunc(damage, func(d disk.Damage) bool { return d.Table == "timelines" }) {
		return err
	}
	for {
		ids, candidates, err := readCandidates(ctx, store, archive.Slowest(progress).ReadThrough-burstPause.Milliseconds())
		if err == nil && len(ids) > 0 {
			err = decide(ctx, store, candidates)
		}
		if err == nil && len(ids) > 0 {
			err = store.Mutate(ctx, "clear_candidates", "DELETE WHERE id IN ?", ids)
		}
		if err != nil {
			return fmt.Errorf("look for cleared conversations: %w", err)
		}
		if len(ids) < candidatesPerPass {
			return nil
		}
	}
}

func readCandidates(ctx context.Context, store *archive.Archive, before int64) (ids []uint64, all archive.ClearCandidates, err error) {
	all = archive.ClearCandidates{}
	err = store.Each(ctx, func(row clickhouse.Rows) error {
		var id uint64
		var c archive.ClearCandidate
		if err := row.Scan(&id, &c.User, &c.SuperGroup, &c.FirstAt, &c.LastAt, &c.Versions.First, &c.Versions.Last, &c.FromMongo); err != nil {
			return err
		}
		ids = append(ids, id)
		all.Join(c)
		return nil
	}, `SELECT id, user_id, super_group, first_at, last_at, first_version, last_version, from_mongo
		FROM clear_candidates WHERE last_at < ? ORDER BY user_id LIMIT ?`, before, candidatesPerPass)
	return ids, all, err
}

func decide(ctx context.Context, store *archive.Archive, candidates archive.ClearCandidates) error {
	inForce, err := store.Rules(ctx)
	if err != nil {
		return err
	}
	departures, err := clickhouse.Collect(ctx, store, func(row clickhouse.Rows, d *departure) error {
		return row.Scan(&d.table, &d.emptied, &d.day, &d.version, &d.newestMid)
	}, "SELECT lower(table_name), emptied, day, version, newest_mid FROM departures FINAL")
	if err != nil {
		return err
	}
	var clears []rules.Clear
	for _, c := range candidates {
		// In MySQL, only a deliberate transaction of several messages can be one.
		if !c.FromMongo && inForce.TransactionIn(c.Versions) == nil {
			continue
		}
		t := newTimeline(c.Owner, inForce, departures)
		err := eachRow(ctx, store, c.Owner, t.addDelete, fmt.Sprintf("AND deleted_at BETWEEN %d AND %d ORDER BY version",
			max(c.FirstAt-burstReach.Milliseconds(), 1), c.LastAt))
		if err == nil && t.keepBursts(c.Versions) {
			err = eachRow(ctx, store, c.Owner, t.addRow, "SETTINGS final = 1")
		}
		if err != nil {
			return err
		}
		clears = append(clears, t.clears()...)
	}
	return store.AddClears(ctx, clears)
}

// eachRow reads an owner's timeline. clauses follow the condition that selects it.
func eachRow(ctx context.Context, store *archive.Archive, owner archive.Owner, visit func(row *schema.Delivery, home uint64), clauses string) error {
	return store.Each(ctx, func(result clickhouse.Rows) error {
		row, home, err := archive.ScanTimeline(result)
		if err == nil {
			visit(row, home)
		}
		return err
	}, "SELECT "+archive.TimelineFields+" FROM timelines PREWHERE user_id = $1 AND ($1 != '' OR conv_type = 1 AND conv_target = $2) "+clauses,
		owner.User, owner.SuperGroup)
}
