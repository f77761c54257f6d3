// Package clickhouse is the one way to a ClickHouse server or cluster. It knows nothing of the archive's tables.
package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	ch "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"wfarchive/internal/fault"
	"wfarchive/internal/serverurl"
)

const (
	dialTimeout = 5 * time.Second
	// Above all the reads that a query node makes at once, so that writes never queue behind them.
	maxConnections = 128
)

var clusterName = regexp.MustCompile(`^[\w.-]+$`)

// The driver's types, so that callers need not import it.
type (
	Conn      = driver.Conn
	Rows      = driver.Rows
	Settings  = ch.Settings
	Exception = ch.Exception
)

// Client is one database, on a server or a cluster. It is safe for concurrent use.
type Client struct {
	Conn
	options ch.Options
	// Cluster is empty on a lone server.
	Cluster string
}

// Connect prepares a connection pool, and neither dials nor changes anything.
func Connect(rawURL string) (*Client, error) {
	options, cluster, err := parseURL(rawURL)
	if err != nil {
		return nil, fmt.Errorf("bad ClickHouse URL: %w", err)
	}
	return connect(options, cluster)
}

func connect(options *ch.Options, cluster string) (*Client, error) {
	conn, err := ch.Open(options)
	if err != nil {
		return nil, fmt.Errorf("bad ClickHouse URL: %w", err)
	}
	return &Client{Conn: conn, options: *options, Cluster: cluster}, nil
}

func parseURL(rawURL string) (_ *ch.Options, cluster string, err error) {
	const form = "write it as clickhouse://user:password@host:9000/database"
	parsed, params, err := serverurl.Parse(rawURL)
	if err != nil {
		return nil, "", fmt.Errorf("%s; %w", form, err)
	}
	if parsed.Scheme != "clickhouse" || strings.Trim(parsed.Path, "/") == "" {
		return nil, "", errors.New(form)
	}
	cluster = params.Get("cluster")
	if params.Has("cluster") && !clusterName.MatchString(cluster) {
		return nil, "", errors.New("cluster must be a name from system.clusters, of letters, digits, dots, dashes and underscores")
	}
	params.Del("cluster")
	tlsConfig, err := serverurl.TLSConfig(params)
	if err != nil {
		return nil, "", err
	}
	parsed.RawQuery, parsed.Path = params.Encode(), strings.TrimSuffix(parsed.Path, "/")
	if parsed.Port() == "" {
		parsed.Host += ":9000"
	}
	options, err := ch.ParseDSN(parsed.String())
	if err != nil {
		return nil, "", err
	}
	if tlsConfig != nil {
		options.TLS = tlsConfig
	}
	options.DialTimeout = cmp.Or(options.DialTimeout, dialTimeout)
	options.MaxOpenConns, options.MaxIdleConns = maxConnections, maxConnections
	// Otherwise every idle connection keeps the buffer of its largest insert.
	options.FreeBufOnConnRelease = true
	if !params.Has("log_queries") {
		maps.Copy(options.Settings, unloggedSettings)
	}
	maps.Copy(options.Settings, rowSettings)
	maps.Copy(options.Settings, pinnedSettings)
	if cluster != "" {
		maps.Copy(options.Settings, clusterSettings)
	}
	return options, cluster, nil
}

// String names the database without its password.
func (c *Client) String() string {
	return strings.Join(c.options.Addr, ",") + "/" + c.options.Auth.Database
}

// Database returns the database's name.
func (c *Client) Database() string { return c.options.Auth.Database }

// WithSettings gives the statements of a context these settings, in place of any that it had.
func WithSettings(ctx context.Context, settings Settings) context.Context {
	return ch.Context(ctx, ch.WithSettings(settings))
}

