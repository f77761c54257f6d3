package migrate

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
)

// layout is what a cluster's tables were made for. Every server keeps it in the view cluster_layout.
type layout struct{ ID, Cluster, Weights string }

// server is what one server holds.
type server struct {
	addresses []string
	shard     int
	tables    []string
	rows      uint64
	// oldBodies counts the rows that an upgrade has yet to move.
	oldBodies uint64
	layout    layout
}

// Servers is an archive with what each of its servers that answered holds.
type Servers struct {
	*archive.Archive
	Shards  clickhouse.Shards
	servers []server
}

// InspectServers changes nothing. One replica of each shard must answer; the
// tables of the others are made when a write misses them.
func InspectServers(ctx context.Context, a *archive.Archive) (*Servers, error) {
	shards, err := a.Shards(ctx)
	if err != nil {
		return nil, err
	}
	all := &Servers{Archive: a, Shards: shards}
	for number, shard := range shards {
		answered := false
		for _, addresses := range shard.Replicas {
			found := server{addresses: addresses, shard: number + 1}
			err = a.OnSystem(addresses, func(conn *clickhouse.Client) error { return all.lookAt(ctx, conn, &found) })
			if fault.IsHalt(err) {
				return nil, err
			} else if err == nil {
				all.servers = append(all.servers, found)
				answered = true
			}
		}
		if !answered && a.Cluster == "" {
			return nil, fmt.Errorf("cannot open ClickHouse at %s: %w", a, err)
		} else if !answered {
			return nil, fmt.Errorf("cannot open shard %d of ClickHouse cluster %s: %w", number+1, a.Cluster, err)
		}
	}
	return all, nil
}

func (a *Servers) configured() int { return len(a.Shards) * a.Shards.Replicas() }

// OnEach does work, which may take long, on one server after the other. doing names it in an error.
func (a *Servers) OnEach(doing string, work func(*clickhouse.Client) error) error {
	for _, s := range a.servers {
		if err := a.PatientlyOn(s.addresses, work); err != nil {
			return fmt.Errorf("%s at %s/%s: %w", doing, s.addresses[0], a.Database(), err)
		}
	}
	return nil
}

func (a *Servers) lookAt(ctx context.Context, conn *clickhouse.Client, found *server) error {
	database := a.Database()
	var original uint64
	var madeAs int64
	err := conn.QueryRow(ctx, `SELECT groupArray(name), sumIf(ifNull(total_rows, 0), endsWith(name, ?)), sumIf(ifNull(total_rows, 0), name = ?), countIf(
			name IN ('message_archive', 'group_message_archive') AND engine != 'View'
			OR name = 'archive_progress' AND position(create_table_query, 'next_offset') = 0)
		FROM system.tables WHERE database = ?`, clickhouse.LocalSuffix, a.Local(oldBodies), database).Scan(&found.tables, &found.rows, &found.oldBodies, &original)
	if err == nil && slices.Contains(found.tables, "cluster_layout") {
		err = conn.QueryRow(ctx, "SELECT id, cluster, weights, shard FROM "+clickhouse.Name(database)+".cluster_layout").
			Scan(&found.layout.ID, &found.layout.Cluster, &found.layout.Weights, &madeAs)
	}
	switch {
	case err != nil:
		return err
	case original > 0:
		// Its tables share names with ours, and may hold the only copy of purged messages.
		return fault.ClickHouseSetup.Haltf("name a new database in WFARCHIVE_CLICKHOUSE_URL",
			"ClickHouse database %s holds the tables of Wildfire's archive-server", a)
	case found.layout.ID != "" && found.layout.Cluster != a.Cluster:
		return fault.ClickHouseSetup.Haltf("put cluster="+found.layout.Cluster+" in WFARCHIVE_CLICKHOUSE_URL",
			"ClickHouse database %s is spread over a cluster", a)
	case found.layout.ID != "" && int(madeAs) != found.shard:
		return fault.ClickHouseSetup.Haltf("put the shards back in their order in remote_servers",
			"%s holds shard %d of %s, and is now listed as shard %d", found.addresses[0], madeAs, a, found.shard)
	case found.layout.ID == "" && a.Cluster != "" && slices.Contains(found.tables, migrationsTable):
		return fault.ClickHouseSetup.Haltf("take cluster= out of WFARCHIVE_CLICKHOUSE_URL, or move it with `wfarchive backup` and `wfarchive restore` into a new database",
			"ClickHouse database %s was made for one server", a)
	}
	return nil
}

