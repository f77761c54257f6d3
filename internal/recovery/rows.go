package recovery

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/backup"
	"wfarchive/internal/archive/receipt"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

// writeBytes is how much is gathered for one write.
const writeBytes = 16 << 20

// way says how a table's rows come back with nothing that was removed. A table that is not personal needs none.
type way struct {
	// fields are read by scan, which gathers the row for the write gate.
	fields string
	scan   func(*gathered, clickhouse.Rows) error
	// only is for a table whose rows follow others: it is the condition that those are still there.
	only string
}

const (
	directoryTable = "directory"

	ofStoredMessages = "mid GLOBAL IN (SELECT mid FROM bodies)"
	ofStoredUsers    = "user_id GLOBAL IN (SELECT user_id FROM timelines)"
)

var ways = map[string]way{
	"bodies": {fields: archive.BodyFields, scan: func(g *gathered, row clickhouse.Rows) error {
		body, err := archive.ScanBody(row)
		if err == nil {
			g.count(body)
			g.batch.Bodies = append(g.batch.Bodies, body)
		}
		return err
	}},
	"timelines": {fields: archive.TimelineFields, scan: func(g *gathered, result clickhouse.Rows) error {
		row, conv, err := archive.ScanTimeline(result)
		if err == nil {
			g.count(row)
			filedUnder, _ := row.ConversationWithHash(conv, "")
			row.ConvTarget, g.resolved[row] = filedUnder.Target, conv
		}
		return err
	}},
	"unplaced": {fields: "event, tag", only: "NOT settled", scan: func(g *gathered, result clickhouse.Rows) error {
		var tag uint64
		return archive.ScanPending(func(row *schema.Delivery, event []byte) error {
			g.count(row)
			if tag == g.tag(event) {
				g.tagged = append(g.tagged, row)
			} else {
				g.batch.Deliveries = append(g.batch.Deliveries, row)
			}
			return nil
		}, &tag)(result)
	}},
	directoryTable: {fields: archive.EntryFields, scan: func(g *gathered, row clickhouse.Rows) error {
		entry, err := archive.ScanEntry(row)
		if err == nil {
			g.count(entry)
			g.batch.Entries = append(g.batch.Entries, entry)
		}
		return err
	}},
	// Receipts are spent once they are sealed.
	"seals":            {only: "kind != 1"},
	"watch_flags":      {only: ofStoredMessages},
	"message_files":    {only: ofStoredMessages},
	"clears":           {only: ofStoredUsers},
	"clear_candidates": {only: ofStoredUsers},
}

// gathered is rows on their way to the gate.
type gathered struct {
	// tag is the seal key's word for a pending row.
	tag      func([]byte) uint64
	tagged   []*schema.Delivery
	batch    *schema.Batch
	resolved map[*schema.Delivery]uint64
	rows     int64
	bytes    int
}

func (m *mender) gather() *gathered {
	return &gathered{tag: func(event []byte) uint64 { return m.Archive.Receipts.Tag(context.Background(), event) }, batch: new(schema.Batch), resolved: map[*schema.Delivery]uint64{}}
}

type sized interface{ Footprint() int }

func (g *gathered) count(row sized) { g.rows, g.bytes = g.rows+1, g.bytes+row.Footprint() }

// write stores what is gathered, and starts afresh.
func (m *mender) write(ctx context.Context, g *gathered, count *int64) error {
	err := m.Archive.Write(ctx, g.batch)
	if err == nil && len(g.resolved) > 0 {
		err = m.Archive.StoreResolved(ctx, g.resolved, nil)
	}
	*count += g.rows
	*g = *m.gather()
	return err
}

// writeBackedUp seals nothing anew, since a backup may hold forged rows too.
func (m *mender) writeBackedUp(ctx context.Context, g *gathered) error {
	if err := m.Archive.Write(ctx, &schema.Batch{Deliveries: g.tagged}); err != nil {
		return err
	}
	return m.write(receipt.Withhold(ctx), g, &m.done.Rows)
}

func (m *mender) fromBackup(ctx context.Context, e entry) error {
	tables := []string{m.Table}
	if m.Table == "timelines" {
		// A row that was pending then may be in no other place now.
		tables = append(tables, "unplaced")
	}
	for _, table := range tables {
		if err := m.fromPiece(ctx, e, table); err != nil {
			m.report.Note("backup_unreadable", "Could not read %s in backup %s: %.200v.", table, e.Name, err)
			return fmt.Errorf("read backup %s: %w", e.Name, err)
		}
	}
	m.done.Backups = append(m.done.Backups, e.Name)
	return nil
}

