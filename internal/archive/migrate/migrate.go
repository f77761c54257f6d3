// Package migrate makes an archive's tables and brings them up to date, on one server or a cluster.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/pressly/goose/v3"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
)

const (
	migrationsTable = "migrations"
	latestVersion   = math.MaxInt64
	// lookTimeout bounds the wait for the servers. A migration takes as long as the archive's size needs.
	lookTimeout = time.Minute
)

// Open connects, and creates or migrates the database as needed.
func Open(ctx context.Context, rawURL string) (*archive.Archive, error) {
	a, err := archive.Connect(rawURL)
	if err != nil {
		return nil, err
	}
	err = Run(ctx, a)
	if err == nil {
		err = a.AwaitAllReplicas(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

// Run creates the database and brings its tables up to date, on every server of a cluster.
func Run(ctx context.Context, store *archive.Archive) error {
	// Roles that start together can meet each other's work half done.
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		brief, cancel := context.WithTimeout(ctx, lookTimeout)
		defer cancel()
		a, err := InspectServers(brief, store)
		if err == nil {
			err = a.refuseHalfRestored()
		}
		if err != nil {
			return struct{}{}, backoff.Permanent(err)
		}
		err = a.migrate(ctx, latestVersion)
		if fault.IsHalt(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(200*time.Millisecond)), backoff.WithMaxTries(8), backoff.WithMaxElapsedTime(0))
	return err
}

func (a *Servers) migrate(ctx context.Context, version int64) error {
	agreed, err := a.agreedLayout()
	if err != nil {
		return err
	}
	if version >= newBodiesVersion && slices.ContainsFunc(a.servers, a.needsUpgrade) {
		if err := a.checkUpgrade(ctx); err != nil {
			return err
		}
		if err := a.migrateServers(ctx, &agreed, newBodiesVersion); err != nil {
			return err
		}
		if err := a.upgradeBodies(ctx); err != nil {
			return err
		}
	}
	return a.migrateServers(ctx, &agreed, version)
}

func (a *Servers) migrateServers(ctx context.Context, agreed *layout, version int64) error {
	for _, s := range a.servers {
		if err := a.migrateServer(ctx, s, agreed, version); err != nil {
			return fmt.Errorf("migrate %s/%s: %w", s.addresses[0], a.Database(), err)
		}
	}
	return nil
}

func (a *Servers) migrateServer(ctx context.Context, s server, agreed *layout, version int64) error {
	if len(s.tables) == 0 {
		if err := a.createDatabase(ctx, s); err != nil {
			return err
		}
	}
	if a.Cluster != "" && s.layout.ID == "" {
		if err := a.On(s.addresses, func(conn *clickhouse.Client) error { return a.spread(ctx, conn, agreed, s.shard) }); err != nil {
			return err
		}
	}
	m := member{layout: *agreed, shard: s.shard}
	if a.Shards.Replicas() > 1 {
		m.replica = s.addresses[0]
	}
	migrations, err := m.migrations()
	if err != nil {
		return err
	}
	return a.runMigrations(ctx, s, migrations, version)
}

func (a *Servers) createDatabase(ctx context.Context, s server) error {
	return a.OnSystem(s.addresses, func(conn *clickhouse.Client) error {
		// An account that was given an empty database need not be allowed to create one.
		if exists, err := clickhouse.One[uint8](ctx, conn, "EXISTS DATABASE "+clickhouse.Name(a.Database())); err != nil || exists == 1 {
			return err
		}
		return conn.Exec(ctx, "CREATE DATABASE IF NOT EXISTS "+clickhouse.Name(a.Database()))
	})
}

func (a *Servers) runMigrations(ctx context.Context, s server, migrations []*goose.Migration, version int64) (err error) {
	db := a.OpenSQL(s.addresses)
	defer func() { err = errors.Join(err, db.Close()) }()
	migrator, err := goose.NewProvider(goose.DialectClickHouse, db, nil, goose.WithTableName(migrationsTable), goose.WithGoMigrations(migrations...))
	if err != nil {
		return err
	}
	current, known, err := migrator.GetVersions(ctx)
	if err != nil {
		return err
	}
	if version != latestVersion {
		current = version
	}
	if current > known {
		return fault.UpgradeNeeded.Haltf("upgrade wfarchive", "the tables are at version %d and this release knows %d", current, known)
	}
	_, err = migrator.UpTo(ctx, version)
	return err
}

// restoreMarker exists from before a restore's first table until after its last row. No role starts beside it.
const restoreMarker = "unfinished_restore"

func (s server) restoring() bool { return s.has(restoreMarker) }

func (a *Servers) refuseHalfRestored() error {
	if slices.ContainsFunc(a.servers, server.restoring) {
		return fault.RestoreUnfinished.Haltf("wait for it, or run `wfarchive restore` again", "a restore into %s has not finished", a)
	}
	return nil
}

// CheckRestore halts unless every server answers, and holds nothing or an unfinished restore.
func (a *Servers) CheckRestore() error {
	if len(a.servers) < a.configured() {
		return fault.Haltf("start them all", "some servers of cluster %s do not answer", a.Cluster)
	}
	if !a.servers[0].restoring() && slices.ContainsFunc(a.servers, func(s server) bool { return len(s.tables) > 0 }) {
		return fault.Haltf("name a new database in WFARCHIVE_CLICKHOUSE_URL, or a new WFARCHIVE_DATA_DIR",
			"%s has tables, and a restore writes over nothing", a)
	}
	return nil
}

// BeginRestore leaves marked databases with empty tables of a backup's version.
func (a *Servers) BeginRestore(ctx context.Context, version int64) error {
	for i, s := range a.servers {
		if err := a.createDatabase(ctx, s); err != nil {
			return err
		}
		statements := []string{"CREATE VIEW IF NOT EXISTS " + restoreMarker + " AS SELECT 1"}
		for _, table := range s.tables {
			if table != restoreMarker {
				statements = append(statements, "DROP TABLE "+clickhouse.Name(table)+" SYNC SETTINGS max_table_size_to_drop = 0")
			}
		}
		if err := a.execOn(ctx, s, statements...); err != nil {
			return fmt.Errorf("prepare %s: %w", a, err)
		}
		a.servers[i] = server{addresses: s.addresses, shard: s.shard}
	}
	return a.migrate(ctx, version)
}

// EndRestore takes the marks off, and brings the tables up to date.
func (a *Servers) EndRestore(ctx context.Context) error {
	// The first server's marker goes last, because it is what allows a new start.
	for _, s := range slices.Backward(a.servers) {
		if err := a.execOn(ctx, s, "DROP VIEW "+restoreMarker); err != nil {
			return err
		}
	}
	return Run(ctx, a.Archive)
}

func (a *Servers) execOn(ctx context.Context, s server, statements ...string) error {
	return a.PatientlyOn(s.addresses, func(conn *clickhouse.Client) error { return conn.ExecAll(ctx, statements...) })
}
