package testenv

import (
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

func split(t *testing.T, address string) (server *url.URL, name string) {
	t.Helper()
	server, err := url.Parse(address)
	require.NoError(t, err)
	return server, server.Path[1:]
}

func TestSQLDatabasesAreRemoved(t *testing.T) {
	var mysqlURL, clickhouseURL string
	t.Run("use", func(t *testing.T) {
		mysqlURL, clickhouseURL = MySQL(t), ClickHouse(t)
		require.NoError(t, OpenMySQL(t, mysqlURL).Ping())
		server, name := split(t, clickhouseURL)
		require.NoError(t, OpenClickHouse(t, withPath(*server, "")).Exec(t.Context(), "CREATE DATABASE "+name))
	})
	require.ErrorContains(t, OpenMySQL(t, mysqlURL).Ping(), "Unknown database")
	require.ErrorContains(t, OpenClickHouse(t, clickhouseURL).Exec(t.Context(), "SHOW TABLES"), "does not exist")
}

func TestMongoDatabaseIsRemoved(t *testing.T) {
	client, err := mongo.Connect(options.Client().ApplyURI(Mongo(t)))
	require.NoError(t, err)
	cleanup(t, client.Disconnect)
	var name string
	t.Run("use", func(t *testing.T) {
		_, name = split(t, Mongo(t))
		require.NoError(t, client.Database(name).CreateCollection(t.Context(), "c"))
	})
	names, err := client.ListDatabaseNames(t.Context(), bson.D{})
	require.NoError(t, err)
	require.NotContains(t, names, name)
}

func TestKafkaTopicsAreRemovedByPrefix(t *testing.T) {
	server, kept := split(t, Kafka(t))
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(server.Host), kgo.MetadataMinAge(10*time.Millisecond))
	require.NoError(t, err)
	defer admin.Close()
	awaitTopics := func(want func(kadm.TopicDetails) bool) {
		require.Eventually(t, func() bool {
			topics, err := admin.ListTopics(t.Context())
			return err == nil && want(topics)
		}, time.Minute, 20*time.Millisecond)
	}
	var name string
	t.Run("use", func(t *testing.T) {
		_, name = split(t, Kafka(t))
		_, err := admin.CreateTopics(t.Context(), 1, 1, nil, kept, name, name+".state")
		require.NoError(t, err)
		awaitTopics(func(topics kadm.TopicDetails) bool { return topics.Has(name) && topics.Has(name+".state") })
	})
	awaitTopics(func(topics kadm.TopicDetails) bool {
		return topics.Has(kept) && !topics.Has(name) && !topics.Has(name+".state")
	})
}

func TestRedisDatabasesAreSeparate(t *testing.T) {
	first, second := openRedis(t, Redis(t)), openRedis(t, Redis(t))
	require.NoError(t, first.Set(t.Context(), "key", "value", 0).Err())
	size, err := second.DBSize(t.Context()).Result()
	require.NoError(t, err)
	require.Zero(t, size)
}
