// Package archive reads and writes the ClickHouse tables.
package archive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"wfarchive/internal/serverurl"
	"wfarchive/schema"
)

const (
	dialTimeout = 5 * time.Second
	// Above all the reads that a query node makes at once, so that writes never queue behind them.
	maxConnections = 128
)

var clusterName = regexp.MustCompile(`^[\w.-]+$`)

// Archive is one ClickHouse database, on a server or a cluster. It is safe for concurrent use.
type Archive struct {
	// Recorded, if set before the first use, is given the decisions that Record has stored.
	Recorded func(...*schema.Decision) error

	waiting waiting
	room    room

	conn    driver.Conn
	options clickhouse.Options
	rules   atomic.Pointer[rules]
	decided atomic.Pointer[decided]
	judged  atomic.Pointer[judged]
	// cluster is empty on a lone server.
	cluster string
}

// Open connects, and creates or migrates the database as needed.
func Open(ctx context.Context, rawURL string) (*Archive, error) {
	a, err := Connect(rawURL)
	if err != nil {
		return nil, err
	}
	if err = a.Migrate(ctx); err == nil {
		err = a.awaitAllReplicas(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

// Connect prepares a connection pool, and neither dials nor changes anything.
func Connect(rawURL string) (*Archive, error) {
	options, cluster, err := parseURL(rawURL)
	if err != nil {
		return nil, fmt.Errorf("bad ClickHouse URL: %w", err)
	}
	return connect(options, cluster)
}

func connect(options *clickhouse.Options, cluster string) (*Archive, error) {
	conn, err := clickhouse.Open(options)
	if err != nil {
		return nil, fmt.Errorf("bad ClickHouse URL: %w", err)
	}
	return &Archive{conn: conn, options: *options, cluster: cluster}, nil
}

func parseURL(rawURL string) (_ *clickhouse.Options, cluster string, err error) {
	const form = "write it as clickhouse://user:password@host:9000/database"
	parsed, params, err := serverurl.Parse(rawURL)
	if err != nil {
		return nil, "", fmt.Errorf("%s; %w", form, err)
	}
	if parsed.Scheme != "clickhouse" || strings.Trim(parsed.Path, "/") == "" {
		return nil, "", errors.New(form)
	}
	if cluster = params.Get("cluster"); params.Has("cluster") && !clusterName.MatchString(cluster) {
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
	options, err := clickhouse.ParseDSN(parsed.String())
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
	maps.Copy(options.Settings, rowSettings)
	maps.Copy(options.Settings, pinnedSettings)
	if cluster != "" {
		maps.Copy(options.Settings, clusterSettings)
	}
	return options, cluster, nil
}

// Conn gives readers of the tables a connection pool.
func (a *Archive) Conn() driver.Conn { return a.conn }

// String names the archive without its password.
func (a *Archive) String() string {
	return strings.Join(a.options.Addr, ",") + "/" + a.options.Auth.Database
}

// ID identifies this archive among those that share Kafka or Redis. It is made
// with the tables, so a database restored from a backup or made anew is another archive.
func (a *Archive) ID(ctx context.Context) (string, error) {
	query := "SELECT toString(uuid) FROM system.tables WHERE database = currentDatabase() AND name = 'archive_progress'"
	if a.cluster != "" {
		query = "SELECT id FROM cluster_layout"
	}
	var id string
	if err := a.conn.QueryRow(polling(ctx), query).Scan(&id); err != nil {
		return "", fmt.Errorf("read the id of archive %s: %w", a, err)
	}
	return id, nil
}

// Close releases the connections.
func (a *Archive) Close() error { return a.conn.Close() }
