package peer

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"wfarchive/internal/dev/stack"
	"wfarchive/internal/freeport"
)

var debeziumArtifacts = []string{
	"org.apache.kafka:connect-runtime:4.4.0", "io.debezium:debezium-connector-mysql:3.7.1.Final", "org.slf4j:slf4j-simple:1.7.36",
}

// workerProperties takes the broker's address, then the worker's own. The
// producer waits for all replicas, as ours does.
const workerProperties = `bootstrap.servers=%s
listeners=http://%s
offset.storage.file.filename=offsets
plugin.discovery=service_load
key.converter=org.apache.kafka.connect.json.JsonConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
key.converter.schemas.enable=false
value.converter.schemas.enable=false
producer.acks=all
producer.batch.size=524288
producer.linger.ms=50
producer.compression.type=lz4
producer.buffer.memory=134217728
`

// Debezium is a Kafka Connect worker. It keeps its compiled code from one run to the next.
type Debezium struct {
	*stack.Server
	kafka *kadm.Client
}

// StartDebezium starts a standalone worker with no connector.
func StartDebezium(ctx context.Context, broker string, kafka *kadm.Client) (*Debezium, error) {
	java, err := stack.Java.Path()
	if err != nil {
		return nil, err
	}
	classPath, err := stack.Maven(ctx, debeziumArtifacts...)
	if err != nil {
		return nil, err
	}
	server, err := stack.StartProgram(ctx, "debezium", 1, func(dir string, ports []freeport.Port) (stack.Program, error) {
		url := "http://" + ports[0].Addr()
		return stack.Program{
			URL: url,
			Command: []string{
				java, "-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "-XX:-UsePerfData", "-Djava.io.tmpdir=" + dir,
				"-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", classPath,
				"org.apache.kafka.connect.cli.ConnectStandalone", "worker.properties",
			},
			Ready: func(ctx context.Context) error { return rest(ctx, http.MethodGet, url+"/connectors", nil, nil) },
		}, os.WriteFile(filepath.Join(dir, "worker.properties"), fmt.Appendf(nil, workerProperties, broker, ports[0].Addr()), 0o600)
	})
	if err != nil {
		return nil, err
	}
	return &Debezium{server, kafka}, nil
}

// Stream times the first rows of the binary log after a position.
func (d *Debezium) Stream(ctx context.Context, source *stack.Server, from Position, rows int64) (float64, error) {
	// In this mode it reads the tables' columns, copies no rows, and goes on from its offset.
	rate, _, err := d.run(ctx, source, rows, map[string]any{"snapshot.mode": "recovery"}, map[string]any{"file": from.Name, "pos": from.Pos})
	return rate, err
}

// Snapshot times the copy of tables that hold exactly this many rows.
func (d *Debezium) Snapshot(ctx context.Context, source *stack.Server, rows int64) (float64, error) {
	rate, records, err := d.run(ctx, source, rows, map[string]any{"snapshot.mode": "initial_only", "snapshot.max.threads": runtime.NumCPU()}, nil)
	if err == nil && records != rows {
		err = fmt.Errorf("the snapshot gave %d records for %d rows", records, rows)
	}
	return rate, err
}

// connectorSettings route all tables to one topic, which gives the producer full batches.
func (d *Debezium) connectorSettings(name string, source *stack.Server) map[string]any {
	host, port, _ := net.SplitHostPort(source.Addr())
	return map[string]any{
		"connector.class": "io.debezium.connector.mysql.MySqlConnector", "topic.prefix": name,
		"database.hostname": host, "database.port": port, "database.user": "root", "database.password": stack.Password,
		"database.server.id": replicaID(), "database.include.list": stack.SourceDatabase, "database.ssl.mode": "disabled",
		"driver.allowPublicKeyRetrieval": true,

		"schema.history.internal":               "io.debezium.storage.file.history.FileSchemaHistory",
		"schema.history.internal.file.filename": filepath.Join(d.Dir(), name),

		"max.batch.size": 16384, "max.queue.size": 65536, "poll.interval.ms": 10,
		"include.schema.changes": false, "tombstones.on.delete": false, "extended.headers.enabled": false,

		"transforms": "route", "transforms.route.type": "org.apache.kafka.connect.transforms.RegexRouter",
		"transforms.route.regex": ".*", "transforms.route.replacement": name,
	}
}

func (d *Debezium) run(ctx context.Context, source *stack.Server, rows int64, mode, offset map[string]any) (rate float64, records int64, err error) {
	name := "debezium_" + rand.Text()[:8]
	if _, err := d.kafka.CreateTopic(ctx, 4, 1, nil, name); err != nil {
		return 0, 0, err
	}
	connector, settings := d.URL()+"/connectors/"+name, d.connectorSettings(name, source)
	maps.Copy(settings, mode)
	defer func() {
		removed := rest(ctx, http.MethodDelete, connector, nil, nil)
		_, deleted := d.kafka.DeleteTopics(ctx, name)
		if err == nil {
			err = errors.Join(removed, deleted)
		}
	}()
	err = rest(ctx, http.MethodPost, d.URL()+"/connectors", map[string]any{"name": name, "config": settings, "initial_state": "STOPPED"}, nil)
	if err == nil && offset != nil {
		offsets := []any{map[string]any{"partition": map[string]string{"server": name}, "offset": offset}}
		err = rest(ctx, http.MethodPatch, connector+"/offsets", map[string]any{"offsets": offsets}, nil)
	}
	if err == nil {
		err = rest(ctx, http.MethodPut, connector+"/resume", nil, nil)
	}
	if err != nil {
		return 0, 0, err
	}
	movedAt := time.Now()
	rate, err = steadyRate(ctx, rows, patience, 50*time.Millisecond, func() (int64, error) {
		ends, err := d.kafka.ListEndOffsets(ctx, name)
		before := records
		records = 0
		ends.Each(func(end kadm.ListedOffset) { records += max(end.Offset, 0) })
		if records > before {
			movedAt = time.Now()
		} else if err == nil && time.Since(movedAt) > 3*time.Second {
			movedAt, err = time.Now(), taskFailure(ctx, connector)
		}
		return records, err
	})
	return rate, records, err
}

func taskFailure(ctx context.Context, connector string) error {
	var status struct{ Tasks []struct{ Trace string } }
	err := rest(ctx, http.MethodGet, connector+"/status", nil, &status)
	for _, task := range status.Tasks {
		if task.Trace != "" {
			return fmt.Errorf("the connector failed: %.3000s", task.Trace)
		}
	}
	return err
}

// rest calls the worker's API. The request and the reply may each be nil.
func rest(ctx context.Context, method, url string, request, reply any) (err error) {
	var body []byte
	if request != nil {
		if body, err = json.Marshal(request); err != nil {
			return err
		}
	}
	call, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	call.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(call)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		complaint, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s %s answered %s: %s", method, url, response.Status, complaint)
	}
	if reply == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(reply)
}
