package testenv

import (
	"context"
	"database/sql"
	"io"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/stack"
)

// OpenMySQL opens a mysql:// URL until the test ends.
func OpenMySQL(t testing.TB, address string) *sql.DB {
	t.Helper()
	db, err := stack.OpenMySQL(address)
	return closeAtEnd(t, db, err)
}

// OpenClickHouse opens a clickhouse:// URL until the test ends.
func OpenClickHouse(t testing.TB, address string) clickhouse.Conn {
	t.Helper()
	options, err := clickhouse.ParseDSN(address)
	require.NoError(t, err)
	delete(options.Settings, "cluster") // wfarchive's own parameter
	conn, err := clickhouse.Open(options)
	return closeAtEnd(t, conn, err)
}

func openRedis(t testing.TB, address string) *redis.Client {
	t.Helper()
	options, err := redis.ParseURL(address)
	require.NoError(t, err)
	return closeAtEnd(t, redis.NewClient(options), nil)
}

func closeAtEnd[C io.Closer](t testing.TB, opened C, err error) C {
	t.Helper()
	require.NoError(t, err)
	cleanup(t, func(context.Context) error { return opened.Close() })
	return opened
}
