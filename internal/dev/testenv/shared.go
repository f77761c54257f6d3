// Package testenv gives tests real servers.
//
// MySQL, Mongo, ClickHouse, Kafka and Redis each return a URL that no other
// test uses, on a shared server, and remove what it names when the test ends.
// The shared servers are those of `devstack exec`, else those of `make up`,
// else started for this process. The Private functions start a server that
// one test may restart or configure.
package testenv

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"wfarchive/internal/dev/stack"
)

const (
	cleanupTimeout = time.Minute
	// redisLease frees the database of a test that was killed.
	redisLease = time.Hour
)

var (
	sharedURLs = map[*stack.Kind]func() (string, error){}
	// ownServers keeps servers reachable: collecting one would close the pipe that keeps it alive.
	ownServers sync.Map
)

func init() {
	for _, kind := range stack.Kinds {
		sharedURLs[kind] = sync.OnceValues(func() (string, error) { return findOrStart(kind) })
	}
}

func findOrStart(kind *stack.Kind) (string, error) {
	if address := os.Getenv(kind.TestVariable); address != "" {
		return address, nil
	}
	if state, err := stack.FindState(); err == nil {
		if running, err := state.Running(); err == nil && running != nil && len(running.URLs) > 0 {
			return running.URLs[kind.TestVariable], nil
		}
	}
	server, err := kind.Start(context.Background())
	if err != nil {
		return "", err
	}
	ownServers.Store(kind, server)
	return server.URL(), nil
}

// MySQL returns the URL of a new, empty database.
func MySQL(t testing.TB) string {
	t.Helper()
	server, name := shared(t, stack.MySQL), uniqueName()
	db := OpenMySQL(t, withPath(server, ""))
	db.SetMaxIdleConns(0)
	_, err := db.ExecContext(t.Context(), "CREATE DATABASE "+name)
	require.NoError(t, err)
	cleanup(t, func(ctx context.Context) error {
		_, err := db.ExecContext(ctx, "DROP DATABASE IF EXISTS "+name)
		return err
	})
	return withPath(server, name)
}

// Mongo returns the URL of an unused database on a replica set.
func Mongo(t testing.TB) string {
	t.Helper()
	server, name := shared(t, stack.Mongo), uniqueName()
	cleanup(t, func(ctx context.Context) error {
		client, err := mongo.Connect(options.Client().ApplyURI(server.String()))
		if err != nil {
			return err
		}
		return errors.Join(client.Database(name).Drop(ctx), client.Disconnect(ctx))
	})
	return withPath(server, name)
}

// ClickHouse returns the URL of a database that does not exist yet.
func ClickHouse(t testing.TB) string {
	t.Helper()
	server, name := shared(t, stack.ClickHouse), uniqueName()
	conn := OpenClickHouse(t, withPath(server, ""))
	cleanup(t, func(ctx context.Context) error { return conn.Exec(ctx, "DROP DATABASE IF EXISTS "+name+" SYNC") })
	return withPath(server, name)
}

// Kafka returns the URL of a topic that does not exist yet. Every topic whose
// name starts with that topic's is removed at the end.
func Kafka(t testing.TB) string {
	t.Helper()
	server, name := shared(t, stack.Kafka), uniqueName()
	cleanup(t, func(ctx context.Context) error {
		admin, err := kadm.NewOptClient(kgo.SeedBrokers(server.Host))
		if err != nil {
			return err
		}
		defer admin.Close()
		topics, err := admin.ListTopics(ctx)
		if err != nil {
			return err
		}
		ours := slices.DeleteFunc(topics.Names(), func(topic string) bool { return !strings.HasPrefix(topic, name) })
		_, err = admin.DeleteTopics(ctx, ours...)
		return err
	})
	return withPath(server, name)
}

// Redis returns the URL of an empty numbered database.
func Redis(t testing.TB) string {
	t.Helper()
	server := shared(t, stack.Redis)
	// Database 0 is the developer's, and database 1 records who has the others.
	leases := openRedis(t, withPath(server, "1"))
	for number := 2; number < stack.RedisDatabases; number++ {
		name := strconv.Itoa(number)
		leased, err := leases.SetNX(t.Context(), name, t.Name(), redisLease).Result()
		require.NoError(t, err)
		if !leased {
			continue
		}
		client := openRedis(t, withPath(server, name))
		require.NoError(t, client.FlushDB(t.Context()).Err())
		cleanup(t, func(ctx context.Context) error {
			return errors.Join(client.FlushDB(ctx).Err(), leases.Del(ctx, name).Err())
		})
		return withPath(server, name)
	}
	t.Fatal("every Redis database is in use by a test")
	return ""
}

func shared(t testing.TB, kind *stack.Kind) url.URL {
	t.Helper()
	address, err := sharedURLs[kind]()
	require.NoError(t, err)
	server, err := url.Parse(address)
	require.NoError(t, err)
	return *server
}

func uniqueName() string { return "test_" + strings.ToLower(rand.Text()[:12]) }

func withPath(server url.URL, name string) string {
	server.Path = "/" + name
	return server.String()
}

func cleanup(t testing.TB, remove func(context.Context) error) {
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
		defer cancel()
		if err := remove(ctx); err != nil {
			t.Errorf("clean up: %v", err)
		}
	})
}
