package disk

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
)

const (
	noSuchPart = 232
	// smallPart costs next to nothing to read, and all work stops if it is one of the ledger.
	smallPart = 16 << 20
)

// SetAsideBroken reads the local parts that are small or were written since a time, and detaches those whose files
// no longer match their checksums. ClickHouse would go on using them, and a backup would copy them. They then count as damage.
// Replicas look after their own.
func SetAsideBroken(ctx context.Context, a *archive.Archive, since time.Time, status func(format string, args ...any)) error {
	ctx, cancel := clickhouse.Patiently(ctx)
	defer cancel()
	return a.EachServer(ctx, func(server string, conn *clickhouse.Client) error {
		var all []Part
		err := conn.Select(ctx, &all, `SELECT ? AS Server, table AS Table, name AS Folder, path AS Path, toInt64(modification_time) AS Written
			FROM system.parts WHERE database = currentDatabase() AND active AND rows > 0 AND (toInt64(modification_time) >= ? OR bytes_on_disk < ?)
			AND NOT startsWith(engine, 'Replicated') AND disk_name IN (SELECT name FROM system.disks WHERE NOT is_remote)`, server, since.Unix(), smallPart)
		for i := 0; i < len(all) && err == nil; i++ {
			status("checking part %d of %d", i+1, len(all))
			err = setAsideIfBroken(ctx, a, conn, all[i])
		}
		return err
	})
}

func setAsideIfBroken(ctx context.Context, a *archive.Archive, conn *clickhouse.Client, p Part) error {
	table := clickhouse.Name(p.Table)
	sound, err := clickhouse.One[uint8](ctx, conn, "CHECK TABLE "+table+" PART ? SETTINGS check_query_single_value_result = 1", p.Folder)
	if err == nil && sound == 1 {
		return nil
	}
	if err == nil {
		err = conn.Exec(ctx, "ALTER TABLE "+table+" DETACH PART ?", p.Folder)
	}
	if refusal, ok := errors.AsType[*clickhouse.Exception](err); ok && refusal.Code == noSuchPart {
		// It was merged meanwhile, which read it.
		return nil
	}
	if err != nil {
		return fmt.Errorf("check part %s of %s: %w", p.Folder, p.Table, err)
	}
	if p.Table = strings.TrimSuffix(p.Table, a.Local("")); slices.Contains(expendable, p.Table) {
		return a.AnnounceAll(ctx)
	}
	// Detaching makes a new folder, which no longer tells when the rows were stored.
	p.Path = path.Join(path.Dir(path.Clean(p.Path)), "detached", p.Folder)
	recorded, err := Recorded(ctx, a)
	if err != nil {
		return err
	}
	recorded = slices.DeleteFunc(recorded, func(d Damage) bool { return d.is(p) })
	return errors.Join(a.SaveState(ctx, damageKey, append(recorded, Damage{Part: p, Noticed: time.Now()})), a.AnnounceAll(ctx))
}
