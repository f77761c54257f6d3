package stack

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"wfarchive/internal/freeport"
)

const (
	mongoPackage = "mongodb=8.0.23"
	replicaSet   = "rs0"
)

var hello = bson.D{{Key: "hello", Value: 1}}

// StartMongo starts a replica set of one member, which has change streams.
func StartMongo(ctx context.Context, args ...string) (*Server, error) {
	set, err := StartMongoSet(ctx, 1, args...)
	if err != nil {
		return nil, err
	}
	member := set.Members[0]
	member.url = set.URL()
	return member, nil
}

// StartMongoStandalone starts a server outside any replica set.
func StartMongoStandalone(ctx context.Context, args ...string) (*Server, error) {
	bin, err := Conda(ctx, mongoPackage)
	if err != nil {
		return nil, err
	}
	return StartProgram(ctx, "mongodb", 1, func(dir string, ports []freeport.Port) (Program, error) {
		address := fmt.Sprintf("mongodb://%s/%s?directConnection=true", ports[0].Addr(), SourceDatabase)
		return Program{
			URL: address,
			Command: append([]string{
				filepath.Join(bin, "mongod"), "--dbpath", dir, "--bind_ip", "127.0.0.1", "--port", strconv.Itoa(ports[0].Number),
				"--nounixsocket", "--quiet", "--wiredTigerCacheSizeGB", "0.5",
				"--setParameter", "diagnosticDataCollectionEnabled=false", "--setParameter", "shutdownTimeoutMillisForSignaledShutdown=0",
			}, args...),
			Ready: func(ctx context.Context) error { return mongoAdmin(ctx, ports[0].Addr(), hello).Err() },
		}, nil
	})
}

// MongoSet is a replica set. Each member's URL reaches that member alone.
type MongoSet struct {
	Members []*Server
}

// StartMongoSet starts a replica set and waits for its primary.
func StartMongoSet(ctx context.Context, members int, args ...string) (_ *MongoSet, err error) {
	set := &MongoSet{}
	defer func() {
		if err != nil {
			err = errors.Join(err, set.Close())
		}
	}()
	var hosts bson.A
	for id := range members {
		member, err := StartMongoStandalone(ctx, append([]string{"--replSet", replicaSet}, args...)...)
		if err != nil {
			return nil, err
		}
		set.Members = append(set.Members, member)
		hosts = append(hosts, bson.M{"_id": id, "host": member.Addr()})
	}
	config := bson.M{"_id": replicaSet, "members": hosts, "settings": bson.M{"electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 500}}
	if err := mongoAdmin(ctx, set.Members[0].Addr(), bson.D{{Key: "replSetInitiate", Value: config}}).Err(); err != nil {
		return nil, fmt.Errorf("initiate the replica set: %w", err)
	}
	if _, err := set.Primary(ctx); err != nil {
		return nil, err
	}
	return set, nil
}

// URL names every member.
func (m *MongoSet) URL() string {
	hosts := make([]string, len(m.Members))
	for i, member := range m.Members {
		hosts[i] = member.Addr()
	}
	return fmt.Sprintf("mongodb://%s/%s?replicaSet=%s", strings.Join(hosts, ","), SourceDatabase, replicaSet)
}

// Primary waits until a member takes writes, and returns it.
func (m *MongoSet) Primary(ctx context.Context) (primary *Server, err error) {
	err = await(ctx, func(ctx context.Context) error {
		for _, member := range m.Members {
			if member.PID() != 0 && isPrimary(ctx, member) {
				primary = member
				return nil
			}
		}
		return errors.New("the replica set has no primary")
	})
	return primary, err
}

// Close kills every member and removes its data.
func (m *MongoSet) Close() error { return closeAll(m.Members...) }

func isPrimary(ctx context.Context, member *Server) bool {
	var state struct {
		Writable bool `bson:"isWritablePrimary"`
	}
	return mongoAdmin(ctx, member.Addr(), hello).Decode(&state) == nil && state.Writable
}

// mongoAdmin runs a command on one server, whatever its state in its set.
func mongoAdmin(ctx context.Context, addr string, command bson.D) *mongo.SingleResult {
	client, err := mongo.Connect(options.Client().SetHosts([]string{addr}).SetDirect(true))
	if err != nil {
		return mongo.NewSingleResultFromDocument(bson.D{}, err, nil)
	}
	defer client.Disconnect(ctx) //nolint:errcheck // The answer is already in hand.
	return client.Database("admin").RunCommand(ctx, command)
}
