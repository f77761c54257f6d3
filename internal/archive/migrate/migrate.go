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
		var exists uint8
		if err := conn.QueryRow(ctx, "EXISTS DATABASE "+clickhouse.Name(a.Database())).Scan(&exists); err != nil || exists == 1 {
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
