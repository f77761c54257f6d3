package mysql

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"wfarchive/ingest"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

const (
	// Stepping over this many ids is cheaper than seeking the next one.
	maxIDStep = 8
	// A seek, with its share of the statement, costs as much as looking up this many rows.
	rowsPerSeek = 4
	// With many more ranges the server's planner may give up and scan the table.
	maxIDRuns = 1000
)

// Read returns the rows in a range of mids. It takes no locks.
//
// Fetching a timeline row through the index on _mid costs the server three times
// as much as reading it in its place. So the index is asked only for the ids,
// which mostly form a few runs, and those runs are read from the primary key.
func (s *Source) Read(ctx context.Context, wanted []string, mids schema.MidRange, maxBytes int) (*schema.Batch, error) {
	tables, err := s.rangeTables(ctx, wanted)
	if err != nil {
		return nil, err
	}
	ids, err := s.listIDs(ctx, tables, mids, maxBytes)
	if err != nil {
		return nil, err
	}
	return s.fetch(ctx, tables, mids, ids, maxBytes)
}

// listIDs returns the ids of the rows in a range, for each table whose index can list them.
func (s *Source) listIDs(ctx context.Context, tables []string, mids schema.MidRange, maxBytes int) (map[string]*[]int64, error) {
	ids := map[string]*[]int64{}
	room := maxBytes / new(schema.Delivery).Footprint()
	var selections []selection
	for _, table := range tables {
		if !s.shapes.of(table).listsIDs(wildfire.KindOf(table)) {
			continue
		}
		found := new([]int64)
		ids[table] = found
		selections = append(selections, selection{
			table: table,
			text:  func(sh shape) string { return "SELECT id" + s.fromByMid(table, sh, mids) },
			visit: func(r row) error {
				room--
				if room < 0 {
					return ingest.ErrTooLarge
				}
				*found = append(*found, r[idField].Number)
				return nil
			},
		})
	}
	return ids, s.selectAll(ctx, selections)
}

// fetch reads the rows, by their ids where listIDs has found them close together.
func (s *Source) fetch(ctx context.Context, tables []string, mids schema.MidRange, ids map[string]*[]int64, maxBytes int) (*schema.Batch, error) {
	listed := 0
	for _, found := range ids {
		listed += len(*found)
	}
	var (
		batch      = &schema.Batch{Deliveries: make([]*schema.Delivery, 0, listed)}
		events     builder
		size       int
		selections []selection
		// How many of each table's listed rows have not come.
		awaited = make([]int, len(tables))
	)
	for i, table := range tables {
		kind, runs := wildfire.KindOf(table), ""
		if found := ids[table]; found != nil {
			if len(*found) == 0 {
				continue
			}
			if runs = idRuns(*found); runs != "" {
				awaited[i] = len(*found)
			}
		}
		selections = append(selections, selection{
			table: table,
			text: func(sh shape) string {
				if runs == "" || !sh.keyedByID {
					return "SELECT " + sh.columns + s.fromByMid(table, sh, mids)
				}
				return "SELECT " + sh.columns + " FROM " + s.qualified(table) + " FORCE INDEX (PRIMARY)" + whereIn(mids) + " AND (" + runs + ")"
			},
			visit: func(r row) error {
				awaited[i]--
				size += events.add(batch, kind, r)
				if size > maxBytes {
					return ingest.ErrTooLarge
				}
				return nil
			},
		})
	}
	if err := s.selectAll(ctx, selections); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(awaited, func(rows int) bool { return rows > 0 }) {
		// They were deleted since they were listed, or a rebuilt table has given them other ids.
		return s.fetch(ctx, tables, mids, nil, maxBytes)
	}
	return batch, nil
}

// add appends a copied row to a batch, and returns its footprint.
func (b *builder) add(batch *schema.Batch, kind wildfire.TableKind, r row) int {
	if kind == wildfire.BodyTable {
		body := b.body(r, schema.SavedVersion(r.age()))
		batch.Bodies = append(batch.Bodies, body)
		return body.Footprint()
	}
	delivery := b.delivery(kind, r, 0)
	batch.Deliveries = append(batch.Deliveries, delivery)
	return delivery.Footprint()
}

