// Package stack runs real servers on loopback for tests, the demo and
// benchmarks. It fetches pinned versions on first use, and leaves no process
// or file behind, even when its own process is killed.
package stack

import (
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"wfarchive/internal/engine"
)

const (
	// Password is that of MySQL's root, of ClickHouse and of Redis.
	Password = "local-dev-password"
	// SourceDatabase is the database that MySQL and MongoDB URLs name.
	SourceDatabase = "wfchat"
)

// Kind is one of the five servers of a Stack.
type Kind struct {
	// Variable holds the server's URL for wfarchive and for developers.
	Variable string
	// TestVariable holds it for tests. They never read Variable, which may name a production server.
	TestVariable string
	// Start starts one with default settings.
	Start func(context.Context) (*Server, error)
}

// The kinds of server.
var (
	MySQL = &Kind{"WFARCHIVE_SOURCE_URL", "DEVSTACK_MYSQL_URL", func(ctx context.Context) (*Server, error) {
		return StartMySQL(ctx, "--max-connections=1000")
	}}
	Kafka = &Kind{"WFARCHIVE_STREAM_URL", "DEVSTACK_KAFKA_URL", func(ctx context.Context) (*Server, error) {
		return StartKafka(ctx, KafkaOptions{})
	}}
	ClickHouse = &Kind{"WFARCHIVE_CLICKHOUSE_URL", "DEVSTACK_CLICKHOUSE_URL", func(ctx context.Context) (*Server, error) {
		return StartClickHouse(ctx, engine.Options{QueryLog: true})
	}}
	Redis = &Kind{"WFARCHIVE_REDIS_URL", "DEVSTACK_REDIS_URL", func(ctx context.Context) (*Server, error) {
		return StartRedis(ctx)
	}}
	Mongo = &Kind{"MONGO_URL", "DEVSTACK_MONGO_URL", func(ctx context.Context) (*Server, error) {
		return StartMongo(ctx)
	}}

	// Kinds lists them all.
	Kinds = []*Kind{MySQL, Kafka, ClickHouse, Redis, Mongo}
)

// Stack is a group of running servers.
type Stack map[*Kind]*Server

// Start starts one server of each kind, all at once.
func Start(ctx context.Context, kinds ...*Kind) (Stack, error) {
	servers := make([]*Server, len(kinds))
	group, ctx := errgroup.WithContext(ctx)
	for i, kind := range kinds {
		group.Go(func() (err error) {
			servers[i], err = kind.Start(ctx)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, errors.Join(err, closeAll(servers...))
	}
	stack := Stack{}
	for i, kind := range kinds {
		stack[kind] = servers[i]
	}
	return stack, nil
}

// Close kills the servers and removes their data.
func (s Stack) Close() error { return closeAll(slices.Collect(maps.Values(s))...) }

func closeAll(servers ...*Server) (err error) {
	for _, server := range servers {
		if server != nil {
			err = errors.Join(err, server.Close())
		}
	}
	return err
}
