package stack_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"wfarchive/internal/dev/stack"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/engine"
	"wfarchive/internal/freeport"
)

// ownerVariable turns the test binary into a process that owns servers.
const ownerVariable = "STACK_TEST_OWNER"

var ownedKinds = []*stack.Kind{stack.Redis, stack.ClickHouse}

func TestMain(m *testing.M) {
	engine.RunIfChild()
	if os.Getenv(ownerVariable) == "" {
		m.Run()
		return
	}
	servers, err := stack.Start(context.Background(), ownedKinds...)
	if err != nil {
		panic(err)
	}
	defer servers.Close()
	for _, server := range servers {
		fmt.Printf("%s %q\n", server.Addr(), server.Dir())
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func gone(addr, dir string) bool {
	if conn, err := net.Dial("tcp", addr); err == nil {
		conn.Close()
		return false
	}
	_, err := os.Stat(dir)
	return os.IsNotExist(err)
}

func TestNothingOutlivesAKilledOwner(t *testing.T) {
	t.Parallel()
	owner := exec.CommandContext(t.Context(), os.Args[0])
	owner.Env = append(os.Environ(), ownerVariable+"=1")
	_, err := owner.StdinPipe()
	require.NoError(t, err)
	output, err := owner.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, owner.Start())

	dirs := map[string]string{}
	lines := bufio.NewReader(output)
	for range ownedKinds {
		var addr, dir string
		_, err := fmt.Fscanf(lines, "%s %q\n", &addr, &dir)
		require.NoError(t, err)
		require.False(t, gone(addr, dir))
		dirs[addr] = dir
	}
	require.NoError(t, owner.Process.Kill())
	require.Error(t, owner.Wait())
	for addr, dir := range dirs {
		require.Eventually(t, func() bool { return gone(addr, dir) }, time.Minute, 20*time.Millisecond, dir)
	}
}

func TestCloseLeavesNothing(t *testing.T) {
	t.Parallel()
	server := testenv.PrivateRedis(t)
	require.NoError(t, server.Restart(t.Context()))
	require.NoError(t, server.Close())
	require.True(t, gone(server.Addr(), server.Dir()))
}

func TestFailedStartShowsTheLog(t *testing.T) {
	t.Parallel()
	_, err := stack.StartRedis(t.Context(), "--no-such-setting", "1")
	require.ErrorContains(t, err, "no-such-setting")
}

func TestMySQLKeepsDataAndIdentityAcrossAKill(t *testing.T) {
	t.Parallel()
	server := testenv.PrivateMySQL(t, "--gtid-mode=ON", "--enforce-gtid-consistency=ON")
	db := testenv.OpenMySQL(t, server.URL())
	var uuid, otherUUID, executed string
	_, err := db.Exec("CREATE TABLE t (n INT); INSERT INTO t VALUES (1)")
	require.NoError(t, err)
	require.NoError(t, db.QueryRow("SELECT @@server_uuid").Scan(&uuid))
	require.NoError(t, testenv.OpenMySQL(t, testenv.MySQL(t)).QueryRow("SELECT @@server_uuid").Scan(&otherUUID))
	require.NotEqual(t, otherUUID, uuid)

	server.Kill()
	require.Error(t, db.Ping())
	require.NoError(t, server.Restart(t.Context()))
	require.NoError(t, db.QueryRow("SELECT @@gtid_executed FROM t").Scan(&executed))
	require.Equal(t, uuid+":1-2", executed)
}

func TestMariaDBWritesARowBinlog(t *testing.T) {
	t.Parallel()
	db := testenv.OpenMySQL(t, testenv.PrivateMariaDB(t).URL())
	var format string
	require.NoError(t, db.QueryRow("SELECT @@binlog_format FROM DUAL WHERE @@log_bin AND @@version LIKE '%MariaDB%'").Scan(&format))
	require.Equal(t, "ROW", format)
}

func TestMongoSetFailsOver(t *testing.T) {
	t.Parallel()
	set := testenv.PrivateMongoSet(t, 3)
	first, err := set.Primary(t.Context())
	require.NoError(t, err)
	first.Kill()
	second, err := set.Primary(t.Context())
	require.NoError(t, err)
	require.NotSame(t, first, second)
}

func TestKafkaAdvertisesAProxyAndKeepsTopicsAcrossAKill(t *testing.T) {
	t.Parallel()
	proxy, err := freeport.Reserve()
	require.NoError(t, err)
	defer proxy.Close()
	server := testenv.PrivateKafka(t, stack.KafkaOptions{Advertise: proxy.Addr()})
	require.Contains(t, server.URL(), proxy.Addr())

	// The dialer stands in for the proxy.
	var proxied atomic.Bool
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(server.Addr()), kgo.Dialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr == proxy.Addr() {
			proxied.Store(true)
		}
		return new(net.Dialer).DialContext(ctx, network, server.Addr())
	}))
	require.NoError(t, err)
	defer admin.Close()
	_, err = admin.CreateTopic(t.Context(), 1, 1, nil, "kept")
	require.NoError(t, err)
	require.True(t, proxied.Load())

	server.Kill()
	require.NoError(t, server.Restart(t.Context()))
	topics, err := admin.ListTopics(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{"kept"}, topics.Names())
}
