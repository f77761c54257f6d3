// Package archive has the ClickHouse tables, and the gate that every write passes.
// Its subpackages have the work on whole tables: migrate, pending, removal and backup.
package archive

import (
	"context"
	"fmt"
	"sync/atomic"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// Archive is one ClickHouse database, on a server or a cluster. It is safe for concurrent use.
type Archive struct {
	*clickhouse.Client

	// Recorded, if set before the first use, is given the decisions that Record has stored.
	Recorded func(...*schema.Decision) error

	pendingWatcher atomic.Pointer[func([]*schema.Delivery)]
	room           room

	// What the ledger and the verdicts last held. Each is checked against its tables before use.
	rules    atomic.Pointer[gateRules]
	decided  atomic.Pointer[decided]
	judged   atomic.Pointer[judged]
	combined atomic.Pointer[combined]
}

// Connect prepares a connection pool, and neither dials nor changes anything.
func Connect(rawURL string) (*Archive, error) {
	client, err := clickhouse.Connect(rawURL)
	if err != nil {
		return nil, err
	}
	return &Archive{Client: client}, nil
}

// ID identifies this archive among those that share Kafka or Redis. It is made
// with the tables, so a database restored from a backup or made anew is another archive.
func (a *Archive) ID(ctx context.Context) (string, error) {
	query := "SELECT toString(uuid) FROM system.tables WHERE database = currentDatabase() AND name = 'archive_progress'"
	if a.Cluster != "" {
		query = "SELECT id FROM cluster_layout"
	}
	var id string
	if err := a.QueryRow(clickhouse.Polling(ctx), query).Scan(&id); err != nil {
		return "", fmt.Errorf("read the id of archive %s: %w", a, err)
	}
	return id, nil
}
