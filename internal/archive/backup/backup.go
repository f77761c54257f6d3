// Package backup has ClickHouse keep copies of the archive elsewhere: backups, and old bodies in cold storage.
package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
)

// ClickHouse's error codes.
const (
	badArguments   = 36
	backupExists   = 598
	backupNotFound = 599
)

// Location is where ClickHouse, not this process, keeps a backup.
type Location struct {
	// Disk is one from the server's configuration. With none, Folder is in the server's file system.
	Disk, Folder string
}

func (l Location) String() string {
	if l.Disk != "" {
		return "disk://" + l.Disk + "/" + l.Folder
	}
	return l.Folder
}

// run completes a BACKUP or RESTORE, where $at stands for a name inside the location.
func (l Location) run(ctx context.Context, conn *clickhouse.Client, statement, name string) error {
	at, args := "File(?)", []any{l.Folder + "/" + name}
	if l.Disk != "" {
		at, args = "Disk(?, ?)", []any{l.Disk, args[0]}
	}
	err := conn.Exec(ctx, strings.Replace(statement, "$at", at, 1), args...)
	switch exception, _ := errors.AsType[*clickhouse.Exception](err); {
	case exception == nil:
		return err
	case exception.Code == backupExists:
		return fault.Haltf("name a new place", "%s holds a backup already, or part of one", l)
	case exception.Code == backupNotFound:
		return fault.Haltf("check that the backup ended well, and that ClickHouse can read all of it there", "%s is no whole backup, since it lacks %s", l, name)
	case exception.Code == badArguments:
		return fault.Haltf("name a place that backups.allowed_path or backups.allowed_disk allows in the server's configuration", "%s", exception.Message)
	}
	return err
}

// manifest is written last, so a backup that has one is whole.
type manifest struct {
	Version int64    `ch:"version"`
	Weights string   `ch:"weights"`
	Shards  uint32   `ch:"shards"`
	Tables  []string `ch:"tables"`
	// Origin is the caller's, and is empty in the first format.
	Origin string `ch:"origin"`
}

func pieceName(shard int, table string) string { return fmt.Sprintf("shard-%d/%s", shard+1, table) }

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
		AND (engine LIKE '%MergeTree' OR engine = 'Distributed')`, slices.Collect(maps.Keys(archive.NotStores)), clickhouse.LocalSuffix).Scan(&m.Version, &m.Tables)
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
	return a.PatientlyOn(shards[0].Addresses(), func(conn *clickhouse.Client) error {
		err := conn.Exec(ctx, `CREATE TEMPORARY TABLE manifest ENGINE = Memory AS
			SELECT toInt64(?) AS version, ? AS weights, toUInt32(?) AS shards, ? AS tables, ? AS origin`, m.Version, m.Weights, m.Shards, m.Tables, string(origin))
		if err != nil {
			return err
		}
		return to.run(ctx, conn, "BACKUP TEMPORARY TABLE manifest TO $at", "manifest")
	})
}

const stagingTable = "restore_staging"

// Restore fills a new database from a backup, or starts an unfinished restore
// over. The migrations make the tables, so the shards, replicas and disks may
// differ from those of the archive that was copied. approve runs once the ledger
// and the audit log are back, before any message is. Its error ends the restore.
func Restore(ctx context.Context, a *archive.Archive, from Location, approve func(origin []byte) error, status func(format string, args ...any)) error {
	servers, err := migrate.InspectServers(ctx, a)
	if err != nil {
		return err
	}
	if err := servers.CheckRestore(); err != nil {
		return err
	}
	var m manifest
	err = a.OnSystem(servers.Shards[0].Addresses(), func(conn *clickhouse.Client) error {
		if err := from.run(ctx, conn, "RESTORE TEMPORARY TABLE manifest FROM $at", "manifest"); err != nil {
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
	if err := approve([]byte(m.Origin)); err != nil {
		return err
	}
	if err := restore(0, records); err != nil {
		return err
	}
	return servers.EndRestore(ctx)
}

// restorePiece attaches the files of one shard's table where its rows belong.
// If they belong on several shards, the first server deals them out.
func restorePiece(ctx context.Context, a *archive.Archive, from Location, m manifest, shards clickhouse.Shards, number int, table string) error {
	local := clickhouse.Name(a.Local(table))
	attach := func(conn *clickhouse.Client, into string) error {
		return from.run(ctx, conn, "RESTORE TABLE wfarchive."+clickhouse.Name(table)+" AS "+into+` FROM $at SETTINGS
			create_table = 'must-exist', create_database = 'must-exist', allow_different_table_def = 1, allow_non_empty_tables = 1`, pieceName(number, table))
	}
	if len(shards) == 1 || m.Weights == shards.Weights() {
		return a.PatientlyOn(shards[number%len(shards)].Addresses(), func(conn *clickhouse.Client) error { return attach(conn, local) })
	}
	return a.PatientlyOn(shards[0].Addresses(), func(conn *clickhouse.Client) error {
		if err := conn.Exec(ctx, "CREATE TABLE "+stagingTable+" AS "+local+" ENGINE = MergeTree"); err != nil {
			return err
		}
		if err := attach(conn, stagingTable); err != nil {
			return err
		}
		return conn.ExecAll(ctx, "INSERT INTO "+clickhouse.Name(table)+" SELECT * FROM "+stagingTable,
			"DROP TABLE "+stagingTable+" SYNC SETTINGS max_table_size_to_drop = 0")
	})
}