// agreedLayout returns the layout that the servers agree on, which is zero if none has one yet.
func (a *Servers) agreedLayout() (agreed layout, err error) {
	const moveIt = "restore a backup into a new database with `wfarchive restore`"
	made, inUse := map[int]bool{}, false
	for _, s := range a.servers {
		if s.layout.ID == "" {
			continue
		}
		if agreed.ID != "" && agreed != s.layout {
			return layout{}, fault.ClickHouseSetup.Haltf(moveIt, "the servers of cluster %s hold different archives under the name %s", a.Cluster, a.Database())
		}
		agreed = s.layout
		made[s.shard] = true
		inUse = inUse || s.rows > 0
	}
	switch {
	case agreed.ID != "" && agreed.Weights != a.Shards.Weights():
		// A new version of a row would not meet the one that it replaces.
		return layout{}, fault.ClickHouseSetup.Haltf("put the cluster back as it was; to change its shards, "+moveIt,
			"%s was made for shards with the weights %s, and cluster %s now has %s", a, agreed.Weights, a.Cluster, a.Shards.Weights())
	case inUse && len(made) < len(a.Shards):
		return layout{}, fault.ClickHouseSetup.Haltf("bring its disk back, or "+moveIt, "a shard of cluster %s has lost its part of %s", a.Cluster, a)
	}
	return agreed, nil
}

// spread gives a server the layout, or a new one if there is none. Of roles
// that start together, the first to reach the first server names the archive.
func (a *Servers) spread(ctx context.Context, conn *clickhouse.Client, agreed *layout, number int) error {
	if agreed.ID == "" {
		*agreed = layout{ID: rand.Text(), Cluster: a.Cluster, Weights: a.Shards.Weights()}
	}
	err := conn.Exec(ctx, "CREATE VIEW IF NOT EXISTS cluster_layout AS SELECT ? AS id, ? AS cluster, ? AS weights, toInt64(?) AS shard",
		agreed.ID, agreed.Cluster, agreed.Weights, number)
	if err != nil {
		return err
	}
	return conn.QueryRow(ctx, "SELECT id FROM cluster_layout").Scan(&agreed.ID)
}

// neededGrants is what the roles and commands use on the archive's database.
const neededGrants = "SELECT, INSERT, ALTER, CREATE DATABASE, CREATE TABLE, DROP TABLE, CREATE VIEW, DROP VIEW"

// systemGrants let them follow rewrites, measure the disks and find broken parts.
const systemGrants = "SELECT ON system.mutations, SELECT ON system.disks, SELECT ON system.parts, SELECT ON system.detached_parts, SELECT ON system.replicas"

// Inspect checks the servers and the account, and changes nothing. inUse says
// whether the tables exist.
func Inspect(ctx context.Context, store *archive.Archive) (detail string, inUse bool, err error) {
	a, err := InspectServers(ctx, store)
	if err != nil {
		return "", false, err
	}
	if _, err := a.agreedLayout(); err != nil {
		return "", false, err
	}
	if err := a.refuseHalfRestored(); err != nil {
		return "", false, err
	}
	if slices.ContainsFunc(a.servers, server.upgrading) {
		return "", false, fault.ClickHouseSetup.Haltf("start wfarchive on it, and wait until its log says that the messages are upgraded", "the upgrade of %s has not finished", a)
	}
	var version string
	for _, s := range a.servers {
		err := a.OnSystem(s.addresses, func(conn *clickhouse.Client) error {
			if err := conn.QueryRow(ctx, "SELECT version()").Scan(&version); err != nil {
				return err
			}
			return conn.RequireGrants(ctx, neededGrants+" ON "+clickhouse.Name(a.Database())+".*, "+systemGrants, "grants on "+a.String())
		})
		if err != nil {
			return "", false, fmt.Errorf("cannot use ClickHouse at %s: %w", s.addresses[0], err)
		}
	}
	detail = fmt.Sprintf("version %s at %s", version, a)
	if a.Cluster != "" {
		all := a.configured()
		if len(a.servers) < all {
			return "", false, fault.ClickHouseSetup.Haltf("start the others; writes wait for them", "only %d of the %d servers of cluster %s answer", len(a.servers), all, a.Cluster)
		}
		detail += fmt.Sprintf(", %d shards on %d servers", len(a.Shards), all)
	}
	if len(a.servers[0].tables) == 0 {
		return detail + "; it will be set up at the first start", false, nil
	}
	return detail, true, nil
}