func (m *mender) fromPiece(ctx context.Context, e entry, table string) error {
	piece := backup.Piece{From: m.Place.locate(e.Backup), Table: table}
	var bytes int64
	for partition, size := range e.Sizes[table] {
		// The bodies with no conversation may have been filed under any year since.
		if mids, isYear := midsOfYear(partition); !isYear || !m.onlyUnfiled && !mids.Overlap(m.span()).Empty() {
			piece.Partitions, bytes = append(piece.Partitions, partition), bytes+size
		}
	}
	if len(piece.Partitions) == 0 {
		return nil
	}
	if table != "bodies" {
		piece.Partitions = nil
	}
	// Health reports a disk that cannot be measured.
	disks, _ := m.Archive.Space(ctx)
	if need := bytes / int64(e.Shards); slices.ContainsFunc(disks, func(d archive.Space) bool { return d.Free-d.Reserve < need }) {
		return fault.DiskLow.Haltf("free that much, or restore the backup elsewhere", "reading it needs %s on the archive's disk", archive.Gigabytes(need))
	}
	m.report.Step("mend_read", "reading %s in backup %s", table, e.Name)
	ctx, cancel := clickhouse.Patiently(ctx)
	defer cancel()
	return piece.Stage(ctx, m.Archive, e.Shards, func(conn *clickhouse.Client) error { return m.fromStaging(ctx, conn, table) })
}

// midsOfYear reads the id of a partition of bodies.
func midsOfYear(partition string) (mids schema.MidRange, isYear bool) {
	year, err := strconv.Atoi(partition)
	if err != nil || len(partition) != len("2006") {
		return schema.AllMids, false
	}
	start := time.Date(year, time.January, 1, 0, 0, 0, 0, time.UTC)
	mids = schema.MidsBetween(start, start.AddDate(1, 0, 0))
	if mids.From == 0 {
		mids.From = schema.AllMids.From
	}
	return mids, true
}

// fromStaging brings back the wanted rows that the table lacks.
func (m *mender) fromStaging(ctx context.Context, conn *clickhouse.Client, table string) error {
	way := ways[table]
	wanted := "true"
	if span := m.span(); span != schema.AllMids {
		wanted = clickhouse.Within("mid", span.From, span.To)
	}
	if len(m.Mids) > 0 {
		wanted += " AND mid IN " + clickhouse.List(m.Mids, clickhouse.Number)
	}
	// Rows are compared by a hash of all that they hold, on disk if there are many.
	lacking := fmt.Sprintf(`FROM (SELECT *, %[1]s FROM %[2]s WHERE %[3]s AND %[4]s) AS backed_up
		LEFT ANTI JOIN (SELECT %[1]s FROM %[5]s WHERE %[3]s) AS present USING row_hash
		SETTINGS join_algorithm = 'grace_hash', max_bytes_in_join = 200000000, query_plan_join_swap_table = 0, send_timeout = 3600`,
		"sipHash128(* EXCEPT '^stored_at$') AS row_hash", archive.StagingTable, wanted, cmp.Or(way.only, "true"), clickhouse.Name(table))
	reading := clickhouse.WithSettings(ctx, clickhouse.Settings{"max_query_size": len(lacking) + 1<<20})
	if way.scan == nil {
		return m.insertLacking(reading, conn, table, lacking)
	}
	g := m.gather()
	err := conn.Each(reading, func(row clickhouse.Rows) error {
		if err := way.scan(g, row); err != nil || g.bytes < writeBytes {
			return err
		}
		m.report.Count("mend_rows", m.done.Rows, 0, "brought back %d rows of %s", m.done.Rows, table)
		return m.writeBackedUp(ctx, g)
	}, "SELECT "+way.fields+" "+lacking)
	if err != nil {
		return err
	}
	return m.writeBackedUp(ctx, g)
}

// insertLacking has ClickHouse copy rows as they are.
func (m *mender) insertLacking(ctx context.Context, conn *clickhouse.Client, table, lacking string) error {
	count, err := clickhouse.One[uint64](ctx, conn, "SELECT count() "+lacking)
	if err != nil || count == 0 {
		return err
	}
	m.done.Rows += int64(count)
	return conn.Exec(ctx, "INSERT INTO "+clickhouse.Name(table)+" SELECT backed_up.* EXCEPT row_hash "+lacking)
}
