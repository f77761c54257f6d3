package recovery

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/backup"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/disk"
	"wfarchive/internal/engine"
	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
	"wfarchive/sink"
)

// measure is the size of the tables, and what tells one state of them from another.
type measure struct {
	sizes map[string]map[string]int64
	// recent is the bytes of the parts that were written since some time.
	total, recent int64
	contents      uint64
}

func (k *Keeper) measure(ctx context.Context, since time.Time) (m measure, err error) {
	m.sizes = map[string]map[string]int64{}
	err = k.Archive.EachShard(ctx, func(conn *clickhouse.Client) error {
		return conn.Each(ctx, func(row clickhouse.Rows) error {
			var table, partition string
			var total, recent int64
			var hash uint64
			if err := row.Scan(&table, &partition, &total, &recent, &hash); err != nil {
				return err
			}
			table = strings.TrimSuffix(table, conn.Local(""))
			if _, unneeded := archive.NotStores[table]; unneeded {
				return nil
			}
			if m.sizes[table] == nil {
				m.sizes[table] = map[string]int64{}
			}
			m.sizes[table][partition] += total
			m.total, m.recent = m.total+total, m.recent+recent
			// These change with no message, and the audit log has a copy of its own.
			if archive.KindOf(table) != archive.Positions && table != auditTable {
				m.contents += hash
			}
			return nil
		}, `SELECT table, partition_id, toInt64(sum(bytes_on_disk)), toInt64(sumIf(bytes_on_disk, toInt64(modification_time) >= ?)),
			sum(cityHash64(table, name, hash_of_all_files)) FROM system.parts
			WHERE database = currentDatabase() AND active AND rows > 0 GROUP BY table, partition_id`, since.Unix())
	})
	if err != nil {
		return m, fmt.Errorf("measure the tables: %w", err)
	}
	return m, nil
}

// take writes a backup under a new name, so that no failure touches an earlier one.
func (t *turn) take(ctx context.Context) error {
	if err := t.awaitRewrites(ctx); err != nil {
		return err
	}
	e, err := t.plan(ctx)
	if err != nil {
		return err
	}
	to, err := t.destination(ctx, e.Backup)
	if err != nil {
		return err
	}
	if err := t.probe(ctx, e.Name, to); err != nil {
		return err
	}
	err = copyTables(ctx, t.Archive, t.Folder, to, t.report)
	if err == nil {
		err = t.finish(ctx, &e)
	}
	if err != nil {
		return err
	}
	t.entries = slices.Insert(t.entries, 0, e)
	return nil
}

// awaitRewrites keeps a backup from copying what a removal is taking out. One that fails is not waited for.
func (t *turn) awaitRewrites(ctx context.Context) error {
	return t.Archive.EachShard(ctx, func(conn *clickhouse.Client) error {
		for {
			busy, err := clickhouse.One[bool](ctx, conn, `SELECT toBool(count() > 0 AND max(latest_fail_reason) = '')
				FROM system.mutations WHERE database = currentDatabase() AND NOT is_done`)
			if err != nil || !busy {
				return err
			}
			t.report.Step("backup_wait", "waiting for a removal to end")
			if !stage.Sleep(ctx, time.Second) {
				return ctx.Err()
			}
		}
	})
}

// plan decides between a full backup and one that adds to the last full one, and notes where the archive stands.
func (t *turn) plan(ctx context.Context) (e entry, err error) {
	a := t.Archive
	e.Archive = t.id
	shards, err := a.Shards(ctx)
	if err != nil {
		return e, err
	}
	e.Shards = len(shards)
	if err := a.QueryRow(ctx, "SELECT max(version_id), now64(3) FROM migrations").Scan(&e.Version, &e.Began); err != nil {
		return e, err
	}
	e.Began = e.Began.UTC()
	e.Name = e.Began.Format(nameLayout) + "-" + strings.ToLower(rand.Text()[:6])

	var since time.Time
	if base := t.base(e.Began); base != nil && base.Version == e.Version {
		e.Base, since = base.Name, base.Began
	}
	now, err := t.measure(ctx, since)
	if err != nil {
		return e, err
	}
	// Once merges have rewritten most of the base, adding to it day after day costs more than a new one.
	if now.recent > max(now.total/2, smallBackup) {
		e.Base, since, now.recent = "", time.Time{}, now.total
	}
	e.Sizes, e.Contents = now.sizes, now.contents
	// The embedded engine does not outlive a failed write.
	if err := t.requireRoom(ctx, now.recent+now.recent/10); err != nil {
		return e, err
	}
	if err := disk.SetAsideBroken(ctx, a, since, t.report.Lines("backup_check")); err != nil {
		return e, err
	}
	if e.OfDamage, err = t.damaged(ctx); err != nil {
		return e, err
	}
	if e.OfDamage {
		// An archive that is restored from this backup then knows of it too.
		if err := disk.Review(ctx, a); err != nil {
			return e, err
		}
	}
	if e.Progress, err = a.Progress(ctx); err != nil {
		return e, err
	}
	checkpoint, err := sink.DirectCheckpoint(ctx, a)
	if err != nil || checkpoint == nil {
		return e, err
	}
	e.Checkpoint, err = checkpoint.MarshalVT()
	return e, err
}

