// Package mysql reads Wildfire's message tables and their binary log from
// MySQL or MariaDB. docs/mysql.md describes what it guarantees.
package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	sqldriver "github.com/go-sql-driver/mysql"

	"wfarchive/ingest"
	"wfarchive/internal/fault"
	"wfarchive/internal/serverurl"
)

const (
	urlForm = "mysql://user:password@host:3306/wfchat"
	// How long the server may take to accept a connection, or the log to send a heartbeat.
	defaultTimeout = 10 * time.Second
	// How long a query may send nothing.
	querySilence = 2 * time.Minute
)

// Source is one Wildfire database.
type Source struct {
	config   *sqldriver.Config
	db       *sql.DB
	database string
	timeout  time.Duration
	shapes   shapeCache
	// timelineDB is a second pool, for the reason given at selectAll.
	timelineDB *sql.DB
	// onlyDirectory means that its message tables are of no concern.
	onlyDirectory bool
}

var _ ingest.Source = (*Source)(nil)

// Open connects to a URL of the form mysql://user:password@host:3306/wfchat.
func Open(ctx context.Context, rawURL string) (*Source, error) {
	return new(Source).open(ctx, rawURL)
}

// OpenDirectory is Open for a database of which only the optional tables are read.
func OpenDirectory(ctx context.Context, rawURL string) (*Source, error) {
	return (&Source{onlyDirectory: true}).open(ctx, rawURL)
}

func (s *Source) urlName() string {
	if s.onlyDirectory {
		return "directory_url"
	}
	return "the source URL"
}

func (s *Source) open(ctx context.Context, rawURL string) (*Source, error) {
	config, database, err := parseURL(rawURL, s.urlName())
	if err != nil {
		return nil, err
	}
	connector, err := sqldriver.NewConnector(config)
	if err != nil {
		return nil, fmt.Errorf("the MySQL URL: %w", err)
	}
	s.config, s.database, s.timeout = config, database, defaultTimeout
	s.db, s.timelineDB = newPool(connector), newPool(connector)

	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	if _, err = query(ctx, s.db, "SHOW TABLES FROM "+quote(database)+" LIKE ''"); err == nil {
		return s, nil
	}
	defer s.Close()
	switch {
	// For an unknown user, the server picks a login method at random, which may be switched off.
	case hasCode(err, gomysql.ER_ACCESS_DENIED_ERROR, gomysql.ER_PLUGIN_IS_NOT_LOADED):
		return nil, fault.SourceSetup.Haltf("correct the user and password in "+s.urlName(), "MySQL at %s refused the user %q", config.Addr, config.User)
	case hasCode(err, gomysql.ER_BAD_DB_ERROR):
		return nil, fault.SourceSetup.Haltf("name Wildfire's database in "+s.urlName(), "MySQL at %s has no database %q", config.Addr, database)
	case hasCode(err, gomysql.ER_DBACCESS_DENIED_ERROR):
		return nil, s.noGrants(ctx)
	}
	return nil, fmt.Errorf("cannot reach MySQL at %s: %w", config.Addr, err)
}

func newPool(connector driver.Connector) *sql.DB {
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(8)
	db.SetConnMaxIdleTime(time.Minute)
	return db
}

func parseURL(rawURL, urlName string) (config *sqldriver.Config, database string, err error) {
	parsed, params, err := serverurl.Parse(rawURL)
	if err != nil {
		return nil, "", fmt.Errorf("%s is not of the form %s; %w", urlName, urlForm, err)
	}
	if parsed.Scheme != "mysql" || parsed.Hostname() == "" {
		return nil, "", fmt.Errorf("%s is not of the form %s", urlName, urlForm)
	}
	if database = strings.Trim(parsed.Path, "/"); database == "" {
		return nil, "", fmt.Errorf("%s names no database; write it as %s", urlName, urlForm)
	}
	config = sqldriver.NewConfig()
	if config.TLS, err = serverurl.TLSConfig(params); err != nil {
		return nil, "", fmt.Errorf("%s: %w", urlName, err)
	}
	for name := range params {
		return nil, "", fmt.Errorf("%s has the unknown parameter %q; it takes tls, tls-ca, tls-cert and tls-key", urlName, name)
	}
	if config.TLS != nil && config.TLS.ServerName == "" {
		config.TLS.ServerName = parsed.Hostname()
	}
	config.Net, config.Addr = "tcp", net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), "3306"))
	config.User = parsed.User.Username()
	config.Passwd, _ = parsed.User.Password()
	config.Timeout, config.ReadTimeout, config.WriteTimeout = defaultTimeout, querySilence, querySilence
	config.MultiStatements, config.InterpolateParams = true, true
	config.Logger = &sqldriver.NopLogger{}
	// No global setting may shorten, convert or freeze what a query returns.
	config.Params = map[string]string{
		"autocommit": "1", "sql_mode": "''", "time_zone": "'+00:00'",
		"sql_select_limit": "18446744073709551615", "character_set_results": "utf8mb4",
	}
	return config, database, nil
}

// Close ends the source's connections.
func (s *Source) Close() error { return errors.Join(s.db.Close(), s.timelineDB.Close()) }

const clockExpression = "CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)"

// Now reads the server's clock.
func (s *Source) Now(ctx context.Context) (time.Time, error) {
	var millis int64
	if err := s.db.QueryRowContext(ctx, "SELECT "+clockExpression).Scan(&millis); err != nil {
		return time.Time{}, fmt.Errorf("read MySQL's clock: %w", err)
	}
	return time.UnixMilli(millis), nil
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// query returns the rows of one or more small results as text. NULL is empty.
func query(ctx context.Context, db querier, text string, args ...any) ([][]string, error) {
	rows, err := db.QueryContext(ctx, text, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var result [][]string
	for more := true; more; more = rows.NextResultSet() {
		names, err := rows.Columns()
		if err != nil {
			return nil, err
		}
		cells, targets := make([]sql.NullString, len(names)), make([]any, len(names))
		for i := range cells {
			targets[i] = &cells[i]
		}
		for rows.Next() {
			if err := rows.Scan(targets...); err != nil {
				return nil, err
			}
			texts := make([]string, len(cells))
			for i, cell := range cells {
				texts[i] = cell.String
			}
			result = append(result, texts)
		}
	}
	return result, rows.Err()
}

// queryPairs returns a result of names and values, with the names in lower case.
func queryPairs(ctx context.Context, db querier, text string, args ...any) (map[string]string, error) {
	rows, err := query(ctx, db, text, args...)
	pairs := make(map[string]string, len(rows))
	for _, row := range rows {
		pairs[strings.ToLower(row[0])] = row[1]
	}
	return pairs, err
}

// number reads a count that the server printed. An absent one is 0.
func number(text string) uint64 {
	n, _ := strconv.ParseUint(text, 10, 64)
	return n
}

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func (s *Source) qualified(table string) string { return quote(s.database) + "." + quote(table) }

// hasCode reports whether the server answered either client library with one of the codes.
func hasCode(err error, codes ...uint16) bool {
	if refusal, ok := errors.AsType[*sqldriver.MySQLError](err); ok {
		return slices.Contains(codes, refusal.Number)
	}
	refusal, ok := errors.AsType[*gomysql.MyError](err)
	return ok && slices.Contains(codes, refusal.Code)
}
