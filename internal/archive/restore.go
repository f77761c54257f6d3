package archive

import (
	"context"
	"fmt"
	"slices"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
)

const (
	// restoreMarker exists from before the first table until after the last row. No role starts beside it.
	restoreMarker = "unfinished_restore"
	stagingTable  = "restore_staging"
)

func (s server) restoring() bool { return slices.Contains(s.tables, restoreMarker) }

// Restore fills a new database from a backup, or starts an unfinished restore
// over. The migrations make the tables, so the shards, replicas and disks may
// differ from those of the archive that was copied. approve runs once the ledger
// and the audit log are back, before any message is. Its error ends the restore.
func (a *Archive) Restore(ctx context.Context, from Location, approve func(origin []byte) error, status func(format string, args ...any)) error {
	shards, servers, err := a.look(ctx)
	if err != nil {
		return err
	}
	if len(servers) < len(shards)*shards.Replicas() {
		return fault.Haltf("start them all", "some servers of cluster %s do not answer", a.Cluster)
	}
	if !servers[0].restoring() && slices.ContainsFunc(servers, func(s server) bool { return len(s.tables) > 0 }) {
		return fault.Haltf("name a new database in WFARCHIVE_CLICKHOUSE_URL, or a new WFARCHIVE_DATA_DIR",
			"%s has tables, and a restore writes over nothing", a)
	}
	var m manifest
	err = a.OnSystem(servers[0].addresses, func(conn *clickhouse.Client) error {
		if err := from.run(ctx, conn, "RESTORE TEMPORARY TABLE manifest FROM $at", "manifest"); err != nil {
			return err
		}
		return conn.QueryRow(ctx, "SELECT * FROM manifest").ScanStruct(&m)
	})
	if err != nil {
		return err
	}
	if err := a.beginRestore(ctx, shards, servers, m.Version); err != nil {
		return err
	}
	// Positions come last, as a second guard against a part passing for the whole.
	records := slices.IndexFunc(m.Tables, func(table string) bool { return captureOrder[table] > 0 })
	restore := func(first, end int) error {
		for i := end - 1; i >= first; i-- {
			status("restoring %s, table %d of %d", m.Tables[i], len(m.Tables)-i, len(m.Tables))
			for number := range int(m.Shards) {
				if err := a.restorePiece(ctx, from, m, shards, number, m.Tables[i]); err != nil {
					return fmt.Errorf("restore %s: %w", m.Tables[i], err)
				}
			}
		}
		return a.syncReplicas(ctx, shards, servers, m.Tables[first:end])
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
	// The first server's marker goes last, because it is what allows a new start.
	for _, s := range slices.Backward(servers) {
		if err := a.execOn(ctx, s, "DROP VIEW "+restoreMarker); err != nil {
			return err
		}
	}
	return a.Migrate(ctx)
}

// beginRestore leaves marked databases with empty tables of the backup's version.
func (a *Archive) beginRestore(ctx context.Context, shards clickhouse.Shards, servers []server, version int64) error {
	for i, s := range servers {
		if err := a.createDatabase(ctx, s); err != nil {
			return err
		}
		statements := []string{"CREATE VIEW IF NOT EXISTS " + restoreMarker + " AS SELECT 1"}
		for _, table := range s.tables {
			if table != restoreMarker {
				statements = append(statements, "DROP TABLE "+clickhouse.Name(table)+" SYNC SETTINGS max_table_size_to_drop = 0")
			}
		}
		if err := a.execOn(ctx, s, statements...); err != nil {
			return fmt.Errorf("prepare %s: %w", a, err)
		}
		servers[i] = server{addresses: s.addresses, shard: s.shard}
	}
	return a.migrate(ctx, shards, servers, version)
}

// restorePiece attaches the files of one shard's table where its rows belong.
// If they belong on several shards, the first server deals them out.
func (a *Archive) restorePiece(ctx context.Context, from Location, m manifest, shards clickhouse.Shards, number int, table string) error {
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

// syncReplicas waits until each replica has fetched what was restored on another.
func (a *Archive) syncReplicas(ctx context.Context, shards clickhouse.Shards, servers []server, tables []string) error {
	if len(servers) == len(shards) {
		return nil
	}
	for _, s := range servers {
		for _, table := range tables {
			if err := a.execOn(ctx, s, "SYSTEM SYNC REPLICA "+clickhouse.Name(a.Local(table))); err != nil {
				return fmt.Errorf("wait for the replica at %s: %w", s.addresses[0], err)
			}
		}
	}
	return nil
}

func (a *Archive) execOn(ctx context.Context, s server, statements ...string) error {
	return a.PatientlyOn(s.addresses, func(conn *clickhouse.Client) error { return conn.ExecAll(ctx, statements...) })
}
