package migrate

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
	"wfarchive/schema"
)

const (
	upgradeKey = "upgrade_position"
	// copyBytes bounds the bodies in memory.
	copyBytes        = 16 << 20
	progressInterval = 10 * time.Second
	waitPoll         = 250 * time.Millisecond
)

// Tests change these.
var (
	// copyRows is the most work that a kill can waste.
	copyRows uint64 = 100_000
	// spareBytes is the room for an insert and the merges that follow it.
	spareBytes uint64 = 256 << 20
	// A process that has saved no position for takeoverAfter counts as dead.
	takeoverAfter = 15 * time.Second
)

type oldPart struct {
	Name string `ch:"name"`
	// ID is unique among tables and servers. A part's rows never change under one name.
	ID   string `ch:"id"`
	Rows uint64 `ch:"rows"`
	// LocalBytes is 0 in cold storage, to which the copies move too.
	LocalBytes uint64 `ch:"local_bytes"`
}

// copyPosition says that a part's first rows are copied. Losing it only repeats work.
type copyPosition struct {
	Part string `json:"part"`
	Rows uint64 `json:"rows"`
}

func (u *upgrade) parts(ctx context.Context, table string) (parts []oldPart, err error) {
	err = u.local.Select(ctx, &parts, `SELECT name, rows, if(disk_name = 'default', bytes_on_disk, 0) AS local_bytes,
			concat((SELECT toString(uuid) FROM system.tables WHERE database = currentDatabase() AND name = $1), '/', name) AS id
		FROM system.parts WHERE database = currentDatabase() AND table = $1 AND active AND rows > 0 ORDER BY name`, table)
	if err != nil {
		return nil, fmt.Errorf("list the parts of %s: %w", table, err)
	}
	return parts, nil
}

func (u *upgrade) requireRoom(ctx context.Context, toCopy uint64) error {
	var free uint64
	if err := u.local.QueryRow(ctx, "SELECT filesystemAvailable('default')").Scan(&free); err != nil {
		return fmt.Errorf("look at the free disk space: %w", err)
	}
	if needed := toCopy + spareBytes; free < needed {
		return fault.ClickHouseSetup.Haltf("free that much and start wfarchive again; nothing is lost",
			"the upgrade needs %d MiB free on ClickHouse's disk, which has %d MiB", needed>>20, free>>20)
	}
	return nil
}

// copyParts empties the old table. Several processes may do so at once, since
// copying twice is harmless; all but one soon notice, and wait.
func (u *upgrade) copyParts(ctx context.Context) error {
	if err := u.local.SyncReplica(ctx, u.old); err != nil {
		return err
	}
	rows, err := u.rowCounts(ctx)
	if err != nil || rows[u.old] == 0 {
		return err
	}
	// A merge would rename the part that is being copied, and its copy would start over.
	if err := u.local.Exec(ctx, "ALTER TABLE "+u.old+" MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 0"); err != nil {
		return err
	}
	run := &copyRun{upgrade: u}
	for {
		if done, err := run.step(ctx); err != nil || done {
			return err
		}
	}
}

// copyRun is one process's share of copyParts.
type copyRun struct {
	*upgrade
	logged time.Time
	// saved is the position as last read or written here.
	saved []byte
	// takeover is when another process's last sign of life runs out.
	takeover time.Time
}

// step copies a range of rows, drops a part that is copied, or waits a moment.
func (r *copyRun) step(ctx context.Context) (done bool, err error) {
	if _, err := r.othersMoved(ctx); err != nil {
		return false, err
	}
	parts, err := r.parts(ctx, r.old)
	if err != nil {
		return false, err
	}
	if len(parts) == 0 {
		zerolog.Ctx(ctx).Info().Msg("upgraded the stored messages")
		return true, nil
	}
	part, from, left := r.resume(parts)
	waiting := time.Now().Before(r.takeover)
	if time.Since(r.logged) >= progressInterval {
		r.logged = time.Now()
		zerolog.Ctx(ctx).Info().Uint64("rows_left", left).Bool("by_another_process", waiting).
			Msg("upgrading the stored messages; it is safe to stop, and the next start goes on")
	}
	switch {
	case waiting:
		stage.Sleep(ctx, waitPoll)
		return false, ctx.Err()
	case from >= part.Rows:
		return false, r.dropPart(ctx, part)
	default:
		return false, r.advance(ctx, part, from)
	}
}

