package archive

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"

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

// survey looks at every server, and changes nothing. One replica of each shard
// must answer; the tables of the others are made when a write misses them.
func (a *Archive) survey(ctx context.Context, shards clickhouse.Shards) ([]server, error) {
	var servers []server
	for number, s := range shards {
		var err error
		known := len(servers)
		for _, addresses := range s.Replicas {
			found := server{addresses: addresses, shard: number + 1}
			err = a.OnSystem(addresses, func(conn *clickhouse.Client) error { return a.lookAt(ctx, conn, &found) })
			if fault.IsHalt(err) {
				return nil, err
			} else if err == nil {
				servers = append(servers, found)
			}
		}
		if len(servers) == known && a.Cluster == "" {
			return nil, fmt.Errorf("cannot open ClickHouse at %s: %w", a, err)
		} else if len(servers) == known {
			return nil, fmt.Errorf("cannot open shard %d of ClickHouse cluster %s: %w", number+1, a.Cluster, err)
		}
	}
	return servers, nil
}

func (a *Archive) lookAt(ctx context.Context, conn *clickhouse.Client, found *server) error {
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

// layoutOf returns the layout that the servers agree on, which is zero if none has one yet.
func (a *Archive) layoutOf(shards clickhouse.Shards, servers []server) (agreed layout, err error) {
	const moveIt = "restore a backup into a new database with `wfarchive restore`"
	made, inUse := map[int]bool{}, false
	for _, s := range servers {
		if s.layout.ID == "" {
			continue
		}
		if agreed.ID != "" && agreed != s.layout {
			return layout{}, fault.ClickHouseSetup.Haltf(moveIt, "the servers of cluster %s hold different archives under the name %s", a.Cluster, a.Database())
		}
		agreed, made[s.shard], inUse = s.layout, true, inUse || s.rows > 0
	}
	switch {
	case agreed.ID != "" && agreed.Weights != shards.Weights():
		// A new version of a row would not meet the one that it replaces.
		return layout{}, fault.ClickHouseSetup.Haltf("put the cluster back as it was; to change its shards, "+moveIt,
			"%s was made for shards with the weights %s, and cluster %s now has %s", a, agreed.Weights, a.Cluster, shards.Weights())
	case inUse && len(made) < len(shards):
		return layout{}, fault.ClickHouseSetup.Haltf("bring its disk back, or "+moveIt, "a shard of cluster %s has lost its part of %s", a.Cluster, a)
	}
	return agreed, nil
}

// spread gives a server the layout, or a new one if there is none. Of roles
// that start together, the first to reach the first server names the archive.
func (a *Archive) spread(ctx context.Context, conn *clickhouse.Client, agreed *layout, shards clickhouse.Shards, number int) error {
	if agreed.ID == "" {
		*agreed = layout{ID: rand.Text(), Cluster: a.Cluster, Weights: shards.Weights()}
	}
	err := conn.Exec(ctx, "CREATE VIEW IF NOT EXISTS cluster_layout AS SELECT ? AS id, ? AS cluster, ? AS weights, toInt64(?) AS shard",
		agreed.ID, agreed.Cluster, agreed.Weights, number)
	if err != nil {
		return err
	}
	return conn.QueryRow(ctx, "SELECT id FROM cluster_layout").Scan(&agreed.ID)
}
