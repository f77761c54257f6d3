package archive

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"wfarchive/internal/fault"
)

const (
	localSuffix = "_local"
	// A mutation or a backup is silent until it is done.
	longStatement = 48 * time.Hour
)

// clusterSettings make a statement reach every shard, or fail.
var clusterSettings = clickhouse.Settings{
	"distributed_foreground_insert": 1,
	"skip_unavailable_shards":       0,
	// An INSERT SELECT would otherwise leave each row on the shard that read it.
	"parallel_distributed_insert_select": 0,
	// A subquery is answered once, from all shards.
	"distributed_product_mode": "global",
	// Replicas otherwise refuse a mutation that has a subquery.
	"allow_nondeterministic_mutations": 1,
}

// shard is the servers that each hold one part of the archive. A lone server is one shard.
type shard struct {
	weight uint32
	// Each replica is a list of addresses to try.
	replicas [][]string
}

// layout is what a cluster's tables were made for. Every server keeps it in the view cluster_layout.
type layout struct{ ID, Cluster, Weights string }

// weightsOf says how rows are dealt out to the shards.
func weightsOf(shards []shard) string {
	weights := make([]uint32, len(shards))
	for i, s := range shards {
		weights[i] = s.weight
	}
	return fmt.Sprint(weights)
}

// Local names the table that holds a table's rows on each shard.
func (a *Archive) Local(table string) string {
	if a.cluster == "" {
		return table
	}
	return table + localSuffix
}

// EachShard runs work, which may take long, on one server of each shard in turn.
func (a *Archive) EachShard(ctx context.Context, work func(driver.Conn) error) error {
	shards, err := a.shards(ctx)
	if err != nil {
		return err
	}
	for _, s := range shards {
		if err := a.onShard(s, work); err != nil {
			return err
		}
	}
	return nil
}

func (a *Archive) onShard(s shard, work func(driver.Conn) error) error {
	return a.patientlyOn(slices.Concat(s.replicas...), work)
}

// patientlyOn is onServer in the archive's database, for statements that may take long.
func (a *Archive) patientlyOn(addresses []string, work func(driver.Conn) error) error {
	patient := Archive{options: a.options}
	patient.options.ReadTimeout = longStatement
	return patient.onServer(addresses, a.options.Auth.Database, work)
}

// onServer gives work a session of its own on the first address that answers.
func (a *Archive) onServer(addresses []string, database string, work func(driver.Conn) error) error {
	options := a.options
	options.Addr, options.ConnOpenStrategy, options.Auth.Database = addresses, clickhouse.ConnOpenInOrder, database
	conn, err := clickhouse.Open(&options)
	if err != nil {
		return err
	}
	return errors.Join(work(conn), conn.Close())
}

func (a *Archive) shards(ctx context.Context) ([]shard, error) {
	if a.cluster == "" {
		return []shard{{weight: 1, replicas: [][]string{a.options.Addr}}}, nil
	}
	var servers []struct {
		Shard    uint32 `ch:"shard_num"`
		Weight   uint32 `ch:"shard_weight"`
		Host     string `ch:"host_name"`
		Port     uint16 `ch:"port"`
		Internal uint8  `ch:"internal_replication"`
	}
	err := a.onServer(a.options.Addr, systemDatabase, func(conn driver.Conn) error {
		return conn.Select(ctx, &servers, `SELECT shard_num, shard_weight, host_name, port, internal_replication
			FROM system.clusters WHERE cluster = ? ORDER BY shard_num, replica_num`, a.cluster)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot open ClickHouse at %s: %w", a, err)
	}
	if len(servers) == 0 {
		return nil, fault.ClickHouseSetup.Haltf("correct cluster= in WFARCHIVE_CLICKHOUSE_URL, or add the cluster to remote_servers",
			"ClickHouse at %s knows no cluster %s", a, a.cluster)
	}
	shards := make([]shard, servers[len(servers)-1].Shard)
	for _, server := range servers {
		s := &shards[server.Shard-1]
		s.weight, s.replicas = server.Weight, append(s.replicas, []string{net.JoinHostPort(server.Host, strconv.Itoa(int(server.Port)))})
		if len(s.replicas) > 1 && server.Internal == 0 {
			return nil, fault.ClickHouseSetup.Haltf("set internal_replication to true in remote_servers",
				"shard %d of cluster %s would have each insert written to its replicas twice", server.Shard, a.cluster)
		}
	}
	if slices.ContainsFunc(shards, func(s shard) bool { return len(s.replicas) != len(shards[0].replicas) }) {
		return nil, fault.ClickHouseSetup.Haltf("give each shard the same number", "the shards of cluster %s have different numbers of replicas", a.cluster)
	}
	return shards, nil
}

// awaitAllReplicas makes inserts wait for every replica. With a mere majority a
// read could miss a write that caches were already told of, and be kept.
func (a *Archive) awaitAllReplicas(ctx context.Context) error {
	shards, err := a.shards(ctx)
	if err != nil || len(shards[0].replicas) == 1 {
		return err
	}
	if err := a.conn.Close(); err != nil {
		return err
	}
	a.options.Settings["insert_quorum"] = len(shards[0].replicas)
	a.conn, err = clickhouse.Open(new(a.options))
	return err
}
