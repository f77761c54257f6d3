package peer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/stack"
	"wfarchive/internal/engine"
	"wfarchive/internal/freeport"
	"wfarchive/internal/toolcache"
)

const replicatorVersion = "0.1.16"

var python = toolcache.Program{Name: "python3", HowToGet: "install Python 3.9 or later with venv, for example with `apt-get install python3-venv`"}

// replicatorConfig ignores deletes, each of which would cost it a mutation.
const replicatorConfig = `mysql: {host: %[1]s, port: %[2]s, user: root, password: %[3]s}
clickhouse: {host: %[1]s, port: %[4]d, user: %[5]s, password: %[3]s}
binlog_replicator: {data_dir: %[7]q, records_per_file: 100000}
databases: %[6]s
tables: ['t_messages_*', 't_user_messages_*']
skip_initial_replication: true
ignore_deletes: true
log_level: warning
`

// replicaColumns are the source's, in its order. With no first copy, the replicator makes no tables itself.
var replicaColumns = map[store.Kind]string{
	store.Bodies: `id Int32, _mid Int64, _from String, _type Int8, _target String, _line Int32, _data String,
		_searchable_key Nullable(String), _dt DateTime64(3), _content_type Int32, _to Nullable(String)`,
	store.UserRows: `id Int32, _mid Int64, _uid String, _seq Int64, _dt DateTime64(3), _line Int32, _type Int8,
		_target String, _directing Bool, _cont_type Int32`,
}

// tetherScript kills its command when its own input ends, as it does however this process dies.
const tetherScript = `exec 3<&0; "$@" & command=$!; { read -r _ <&3; kill -s KILL $command; } >/dev/null 2>&1 & wait $command`

// Replicate times mysql-ch-replicator on the first rows of the binary log after a position.
func Replicate(ctx context.Context, source *stack.Server, from Position, rows int64) (float64, error) {
	program, err := fetchReplicator(ctx)
	if err != nil {
		return 0, err
	}
	httpPort, err := freeport.Reserve()
	if err != nil {
		return 0, err
	}
	defer httpPort.Close()
	clickhouse, err := stack.StartClickHouse(ctx, engine.Options{Config: fmt.Sprintf("<http_port>%d</http_port>", httpPort.Number)})
	if err != nil {
		return 0, err
	}
	defer clickhouse.Close()
	replica, err := migrate.Open(ctx, clickhouse.URL())
	if err != nil {
		return 0, err
	}
	defer replica.Close()
	statements := []string{"SYSTEM START LISTEN HTTP", "CREATE DATABASE " + stack.SourceDatabase}
	for _, table := range store.Tables(store.Bodies, store.UserRows) {
		statements = append(statements, fmt.Sprintf("CREATE TABLE %s.%s (%s, _version UInt64) ENGINE = ReplacingMergeTree(_version) ORDER BY id",
			stack.SourceDatabase, table, replicaColumns[table.Kind]))
	}
	for _, statement := range statements {
		if err := replica.Exec(ctx, statement); err != nil {
			return 0, err
		}
	}

	dir := clickhouse.Dir()
	spool := filepath.Join(dir, "binlog")
	host, port, _ := net.SplitHostPort(source.Addr())
	err = errors.Join(
		os.WriteFile(filepath.Join(dir, "config.yaml"),
			fmt.Appendf(nil, replicatorConfig, host, port, stack.Password, httpPort.Number, engine.User, stack.SourceDatabase, spool), 0o600),
		os.Mkdir(spool, 0o700),
		os.WriteFile(filepath.Join(spool, "state.json"),
			fmt.Appendf(nil, `{"last_seen_transaction": [%[1]q, %[2]d], "prev_last_seen_transaction": [%[1]q, %[2]d]}`, from.Name, from.Pos), 0o600))
	if err != nil {
		return 0, err
	}
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer tether(dir, fail, program, "db_replicator", "--db", stack.SourceDatabase)()
	// The writer starts at the reader's latest event, so it must be ready first.
	for {
		if _, err := os.Stat(filepath.Join(spool, stack.SourceDatabase, "state.pckl")); err == nil {
			break
		}
		select {
		case <-running.Done():
			return 0, context.Cause(running)
		case <-time.After(100 * time.Millisecond):
		}
	}
	defer tether(dir, fail, program, "binlog_replicator")()
	return steadyRate(running, rows, 30*time.Second, 100*time.Millisecond, func() (count int64, err error) {
		err = replica.QueryRow(ctx, "SELECT toInt64(sum(total_rows)) FROM system.tables WHERE database = ?", stack.SourceDatabase).Scan(&count)
		return count, err
	})
}

func fetchReplicator(ctx context.Context) (program string, err error) {
	dir, err := toolcache.Ensure(ctx, "mysql-ch-replicator-"+replicatorVersion, os.Stderr, func(dir string) error {
		if err := python.Run(ctx, dir, "-m", "venv", dir); err != nil {
			return err
		}
		// PyMySQL needs cryptography to log in to MySQL 8.
		pip := toolcache.Program{Name: filepath.Join(dir, "bin", "pip")}
		return pip.Run(ctx, dir, "install", "--quiet", "mysql-ch-replicator=="+replicatorVersion, "cryptography")
	})
	return filepath.Join(dir, "bin", "mysql_ch_replicator"), err
}

// tether runs a program that has no port until stop is called, and tells ended if it ends first.
func tether(dir string, ended func(error), command ...string) (stop func()) {
	process := exec.Command("sh", append([]string{"-c", tetherScript, "tether"}, command...)...)
	process.Dir = dir
	lifeline, _ := process.StdinPipe() // It fails only once the process has started, or with no descriptors left.
	done := make(chan struct{})
	go func() {
		defer close(done)
		output, err := process.CombinedOutput()
		ended(fmt.Errorf("%s ended (%w):\n%s", command[1], err, output[max(0, len(output)-3000):]))
	}()
	return func() {
		lifeline.Close()
		<-done
	}
}