// idRuns sorts ids and returns a condition that covers them all, or nothing if they are too scattered.
func idRuns(ids []int64) string {
	slices.Sort(ids)
	var runs []string
	first := ids[0]
	for i, id := range ids {
		last := i == len(ids)-1
		if !last && uint64(ids[i+1]-id) <= maxIDStep {
			continue
		}
		runs = append(runs, fmt.Sprintf("id BETWEEN %d AND %d", first, id))
		if len(runs) > min(1+len(ids)/rowsPerSeek, maxIDRuns) {
			return ""
		}
		if !last {
			first = ids[i+1]
		}
	}
	return strings.Join(runs, " OR ")
}

// fromByMid names the index, because a server whose statistics are out of date
// would scan the whole table for every chunk.
func (s *Source) fromByMid(table string, sh shape, mids schema.MidRange) string {
	return s.fromMidIndex(table, sh) + whereIn(mids)
}

func (s *Source) fromMidIndex(table string, sh shape) string {
	if sh.midIndex == "" {
		return " FROM " + s.qualified(table)
	}
	return " FROM " + s.qualified(table) + " FORCE INDEX (" + quote(sh.midIndex) + ")"
}

func listOf(mids []int64) string {
	listed := make([]string, len(mids))
	for i, mid := range mids {
		listed[i] = strconv.FormatInt(mid, 10)
	}
	return "(" + strings.Join(listed, ",") + ")"
}

func whereIn(mids schema.MidRange) string {
	return fmt.Sprintf(" WHERE _mid >= %d AND _mid < %d", mids.From, mids.To)
}

// selectEach sends one SELECT to each of the wanted tables that exist.
func (s *Source) selectEach(ctx context.Context, wanted []string, text func(table string, sh shape) string, visit func(table string, r row)) error {
	tables, err := s.shapedTables(ctx, wanted)
	if err != nil {
		return err
	}
	selections := make([]selection, len(tables))
	for i, table := range tables {
		selections[i] = selection{
			table: table,
			text:  func(sh shape) string { return text(table, sh) },
			visit: func(r row) error { visit(table, r); return nil },
		}
	}
	return s.selectAll(ctx, selections)
}

// NextMid returns the lowest mid in a range that any of the tables holds.
func (s *Source) NextMid(ctx context.Context, tables []string, mids schema.MidRange) (mid int64, found bool, err error) {
	if _, err := s.rangeTables(ctx, tables); err != nil {
		return 0, false, err
	}
	err = s.selectEach(ctx, tables, func(table string, sh shape) string {
		// MIN() does not use Wildfire's descending index.
		return "SELECT " + sh.columns + s.fromByMid(table, sh, mids) + " ORDER BY _mid LIMIT 1"
	}, func(_ string, r row) {
		if !found || r[midField].Number < mid {
			mid, found = r[midField].Number, true
		}
	})
	return mid, found, err
}

// With many more mids in one statement the server's planner may give up and scan the table.
const maxListedMids = 2000

var _ ingest.Duplicating = (*Source)(nil)

// BodiesLeft returns the rows of a table that have one of the mids and none of the ids.
func (s *Source) BodiesLeft(ctx context.Context, table string, mids []int64, deletedIDs map[int64]bool) ([]*schema.Body, error) {
	left, err := s.readBodies(ctx, table, mids, deletedIDs)
	if err != nil || len(left) == 0 {
		return nil, err
	}
	// A delete is logged before it shows, so these may be rows that an earlier batch saw deleted.
	if _, err := s.Head(ctx); err != nil {
		return nil, err
	}
	return s.readBodies(ctx, table, mids, deletedIDs)
}

func (s *Source) readBodies(ctx context.Context, table string, mids []int64, skippedIDs map[int64]bool) ([]*schema.Body, error) {
	var found schema.Batch
	var events builder
	for some := range slices.Chunk(mids, maxListedMids) {
		err := s.selectEach(ctx, []string{table}, func(table string, sh shape) string {
			return "SELECT " + sh.columns + s.fromByMid(table, sh, schema.AllMids) + " AND _mid IN " + listOf(some)
		}, func(_ string, r row) {
			if !skippedIDs[r[idField].Number] {
				events.add(&found, wildfire.BodyTable, r)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return found.Bodies, nil
}
