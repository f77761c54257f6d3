package testenv

import (
	"fmt"
	"testing"

	"wfarchive/internal/dev/stack"
	"wfarchive/internal/engine"
	"wfarchive/internal/freeport"
)

// PrivateCluster starts two ClickHouse servers. Each knows them as the two
// shards of the cluster "pair", and as the two replicas of "mirror".
func PrivateCluster(t testing.TB) []*stack.Server {
	t.Helper()
	var ports []freeport.Port
	var replicas []any
	for range 2 {
		port, err := freeport.Reserve()
		ports = append(ports, closeAtEnd(t, port, err))
		replicas = append(replicas, fmt.Sprintf("<replica><host>127.0.0.1</host><port>%d</port><user>%s</user><password>%s</password></replica>",
			port.Number, engine.User, stack.Password))
	}
	config := fmt.Sprintf(`<remote_servers>
		<pair><shard>%[1]s</shard><shard>%[2]s</shard></pair>
		<mirror><shard><internal_replication>true</internal_replication>%[1]s%[2]s</shard></mirror>
	</remote_servers>`, replicas...)
	var servers []*stack.Server
	for _, port := range ports {
		servers = append(servers, PrivateClickHouse(t, engine.Options{Port: port.Number, Config: config}))
	}
	return servers
}