// ExecAll runs statements in turn, and stops at the first that fails.
func (c *Client) ExecAll(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if err := c.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// RequireGrants halts, with the statement that grants them, unless the account has some grants.
func (c *Client) RequireGrants(ctx context.Context, grants, neededBy string) error {
	granted, err := One[uint8](ctx, c, "CHECK GRANT "+grants)
	if err != nil || granted == 1 {
		return err
	}
	return fault.ClickHouseSetup.Haltf("GRANT "+grants+" TO "+Name(c.options.Auth.Username), "the account lacks %s", neededBy)
}

// rowSettings decide which rows a statement finds, also in a mutation.
var rowSettings = Settings{
	// A limit that is reached is an error, and not the end of the rows.
	"read_overflow_mode": "throw", "read_overflow_mode_leaf": "throw", "timeout_overflow_mode": "throw", "timeout_overflow_mode_leaf": "throw",
	"group_by_overflow_mode": "throw", "sort_overflow_mode": "throw", "distinct_overflow_mode": "throw",
	"set_overflow_mode": "throw", "join_overflow_mode": "throw", "transfer_overflow_mode": "throw",
	"limit": 0, "offset": 0, "parallel_replicas_count": 0, "skip_unavailable_shards": 0, "distributed_group_by_no_merge": 0,
	// SQL means what it was written to mean.
	"empty_result_for_aggregation_by_empty_set": 0, "aggregate_functions_null_for_empty": 0, "prefer_column_name_to_alias": 0,
	"join_use_nulls": 0, "join_default_strictness": "ALL",
}

// pinnedSettings go with every statement, as rowSettings do, and outrank the server's profile and the URL.
// A profile may still limit a statement, which then fails; it cannot change what the statement gives or does.
var pinnedSettings = Settings{
	// No row is left out, and none is added.
	"result_overflow_mode": "throw", "partial_result_on_first_cancel": 0, "additional_table_filters": "{}", "additional_result_filter": "",
	"final": 0, "extremes": 0, "apply_deleted_mask": 1, "ignore_cold_parts_seconds": 0, "optimize_skip_unused_shards": 0,
	"do_not_merge_across_partitions_select_final": 0, "use_skip_indexes_if_final_exact_mode": 1,
	// A result is current, and a count exact.
	"use_query_cache": 0, "allow_experimental_parallel_reading_from_replicas": 0,
	"count_distinct_implementation": "uniqExact", "optimize_trivial_approximate_count_query": 0,
	// The language, its types and its columns are today's defaults.
	"compatibility": "", "dialect": "clickhouse", "allow_experimental_analyzer": 1, "session_timezone": "",
	"any_join_distinct_right_table_keys": 0, "transform_null_in": 0, "data_type_default_nullable": 0,
	"asterisk_include_alias_columns": 0, "asterisk_include_materialized_columns": 0,

	// An acknowledged insert is on disk, on the shard that its key names.
	"async_insert": 0, "insert_shard_id": 0,
	// A replayed batch may repeat an earlier one after its rows were removed.
	"insert_deduplicate": 0, "deduplicate_insert": "disable", "deduplicate_insert_select": "disable",
	// Readers allow for repeated rows, and merges drop them.
	"optimize_on_insert": 0,
	// The blocks of one insert make one part, which shows all at once.
	"min_insert_block_size_rows": 1 << 20, "min_insert_block_size_bytes": 256 << 20,
	// Wild dates must not make a batch unstorable.
	"max_partitions_per_insert_block": 0,
}

// unloggedSettings keep statements out of ClickHouse's query log, and their text out of
// its text log and process list. Any of them may name a user who is later erased. A URL with log_queries does without.
var unloggedSettings = Settings{"log_queries": 0, "log_queries_cut_to_length": 16}

// ConnectToAnyVersion is Connect for a database that is only read, such as archive-server's.
// Its ClickHouse may be too old to know every pinned setting, and is sent those that it knows.
func ConnectToAnyVersion(ctx context.Context, rawURL string) (*Client, error) {
	options, cluster, err := parseURL(rawURL)
	if err != nil {
		return nil, fmt.Errorf("bad ClickHouse URL: %w", err)
	}
	known, err := settingNames(ctx, *options)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(options.Settings, func(name string, _ any) bool { return !slices.Contains(known, name) })
	return connect(options, cluster)
}

func settingNames(ctx context.Context, options ch.Options) (names []string, err error) {
	options.Settings = Settings{"limit": 0, "offset": 0, "read_overflow_mode": "throw"}
	conn, err := ch.Open(&options)
	if err != nil {
		return nil, err
	}
	err = conn.QueryRow(ctx, "SELECT groupArray(name) FROM system.settings").Scan(&names)
	return names, errors.Join(err, conn.Close())
}
