package migrate

import (
	"context"
	"fmt"
	"slices"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
)

// restoreMarker exists from before a restore's first table until after its last row. No role starts beside it.
const restoreMarker = "unfinished_restore"

func (s server) restoring() bool { return s.has(restoreMarker) }

func (a *Servers) refuseHalfRestored() error {
	if slices.ContainsFunc(a.servers, server.restoring) {
		return fault.RestoreUnfinished.Haltf("wait for it, or run `wfarchive restore` again", "a restore into %s has not finished", a)
	}
	return nil
}

// CheckRestore halts unless every server answers, and holds nothing or an unfinished restore.
func (a *Servers) CheckRestore() error {
	if len(a.servers) < a.configured() {
		return fault.Haltf("start them all", "some servers of cluster %s do not answer", a.Cluster)
	}
	if !a.servers[0].restoring() && slices.ContainsFunc(a.servers, func(s server) bool { return len(s.tables) > 0 }) {
		return fault.Haltf("name a new database in WFARCHIVE_CLICKHOUSE_URL, or a new WFARCHIVE_DATA_DIR",
			"%s has tables, and a restore writes over nothing", a)
	}
	return nil
}

// BeginRestore leaves marked databases with empty tables of a backup's version.
func (a *Servers) BeginRestore(ctx context.Context, version int64) error {
	for i, s := range a.servers {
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
		a.servers[i] = server{addresses: s.addresses, shard: s.shard}
	}
	return a.migrate(ctx, version)
}

// EndRestore takes the marks off, and brings the tables up to date.
func (a *Servers) EndRestore(ctx context.Context) error {
	// The first server's marker goes last, because it is what allows a new start.
	for _, s := range slices.Backward(a.servers) {
		if err := a.execOn(ctx, s, "DROP VIEW "+restoreMarker); err != nil {
			return err
		}
	}
	return Run(ctx, a.Archive)
}

func (a *Servers) execOn(ctx context.Context, s server, statements ...string) error {
	return a.PatientlyOn(s.addresses, func(conn *clickhouse.Client) error { return conn.ExecAll(ctx, statements...) })
}
