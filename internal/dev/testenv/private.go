package testenv

import (
	"testing"

	"wfarchive/internal/dev/stack"
	"wfarchive/internal/engine"
)

// PrivateMySQL starts a MySQL whose URL names an empty database.
func PrivateMySQL(t testing.TB, args ...string) *stack.Server {
	t.Helper()
	server, err := stack.StartMySQL(t.Context(), args...)
	return closeAtEnd(t, server, err)
}

// PrivateMariaDB starts a MariaDB whose URL names an empty database.
func PrivateMariaDB(t testing.TB, args ...string) *stack.Server {
	t.Helper()
	server, err := stack.StartMariaDB(t.Context(), args...)
	return closeAtEnd(t, server, err)
}

// PrivateMongo starts a replica set of one member.
func PrivateMongo(t testing.TB, args ...string) *stack.Server {
	t.Helper()
	server, err := stack.StartMongo(t.Context(), args...)
	return closeAtEnd(t, server, err)
}

// PrivateMongoSet starts a replica set that can fail over.
func PrivateMongoSet(t testing.TB, members int, args ...string) *stack.MongoSet {
	t.Helper()
	set, err := stack.StartMongoSet(t.Context(), members, args...)
	return closeAtEnd(t, set, err)
}

// PrivateMongoStandalone starts a MongoDB that has no change streams.
func PrivateMongoStandalone(t testing.TB, args ...string) *stack.Server {
	t.Helper()
	server, err := stack.StartMongoStandalone(t.Context(), args...)
	return closeAtEnd(t, server, err)
}

// PrivateClickHouse starts a ClickHouse.
func PrivateClickHouse(t testing.TB, opts engine.Options) *stack.Server {
	t.Helper()
	server, err := stack.StartClickHouse(t.Context(), opts)
	return closeAtEnd(t, server, err)
}

// PrivateKafka starts a Kafka broker.
func PrivateKafka(t testing.TB, opts stack.KafkaOptions) *stack.Server {
	t.Helper()
	server, err := stack.StartKafka(t.Context(), opts)
	return closeAtEnd(t, server, err)
}

// PrivateRedis starts a Redis.
func PrivateRedis(t testing.TB, args ...string) *stack.Server {
	t.Helper()
	server, err := stack.StartRedis(t.Context(), args...)
	return closeAtEnd(t, server, err)
}

// PrivateS3 starts an S3 server.
func PrivateS3(t testing.TB) *stack.Server {
	t.Helper()
	server, err := stack.StartS3(t.Context())
	return closeAtEnd(t, server, err)
}
