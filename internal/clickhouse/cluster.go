package clickhouse

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	ch "github.com/ClickHouse/clickhouse-go/v2"

	"wfarchive/internal/fault"
)

const (
	// LocalSuffix marks, on a cluster, the table that holds a shard's own rows.
	LocalSuffix = "_local"
	// A mutation or a backup is silent until it is done.
	longStatement = 48 * time.Hour
)

// clusterSettings make a statement reach every shard, or fail.
var clusterSettings = Settings{
	"distributed_foreground_insert": 1,
	"skip_unavailable_shards":       0,
	// An INSERT SELECT would otherwise leave each row on the shard that read it.
	"parallel_distributed_insert_select": 0,
	// A subquery is answered once, from all shards.
	"distributed_product_mode": "global",
	// Replicas otherwise refuse a mutation that has a subquery.
	"allow_nondeterministic_mutations": 1,
}

// Shard is the servers that each hold one part of the rows. A lone server is one shard.
type Shard struct {
	weight uint32
	// Each replica is a list of addresses to try.
	Replicas [][]string
}

// Addresses lists those of all its replicas.
func (s Shard) Addresses() []string { return slices.Concat(s.Replicas...) }

// Shards is a whole cluster, whose shards have equally many replicas.
type Shards []Shard

// Weights says how rows are dealt out.
func (shards Shards) Weights() string {
	weights := make([]uint32, len(shards))
	for i, s := range shards {
		weights[i] = s.weight
	}
	return fmt.Sprint(weights)
}

// Replicas counts those of each shard.
func (shards Shards) Replicas() int { return len(shards[0].Replicas) }

// Local names the table that holds a table's rows on each shard.
func (c *Client) Local(table string) string {
	if c.Cluster == "" {
		return table
	}
	return table + LocalSuffix
}

// EachShard runs work, which may take long, on one server of each shard in turn.
func (c *Client) EachShard(ctx context.Context, work func(*Client) error) error {
	shards, err := c.Shards(ctx)
	if err != nil {
		return err
	}
	for _, s := range shards {
		if err := c.PatientlyOn(s.Addresses(), work); err != nil {
			return err
		}
	}
	return nil
}

// On gives work a session of its own on the first address that answers.
func (c *Client) On(addresses []string, work func(*Client) error) error {
	options := c.options
	options.Addr, options.ConnOpenStrategy = addresses, ch.ConnOpenInOrder
	conn, err := ch.Open(new(options))
	if err != nil {
		return err
	}
	return errors.Join(work(&Client{Conn: conn, options: options, Cluster: c.Cluster}), conn.Close())
}

// PatientlyOn is On for statements that may take long.
func (c *Client) PatientlyOn(addresses []string, work func(*Client) error) error {
	patient := *c
	patient.options.ReadTimeout = longStatement
	return patient.On(addresses, work)
}

// OnSystem is On in the database system, which opens whether or not this one exists.
func (c *Client) OnSystem(addresses []string, work func(*Client) error) error {
	system := *c
	system.options.Auth.Database = "system"
	return system.On(addresses, work)
}

// OpenSQL opens one server for a library that needs database/sql.
func (c *Client) OpenSQL(addresses []string) *sql.DB {
	options := c.options
	options.Addr, options.MaxOpenConns, options.MaxIdleConns, options.ConnMaxLifetime = addresses, 0, 0, 0
	return ch.OpenDB(&options)
}

// Shards asks the cluster for its servers, and halts if they could not keep rows safely.
func (c *Client) Shards(ctx context.Context) (Shards, error) {
	if c.Cluster == "" {
		return Shards{{weight: 1, Replicas: [][]string{c.options.Addr}}}, nil
	}
	var servers []struct {
		Shard    uint32 `ch:"shard_num"`
		Weight   uint32 `ch:"shard_weight"`
		Host     string `ch:"host_name"`
		Port     uint16 `ch:"port"`
		Internal uint8  `ch:"internal_replication"`
	}
	err := c.OnSystem(c.options.Addr, func(conn *Client) error {
		return conn.Select(ctx, &servers, `SELECT shard_num, shard_weight, host_name, port, internal_replication
			FROM system.clusters WHERE cluster = ? ORDER BY shard_num, replica_num`, c.Cluster)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot open ClickHouse at %s: %w", c, err)
	}
	if len(servers) == 0 {
		return nil, fault.ClickHouseSetup.Haltf("correct cluster= in WFARCHIVE_CLICKHOUSE_URL, or add the cluster to remote_servers",
			"ClickHouse at %s knows no cluster %s", c, c.Cluster)
	}
	shards := make(Shards, servers[len(servers)-1].Shard)
	for _, server := range servers {
		s := &shards[server.Shard-1]
		s.weight = server.Weight
		s.Replicas = append(s.Replicas, []string{net.JoinHostPort(server.Host, strconv.Itoa(int(server.Port)))})
		if len(s.Replicas) > 1 && server.Internal == 0 {
			return nil, fault.ClickHouseSetup.Haltf("set internal_replication to true in remote_servers",
				"shard %d of cluster %s would have each insert written to its replicas twice", server.Shard, c.Cluster)
		}
	}
	if slices.ContainsFunc(shards, func(s Shard) bool { return len(s.Replicas) != shards.Replicas() }) {
		return nil, fault.ClickHouseSetup.Haltf("give each shard the same number", "the shards of cluster %s have different numbers of replicas", c.Cluster)
	}
	return shards, nil
}

// AwaitAllReplicas makes inserts wait for every replica. With a mere majority a
// read could miss a write that caches were already told of, and be kept.
func (c *Client) AwaitAllReplicas(ctx context.Context) error {
	shards, err := c.Shards(ctx)
	if err != nil || shards.Replicas() == 1 {
		return err
	}
	if err := c.Close(); err != nil {
		return err
	}
	c.options.Settings["insert_quorum"] = shards.Replicas()
	c.Conn, err = ch.Open(new(c.options))
	return err
}

// EachServer runs work on every replica of every shard in turn. A lone server has no name.
func (c *Client) EachServer(ctx context.Context, work func(name string, conn *Client) error) error {
	if c.Cluster == "" {
		return work("", c)
	}
	shards, err := c.Shards(ctx)
	if err != nil {
		return err
	}
	for _, s := range shards {
		for _, addresses := range s.Replicas {
			err := c.On(addresses, func(conn *Client) error { return work(addresses[0], conn) })
			if err != nil {
				return fmt.Errorf("%s: %w", addresses[0], err)
			}
		}
	}
	return nil
}

// SyncReplica waits until this server has the rows that other replicas have put in a table, if it has replicas.
func (c *Client) SyncReplica(ctx context.Context, table string) error {
	replicated, err := Any(ctx, c, "system.tables WHERE database = currentDatabase() AND name = ? AND startsWith(engine, 'Replicated')", table)
	if err != nil || !replicated {
		return err
	}
	return c.Exec(ctx, "SYSTEM SYNC REPLICA "+Name(table)+" LIGHTWEIGHT")
}
