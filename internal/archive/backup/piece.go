package backup

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
)

const dropStaging = "DROP TABLE IF EXISTS " + archive.StagingTable + " SYNC SETTINGS max_table_size_to_drop = 0"

// Piece is one table in a backup.
type Piece struct {
	From  Location
	Table string
	// Partitions, if there are any, narrows it down to those with these ids.
	Partitions []string

	shard int
}

func pieceName(shard int, table string) string { return fmt.Sprintf("shard-%d/%s", shard+1, table) }

func (p Piece) attach(ctx context.Context, conn *clickhouse.Client, into string) error {
	statement := "RESTORE TABLE wfarchive." + clickhouse.Name(p.Table) + " AS " + clickhouse.Name(into)
	if len(p.Partitions) > 0 {
		statement += " PARTITIONS ID '" + strings.Join(p.Partitions, "', ID '") + "'"
	}
	return p.From.run(ctx, conn, statement+" FROM $at", pieceName(p.shard, p.Table),
		"create_table = 'must-exist'", "create_database = 'must-exist'", "allow_different_table_def = 1", "allow_non_empty_tables = 1")
}

func (p Piece) stage(ctx context.Context, conn *clickhouse.Client, read func(*clickhouse.Client) error) error {
	err := conn.ExecAll(ctx, dropStaging, "CREATE TABLE "+archive.StagingTable+" AS "+clickhouse.Name(conn.Local(p.Table))+" ENGINE = MergeTree",
		"ALTER TABLE "+archive.StagingTable+" MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 1")
	if err == nil {
		err = p.attach(ctx, conn, archive.StagingTable)
	}
	if err == nil {
		err = read(conn)
	}
	return errors.Join(err, conn.Exec(ctx, dropStaging))
}

// Stage puts what each of the backup's shards wrote in archive.StagingTable, on a server that read is given.
// The archive serves meanwhile. Only one caller may do so at a time.
func (p Piece) Stage(ctx context.Context, a *archive.Archive, backedUpShards int, read func(*clickhouse.Client) error) error {
	shards, err := a.Shards(ctx)
	for p.shard = 0; p.shard < backedUpShards && err == nil; p.shard++ {
		err = a.PatientlyOn(shards[p.shard%len(shards)].Addresses(), func(conn *clickhouse.Client) error { return p.stage(ctx, conn, read) })
	}
	return err
}

// ClearStaging drops what an interrupted Stage left, which no removal reaches.
func ClearStaging(ctx context.Context, a *archive.Archive) error {
	return a.EachServer(ctx, func(_ string, conn *clickhouse.Client) error { return conn.Exec(ctx, dropStaging) })
}