// smallBackup is a size that is not worth saving.
const smallBackup = 16 << 20

// base returns the full backup that one at some time adds to, if there is any.
func (t *turn) base(now time.Time) *entry {
	base := t.newest(func(e entry) bool { return t.usable(e) && e.Base == "" })
	if base == nil || now.Sub(base.Began).Abs() >= fullInterval {
		return nil
	}
	return base
}

func (k *Keeper) damaged(ctx context.Context) (bool, error) {
	damage, err := disk.FindDamage(ctx, k.Archive)
	return len(damage) > 0, err
}

// destination has ClickHouse reach a bucket through a disk of its own, if it has one for that.
func (t *turn) destination(ctx context.Context, b Backup) (backup.Location, error) {
	to := t.Place.locate(b)
	if to.Bucket == nil {
		return to, nil
	}
	hasDisk, err := clickhouse.Any(ctx, t.Archive, "system.disks WHERE name = ?", engine.BackupDisk)
	if hasDisk {
		to.Disk, to.Bucket = engine.BackupDisk, nil
	} else if err == nil && t.Folder != "" {
		err = fault.BackupPlace.Haltf("restart `wfarchive run` with this backup_url", "the embedded engine was started without the bucket %s", t.Place)
	}
	return to, err
}

// probe makes sure that this process sees, and can delete, what ClickHouse writes. Nothing else would rotate it.
func (t *turn) probe(ctx context.Context, name string, to backup.Location) error {
	folders, err := backup.Probe(ctx, t.Archive, to)
	if err != nil {
		return fmt.Errorf("have ClickHouse write to %s: %w", t.Place, err)
	}
	const remedy = "give every process the same backup_url; a folder must be at the same path, and under the same user, for ClickHouse too"
	for _, folder := range folders {
		written := t.Place.tablesOf(name + "/" + folder)
		size, err := written.size(ctx)
		if err == nil {
			err = written.DeleteAll(ctx)
		}
		if err != nil {
			return fault.BackupPlace.Haltf(remedy, "wfarchive cannot read and delete what ClickHouse writes to %s (%v)", t.Place, err)
		} else if size == 0 {
			return fault.BackupPlace.Haltf(remedy, "wfarchive does not see what ClickHouse writes to %s", t.Place)
		}
	}
	return nil
}

func (t *turn) finish(ctx context.Context, e *entry) (err error) {
	if err := t.copyFiles(ctx, &e.Backup); err != nil {
		return fmt.Errorf("back up the files: %w", err)
	}
	tables := t.Place.tablesOf(e.Name)
	if err := tables.Flush(); err != nil {
		return err
	}
	if e.Bytes, err = tables.size(ctx); err != nil {
		return err
	}
	damaged, err := t.damaged(ctx)
	if err != nil {
		return err
	}
	e.OfDamage = e.OfDamage || damaged
	if e.Finished, err = t.Archive.Now(ctx); err != nil {
		return err
	}
	e.Finished = e.Finished.UTC()
	return t.Place.writeJSON(ctx, indexFolder+e.Name+".json", e)
}

// room returns the bytes that may yet be written to the place.
func (k *Keeper) room(ctx context.Context) (int64, error) {
	if _, bucket := k.Place.Address(); bucket != nil {
		return math.MaxInt64, nil
	}
	free, total, err := k.Place.SpoolDisk()
	floor := int64(minFree)
	// Health reports a disk of ClickHouse's that cannot be measured.
	disks, _ := k.Archive.Space(ctx)
	for _, d := range disks {
		// One of the same size is taken for the same disk, where backups must stop before archiving does.
		if d.Total == total {
			floor = max(floor, d.Reserve+minFree)
		}
	}
	return free - floor, err
}

func (k *Keeper) requireRoom(ctx context.Context, bytes int64) error {
	room, err := k.room(ctx)
	if err != nil || bytes <= room {
		return err
	}
	return k.noRoom(bytes - room)
}

func (k *Keeper) noRoom(lacking int64) error {
	return fault.BackupPlace.Haltf("free some space there, lower backup_days, or name a larger place", "the disk of %s lacks %s for the next backup",
		k.Place, archive.Gigabytes(max(lacking, 1e7)))
}
