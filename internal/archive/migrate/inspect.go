package migrate

import (
	"context"
	"fmt"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
)

// neededGrants is what the roles and commands use on the archive's database.
const neededGrants = "SELECT, INSERT, ALTER, CREATE DATABASE, CREATE TABLE, DROP TABLE, CREATE VIEW, DROP VIEW"

// systemGrants let them follow rewrites, measure the disks and find broken parts.
const systemGrants = "SELECT ON system.mutations, SELECT ON system.disks, SELECT ON system.parts, SELECT ON system.detached_parts, SELECT ON system.replicas"

// Inspect checks the servers and the account, and changes nothing. inUse says
// whether the tables exist.
func Inspect(ctx context.Context, store *archive.Archive) (detail string, inUse bool, err error) {
	a, err := InspectServers(ctx, store)
	if err != nil {
		return "", false, err
	}
	if _, err := a.agreedLayout(); err != nil {
		return "", false, err
	}
	if err := a.refuseHalfRestored(); err != nil {
		return "", false, err
	}
	if slices.ContainsFunc(a.servers, server.upgrading) {
		return "", false, fault.ClickHouseSetup.Haltf("start wfarchive on it, and wait until its log says that the messages are upgraded", "the upgrade of %s has not finished", a)
	}
	var version string
	for _, s := range a.servers {
		err := a.OnSystem(s.addresses, func(conn *clickhouse.Client) error {
			if err := conn.QueryRow(ctx, "SELECT version()").Scan(&version); err != nil {
				return err
			}
			return conn.RequireGrants(ctx, neededGrants+" ON "+clickhouse.Name(a.Database())+".*, "+systemGrants, "grants on "+a.String())
		})
		if err != nil {
			return "", false, fmt.Errorf("cannot use ClickHouse at %s: %w", s.addresses[0], err)
		}
	}
	detail = fmt.Sprintf("version %s at %s", version, a)
	if a.Cluster != "" {
		all := a.configured()
		if len(a.servers) < all {
			return "", false, fault.ClickHouseSetup.Haltf("start the others; writes wait for them", "only %d of the %d servers of cluster %s answer", len(a.servers), all, a.Cluster)
		}
		detail += fmt.Sprintf(", %d shards on %d servers", len(a.Shards), all)
	}
	if len(a.servers[0].tables) == 0 {
		return detail + "; it will be set up at the first start", false, nil
	}
	return detail, true, nil
}
