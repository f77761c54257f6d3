package backup

import (
	"context"
	"fmt"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/clickhouse"
)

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
