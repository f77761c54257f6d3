package original

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/stack"
	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/internal/localcache"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

const (
	pollRows     = 500
	cachedBodies = 1000
)

var sourceZone = time.FixedZone("UTC+8", 8*60*60)

type poller struct {
	Tables
	source *sql.DB
	bodies *localcache.Cache[int64, *store.Body]
}

// Poll runs the sync loop on one thread, with none of its sleeps, until it has
// copied this many timeline rows or finds no more. It returns their rate.
func (t Tables) Poll(ctx context.Context, sourceURL string, enough int64) (float64, error) {
	source, err := stack.OpenMySQL(sourceURL)
	if err != nil {
		return 0, err
	}
	defer source.Close()
	p := poller{t, source, localcache.New[int64](localcache.Options[*store.Body]{Max: cachedBodies})}
	type copyKey struct {
		user string
		mid  int64
	}
	copies, tables := map[copyKey]bool{}, store.Tables(store.UserRows)
	var copied int64
	began := time.Now()
	var took time.Duration
	for turn, idle := 0, 0; copied < enough && idle < len(tables); turn++ {
		rows, err := p.poll(ctx, tables[turn%len(tables)])
		if err != nil {
			return 0, err
		}
		if idle++; len(rows) > 0 {
			idle, copied, took = 0, copied+int64(len(rows)), time.Since(began)
		}
		for _, row := range rows {
			copies[copyKey{row.Delivery.User, row.Delivery.Mid}] = true
		}
	}
	return float64(copied) / took.Seconds(), t.Expect(ctx, int64(len(copies)))
}

// poll copies one table's next batch.
func (p poller) poll(ctx context.Context, table store.Table) (rows []Row, err error) {
	var lastMid uint64
	err = p.QueryRow(ctx, "SELECT last_mid FROM polling_progress FINAL WHERE table_name = ?", table.String()).Scan(&lastMid)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return nil, err
	}
	query := fmt.Sprintf(`SELECT _mid, _uid, _type, _target, _line, _cont_type FROM %s
		WHERE _mid > %d AND _dt <= NOW() + INTERVAL 1 DAY ORDER BY _mid LIMIT %d`, table, lastMid, pollRows)
	err = p.each(ctx, query, func(found *sql.Rows) error {
		row := new(store.UserRow)
		err := found.Scan(&row.Mid, &row.User, &row.Type, &row.Target, &row.Line, &row.ContentType)
		row.Time, rows = schema.MidTime(row.Mid), append(rows, Row{Delivery: row})
		return err
	})
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	if err := p.addBodies(ctx, rows); err != nil {
		return nil, err
	}
	if err := p.Insert(ctx, rows); err != nil {
		return nil, err
	}
	return rows, clickhouse.Insert(ctx, p.Archive, "polling_progress", rows[len(rows)-1:],
		clickhouse.Col("table_name", func(Row) string { return table.String() }),
		clickhouse.Col("last_mid", func(r Row) uint64 { return uint64(r.Delivery.Mid) }))
}

// addBodies asks each month's table once for the bodies that are not cached.
func (p poller) addBodies(ctx context.Context, rows []Row) error {
	bodies, missing := map[int64]*store.Body{}, map[int][]string{}
	for _, row := range rows {
		mid := row.Delivery.Mid
		if _, known := bodies[mid]; known {
			continue
		}
		if bodies[mid], _ = p.bodies.GetIfPresent(mid); bodies[mid] == nil {
			shard := wildfiretest.BodyShard(mid, sourceZone)
			missing[shard] = append(missing[shard], fmt.Sprint(mid))
		}
	}
	for shard, mids := range missing {
		query := fmt.Sprintf("SELECT _mid, _from, _data, _searchable_key FROM %s WHERE _mid IN (%s)", wildfire.BodyTable.Table(shard), strings.Join(mids, ","))
		err := p.each(ctx, query, func(found *sql.Rows) error {
			body := new(store.Body)
			err := found.Scan(&body.Mid, &body.From, &body.Data, &body.SearchableKey)
			bodies[body.Mid] = body
			p.bodies.Set(body.Mid, body)
			return err
		})
		if err != nil {
			return err
		}
	}
	for i, row := range rows {
		if rows[i].Body = bodies[row.Delivery.Mid]; rows[i].Body == nil {
			return fmt.Errorf("message %d has no body", row.Delivery.Mid)
		}
	}
	return nil
}

func (p poller) each(ctx context.Context, query string, scan func(*sql.Rows) error) error {
	found, err := p.source.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer found.Close()
	for found.Next() {
		if err := scan(found); err != nil {
			return err
		}
	}
	return found.Err()
}