// othersMoved reads the position. The first one read may be a dead process's, and is not waited for.
func (r *copyRun) othersMoved(ctx context.Context) (bool, error) {
	saved, err := r.archive.State(ctx, upgradeKey)
	if err != nil {
		return false, err
	}
	moved := !r.logged.IsZero() && !bytes.Equal(saved, r.saved)
	if moved {
		r.takeover = time.Now().Add(takeoverAfter)
	}
	r.saved = saved
	return moved, nil
}

// resume returns where to go on, and how many rows of all parts are left.
func (r *copyRun) resume(parts []oldPart) (part oldPart, from, left uint64) {
	var position copyPosition
	_ = json.Unmarshal(r.saved, &position) // with none, a part is copied from its start
	part = parts[0]
	for _, each := range parts {
		left += each.Rows
		if each.ID == position.Part {
			part, from = each, position.Rows
		}
	}
	return part, from, left - from
}

func (r *copyRun) advance(ctx context.Context, part oldPart, from uint64) error {
	if err := r.requireRoom(ctx, part.LocalBytes/part.Rows*(part.Rows-from)); err != nil {
		return err
	}
	to := min(from+copyRows, part.Rows)
	read, err := r.copyRange(ctx, part, from, to)
	if err != nil {
		return r.unlessGone(ctx, part, err)
	}
	if read != to-from {
		return r.unlessGone(ctx, part, fmt.Errorf("part %s gave %d rows where it has %d", part.Name, read, to-from))
	}
	if moved, err := r.othersMoved(ctx); err != nil || moved {
		return err
	}
	r.saved, _ = json.Marshal(copyPosition{Part: part.ID, Rows: to}) // a string and a number cannot fail
	return r.archive.SetState(ctx, upgradeKey, r.saved)
}

// unlessGone forgives an error about a part that another process has finished, or a merge replaced.
func (u *upgrade) unlessGone(ctx context.Context, part oldPart, failure error) error {
	if parts, err := u.parts(ctx, u.old); err == nil && !slices.Contains(parts, part) {
		return nil
	}
	return failure
}

// copyRange derives each row's columns as a live write does. Only the time of
// arrival is carried over, so that the watcher does not read everything again.
func (u *upgrade) copyRange(ctx context.Context, part oldPart, from, to uint64) (read uint64, err error) {
	into, err := u.destination(ctx)
	if err != nil {
		return 0, err
	}
	var bodies []*schema.Body
	var size int
	arrivals := map[*schema.Body]time.Time{}
	columns := append(slices.Clone(archive.BodyColumns), clickhouse.Col("stored_at", func(body *schema.Body) time.Time { return arrivals[body] }))
	flush := func() error {
		err := clickhouse.Insert(ctx, u.local, into, bodies, columns...)
		bodies, size = nil, 0
		clear(arrivals)
		return err
	}
	err = u.local.Each(ctx, func(row clickhouse.Rows) error {
		var arrived time.Time
		// An operator's DELETE FROM leaves its rows in the part.
		var exists uint8
		read++
		body, err := archive.ScanBody(row, &arrived, &exists)
		if err != nil || exists == 0 {
			return err
		}
		bodies = append(bodies, body)
		arrivals[body] = arrived
		size += body.Footprint()
		if size < copyBytes {
			return nil
		}
		return flush()
	}, "WITH toInt64(0) AS edited_at SELECT "+archive.BodyFields+", stored_at, _row_exists FROM "+u.old+` WHERE _part = ? AND _part_offset >= ? AND _part_offset < ?
		SETTINGS max_threads = 1, apply_deleted_mask = 0`, part.Name, from, to)
	if err == nil {
		err = flush()
	}
	return read, err
}

func (u *upgrade) dropPart(ctx context.Context, part oldPart) error {
	into, err := u.destination(ctx)
	if err != nil {
		return err
	}
	if into == u.bodies {
		// The archive was in use while these rows were out of its sight.
		if err := u.archive.WantRemoval(ctx); err != nil {
			return err
		}
		if err := u.archive.AnnounceAll(ctx); err != nil {
			return err
		}
	}
	err = u.local.Exec(ctx, "ALTER TABLE "+u.old+" DROP PART ? SETTINGS max_partition_size_to_drop = 0", part.Name)
	if err != nil {
		return u.unlessGone(ctx, part, err)
	}
	return nil
}
