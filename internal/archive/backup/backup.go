// Package backup has ClickHouse keep copies of the archive elsewhere: backups, and old bodies in cold storage.
package backup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/clickhouse"
)

// manifest is written last, so a backup that has one is whole.
type manifest struct {
	Version int64    `ch:"version"`
	Weights string   `ch:"weights"`
	Shards  uint32   `ch:"shards"`
	Tables  []string `ch:"tables"`
	// Origin is the caller's, and is empty in the first format.
	Origin string `ch:"origin"`
}

// Create copies the archive while it is in use. Each shard writes its own part. A restore gets origin back.
func Create(ctx context.Context, a *archive.Archive, to Location, origin []byte, status func(format string, args ...any)) error {
	shards, err := a.Shards(ctx)
	if err != nil {
		return err
	}
	m := manifest{Weights: shards.Weights(), Shards: uint32(len(shards))}
	// The server says which tables there are, since they may be an earlier release's.
	err = a.QueryRow(ctx, `SELECT assumeNotNull((SELECT max(version_id) FROM migrations)), groupArray(name) FROM system.tables
		WHERE database = currentDatabase() AND name NOT IN ? AND NOT endsWith(name, ?)
		AND (engine LIKE '%MergeTree' OR engine = 'Distributed')`,
		append(slices.Collect(maps.Keys(archive.NotStores)), archive.StagingTable), clickhouse.LocalSuffix).Scan(&m.Version, &m.Tables)
	if err != nil {
		return fmt.Errorf("list the tables of %s: %w", a, err)
	}
	slices.SortStableFunc(m.Tables, func(x, y string) int { return cmp.Compare(archive.KindOf(x), archive.KindOf(y)) })
	for i, table := range m.Tables {
		status("copying %s, table %d of %d", table, i+1, len(m.Tables))
		for number, s := range shards {
			err := a.PatientlyOn(s.Addresses(), func(conn *clickhouse.Client) error {
				return to.run(ctx, conn, "BACKUP TABLE "+clickhouse.Name(a.Local(table))+" AS wfarchive."+clickhouse.Name(table)+" TO $at", pieceName(number, table))
			})
			if err != nil {
				return fmt.Errorf("back up %s: %w", table, err)
			}
		}
	}
	return m.write(ctx, a, shards[0], to, string(origin))
}

func (m manifest) write(ctx context.Context, a *archive.Archive, by clickhouse.Shard, to Location, origin string) error {
	to.Base = ""
	return a.PatientlyOn(by.Addresses(), func(conn *clickhouse.Client) error {
		err := conn.Exec(ctx, `CREATE TEMPORARY TABLE manifest ENGINE = Memory AS
			SELECT toInt64(?) AS version, ? AS weights, toUInt32(?) AS shards, ? AS tables, ? AS origin`, m.Version, m.Weights, m.Shards, m.Tables, origin)
		if err != nil {
			return err
		}
		return to.run(ctx, conn, "BACKUP TEMPORARY TABLE manifest TO $at", "manifest")
	})
}

// Probe has each shard write a few bytes under a location, and returns the names of their folders there.
func Probe(ctx context.Context, a *archive.Archive, to Location) (folders []string, err error) {
	shards, err := a.Shards(ctx)
	for i := 0; i < len(shards) && err == nil; i++ {
		folders = append(folders, pieceName(i, "probe"))
		own := to
		own.Folder += "/" + folders[i]
		err = manifest{Tables: []string{""}}.write(ctx, a, shards[i], own, "")
	}
	return folders, err
}

// Steps are the caller's parts of a restore. An error in one leaves it unfinished.
type Steps struct {
	// Approve runs once the ledger and the audit log are back, before any message is.
	Approve func(origin []byte) error
	// Complete runs once all tables are back, still as the backup's release had them.
	Complete func() error
}

// Restore fills a new database from a backup, or starts an unfinished restore
// over. The migrations make the tables, so the shards, replicas and disks may
// differ from those of the archive that was copied.
func Restore(ctx context.Context, a *archive.Archive, from Location, steps Steps, status func(format string, args ...any)) error {
	servers, err := migrate.InspectServers(ctx, a)
	if err != nil {
		return err
	}
	if err := servers.CheckRestore(); err != nil {
		return err
	}
	var m manifest
	err = a.OnSystem(servers.Shards[0].Addresses(), func(conn *clickhouse.Client) error {
		alone := from
		alone.Base = ""
		if err := alone.run(ctx, conn, "RESTORE TEMPORARY TABLE manifest FROM $at", "manifest"); err != nil {
			return err
		}
		return conn.QueryRow(ctx, "SELECT * FROM manifest").ScanStruct(&m)
	})
	if err != nil {
		return err
	}
	if err := servers.BeginRestore(ctx, m.Version); err != nil {
		return err
	}
	// Positions come last, as a second guard against a part passing for the whole.
	records := slices.IndexFunc(m.Tables, func(table string) bool { return archive.KindOf(table) == archive.Records })
	restore := func(first, end int) error {
		for i := end - 1; i >= first; i-- {
			status("restoring %s, table %d of %d", m.Tables[i], len(m.Tables)-i, len(m.Tables))
			for number := range int(m.Shards) {
				if err := restorePiece(ctx, a, from, m, servers.Shards, number, m.Tables[i]); err != nil {
					return fmt.Errorf("restore %s: %w", m.Tables[i], err)
				}
			}
			if err := servers.OnEach("wait for the replica", func(conn *clickhouse.Client) error { return conn.SyncReplica(ctx, a.Local(m.Tables[i])) }); err != nil {
				return err
			}
		}
		return nil
	}
	if err := restore(records, len(m.Tables)); err != nil {
		return err
	}
	if err := steps.Approve([]byte(m.Origin)); err != nil {
		return err
	}
	if err := restore(0, records); err != nil {
		return err
	}
	if err := steps.Complete(); err != nil {
		return err
	}
	return servers.EndRestore(ctx)
}

// restorePiece attaches the files of one shard's table where its rows belong.
// If they belong on several shards, the first server deals them out.
func restorePiece(ctx context.Context, a *archive.Archive, from Location, m manifest, shards clickhouse.Shards, number int, table string) error {
	piece := Piece{From: from, Table: table, shard: number}
	if len(shards) == 1 || m.Weights == shards.Weights() {
		return a.PatientlyOn(shards[number%len(shards)].Addresses(), func(conn *clickhouse.Client) error { return piece.attach(ctx, conn, a.Local(table)) })
	}
	return a.PatientlyOn(shards[0].Addresses(), func(conn *clickhouse.Client) error {
		return piece.stage(ctx, conn, func(conn *clickhouse.Client) error {
			return conn.Exec(ctx, "INSERT INTO "+clickhouse.Name(table)+" SELECT * FROM "+archive.StagingTable)
		})
	})
}
