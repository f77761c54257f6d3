// Package clickhouse is the one way to a ClickHouse server or cluster. It knows nothing of the archive's tables.
package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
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
	if options.DialTimeout == 0 {
		options.DialTimeout = dialTimeout
	}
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
