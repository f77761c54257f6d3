package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/pressly/goose/v3"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

const (
	migrationsTable = "migrations"
	latestVersion   = math.MaxInt64
	// lookTimeout bounds the wait for the servers. A migration takes as long as the archive's size needs.
	lookTimeout = time.Minute
)

// Migrate creates the database and brings its tables up to date, on every server of a cluster.
func (a *Archive) Migrate(ctx context.Context) error {
	// Roles that start together can meet each other's work half done.
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		brief, cancel := context.WithTimeout(ctx, lookTimeout)
		defer cancel()
		shards, servers, err := a.look(brief)
		if err == nil {
			err = a.refuseHalfRestored(servers)
		}
		if err != nil {
			return struct{}{}, backoff.Permanent(err)
		}
		err = a.migrate(ctx, shards, servers, latestVersion)
		if fault.IsHalt(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(200*time.Millisecond)), backoff.WithMaxTries(8), backoff.WithMaxElapsedTime(0))
	return err
}

func (a *Archive) migrate(ctx context.Context, shards clickhouse.Shards, servers []server, version int64) error {
	agreed, err := a.layoutOf(shards, servers)
	if err != nil {
		return err
	}
	if version >= newBodiesVersion && slices.ContainsFunc(servers, a.needsUpgrade) {
		if err := a.checkUpgrade(ctx, shards, servers); err != nil {
			return err
		}
		if err := a.migrateServers(ctx, shards, servers, &agreed, newBodiesVersion); err != nil {
			return err
		}
		if err := a.upgradeBodies(ctx, servers); err != nil {
			return err
		}
	}
	return a.migrateServers(ctx, shards, servers, &agreed, version)
}

func (a *Archive) migrateServers(ctx context.Context, shards clickhouse.Shards, servers []server, agreed *layout, version int64) error {
	for _, s := range servers {
		files, err := fs.Sub(schema.Migrations, "migrations")
		if err == nil && len(s.tables) == 0 {
			err = a.createDatabase(ctx, s)
		}
		if err == nil && a.Cluster != "" && s.layout.ID == "" {
			err = a.On(s.addresses, func(conn *clickhouse.Client) error { return a.spread(ctx, conn, agreed, shards, s.shard) })
		}
		if err == nil && a.Cluster != "" {
			place := member{layout: *agreed, shard: s.shard}
			if shards.Replicas() > 1 {
				place.replica = s.addresses[0]
			}
			files, err = place.migrations(files)
		}
		if err == nil {
			err = a.runMigrations(ctx, s, files, version)
		}
		if err != nil {
			return fmt.Errorf("migrate %s/%s: %w", s.addresses[0], a.Database(), err)
		}
	}
	return nil
}

func (a *Archive) createDatabase(ctx context.Context, s server) error {
	return a.OnSystem(s.addresses, func(conn *clickhouse.Client) error {
		// An account that was given an empty database need not be allowed to create one.
		var exists uint8
		if err := conn.QueryRow(ctx, "EXISTS DATABASE "+clickhouse.Name(a.Database())).Scan(&exists); err != nil || exists == 1 {
			return err
		}
		return conn.Exec(ctx, "CREATE DATABASE IF NOT EXISTS "+clickhouse.Name(a.Database()))
	})
}

func (a *Archive) refuseHalfRestored(servers []server) error {
	if slices.ContainsFunc(servers, server.restoring) {
		return fault.RestoreUnfinished.Haltf("wait for it, or run `wfarchive restore` again", "a restore into %s has not finished", a)
	}
	return nil
}

func (a *Archive) runMigrations(ctx context.Context, s server, files fs.FS, version int64) (err error) {
	db := a.OpenSQL(s.addresses)
	defer func() { err = errors.Join(err, db.Close()) }()
	migrator, err := goose.NewProvider(goose.DialectClickHouse, db, files, goose.WithTableName(migrationsTable))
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
