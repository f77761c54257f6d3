package migrate

import (
	"context"
	"regexp"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
)

// The first release's table of bodies has another key, so its rows are written anew:
//
//  1. A migration makes new_bodies.
//  2. bodies is renamed old_bodies. With no table of that name, no process of either
//     release can show a part of the archive, add to it, or erase what is being copied.
//  3. Each part of old_bodies is copied and then dropped, so little room is needed.
//  4. new_bodies is renamed bodies.
//
// The tables that exist say which step is next, so any process can go on after a kill.
// old_bodies stays, empty. Its name makes step 2 fail for a slow role that tries it
// again, and it catches an insert of the old release that outlasts step 3.
const (
	newBodiesVersion = 5
	newBodies        = "new_bodies"
	oldBodies        = "old_bodies"
)

var moveRule = regexp.MustCompile(` TTL (.*) SETTINGS `)

func (s server) has(table string) bool { return slices.Contains(s.tables, table) }

func (s server) upgrading() bool { return s.has(newBodies) }

func (a *Servers) needsUpgrade(s server) bool {
	return s.upgrading() || !s.has(a.Local(oldBodies)) || s.oldBodies > 0
}

// upgrade is the work on one server.
type upgrade struct {
	// archive keeps the position, and local is the one server.
	archive *archive.Archive
	local   *clickhouse.Client
	// The names of the tables that hold rows there.
	bodies, old, next string
}

// eachUpgrade takes a step on one server after the other.
func (a *Servers) eachUpgrade(ctx context.Context, step func(*upgrade, context.Context) error) error {
	return a.OnEach("upgrade the messages", func(conn *clickhouse.Client) error {
		return step(&upgrade{archive: a.Archive, local: conn, bodies: a.Local("bodies"), old: a.Local(oldBodies), next: a.Local(newBodies)}, ctx)
	})
}

// checkUpgrade comes before any change, so that the old release still runs after a refusal.
func (a *Servers) checkUpgrade(ctx context.Context) error {
	inUse := *a
	inUse.servers = slices.DeleteFunc(slices.Clone(a.servers), func(s server) bool { return !s.has(a.Local("bodies")) || s.has(a.Local(oldBodies)) })
	if len(inUse.servers) == 0 {
		return nil
	}
	if len(a.servers) < a.configured() {
		return fault.ClickHouseSetup.Haltf("start them all", "some servers of cluster %s do not answer, and its tables need an upgrade", a.Cluster)
	}
	return inUse.eachUpgrade(ctx, (*upgrade).check)
}

func (u *upgrade) check(ctx context.Context) error {
	// A rename needs it.
	if err := u.local.RequireGrants(ctx, "DROP TABLE ON "+clickhouse.Name(u.local.Database())+".*", "a grant that the upgrade needs"); err != nil {
		return err
	}
	rows, err := u.rowCounts(ctx)
	if err != nil || rows[u.bodies] == 0 {
		return err
	}
	parts, err := u.parts(ctx, u.bodies)
	if err != nil {
		return err
	}
	var largest uint64
	for _, part := range parts {
		largest = max(largest, part.LocalBytes)
	}
	return u.requireRoom(ctx, largest)
}

// upgradeBodies takes each step on every server before the next, since replicas share their parts.
func (a *Servers) upgradeBodies(ctx context.Context) error {
	for _, step := range []func(*upgrade, context.Context) error{(*upgrade).setAside, (*upgrade).copyParts, (*upgrade).finish} {
		if err := a.eachUpgrade(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

// rowCounts has an entry for each table.
func (u *upgrade) rowCounts(ctx context.Context) (map[string]uint64, error) {
	return clickhouse.One[map[string]uint64](ctx, u.local, `SELECT mapFromArrays(groupArray(name), groupArray(ifNull(total_rows, 0)))
		FROM system.tables WHERE database = currentDatabase() AND engine != 'Distributed'`)
}

func (u *upgrade) setAside(ctx context.Context) error {
	rows, err := u.rowCounts(ctx)
	if err != nil {
		return err
	}
	if _, done := rows[u.old]; done {
		return nil
	}
	if err := u.adoptStorage(ctx); err != nil {
		return err
	}
	rename := "RENAME TABLE " + u.bodies + " TO " + u.old
	if rows[u.bodies] == 0 {
		// In a new archive, a slower role's first migration would take the free name.
		rename += ", " + u.next + " TO " + u.bodies
	}
	return u.local.Exec(ctx, rename)
}

// adoptStorage keeps cold bodies from filling the local disk.
func (u *upgrade) adoptStorage(ctx context.Context) error {
	var policy, definition string
	err := u.local.QueryRow(ctx, "SELECT storage_policy, engine_full FROM system.tables WHERE database = currentDatabase() AND name = ?", u.bodies).
		Scan(&policy, &definition)
	if err != nil || policy == "default" {
		return err
	}
	if err := SetStoragePolicy(ctx, u.local, u.next, policy); err != nil {
		return err
	}
	if rule := moveRule.FindStringSubmatch(definition); rule != nil {
		return u.local.Exec(ctx, "ALTER TABLE "+u.next+" MODIFY TTL "+rule[1]+" SETTINGS materialize_ttl_after_modify = 0, alter_sync = 0")
	}
	return nil
}

// destination is bodies once the new table has that name.
func (u *upgrade) destination(ctx context.Context) (string, error) {
	rows, err := u.rowCounts(ctx)
	if _, renamed := rows[u.bodies]; renamed {
		return u.bodies, err
	}
	return u.next, err
}

func (u *upgrade) finish(ctx context.Context) error {
	into, err := u.destination(ctx)
	if err != nil {
		return err
	}
	var statements []string
	if into == u.next {
		if err := u.local.SyncReplica(ctx, u.next); err != nil {
			return err
		}
		statements = append(statements, "RENAME TABLE "+u.next+" TO "+u.bodies)
	}
	// A slower role may have run the migration again.
	statements = append(statements, "DROP TABLE IF EXISTS IF EMPTY "+u.next+" SYNC")
	if cluster := u.archive.Cluster; cluster != "" {
		statements = append(statements, "CREATE OR REPLACE TABLE "+distributed("bodies", cluster, "intHash64(mid)"), "DROP TABLE IF EXISTS "+newBodies)
	}
	return u.local.ExecAll(ctx, statements...)
}

// SetStoragePolicy gives a table of bodies a policy that has a cold volume.
func SetStoragePolicy(ctx context.Context, conn *clickhouse.Client, table, policy string) error {
	// A new age must cost no rewrite of the files. Parts that S3 refuses, as with
	// a wrong key, must stop the table from loading rather than be set aside.
	return conn.Exec(ctx, "ALTER TABLE "+table+` MODIFY SETTING storage_policy = ?,
		materialize_ttl_recalculate_only = 1, max_suspicious_broken_parts = 0`, policy)
}
