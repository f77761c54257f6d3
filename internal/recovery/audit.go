package recovery

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/gob"
	"fmt"
	"maps"
	"slices"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
)

const (
	auditTable = "audit_log"
	// auditPage is the most entries in one object.
	auditPage = 5000
	// An entry is stamped before it is visible, by up to this.
	auditDelay = clickhouse.InsertTimeout
)

// auditRow is a row of audit_log. It is kept as gob, since JSON would change bytes that are not UTF-8.
type auditRow struct {
	ID                            string
	At                            time.Time
	Actor, Origin, Action, Detail string
}

// copyAudit adds objects that are named by the time of their newest entry.
func (c *copier) copyAudit(ctx context.Context, since, now time.Time) error {
	var page []auditRow
	flush := func() error {
		if len(page) == 0 {
			return nil
		}
		var encoded bytes.Buffer
		if err := gob.NewEncoder(&encoded).Encode(page); err != nil {
			return err
		}
		name := auditFolder + page[len(page)-1].At.UTC().Format(nameLayout) + "-" + rand.Text()
		page = nil
		return c.Place.write(ctx, name, encoded.Bytes())
	}
	audited := map[string]bool{}
	err := c.Archive.Each(ctx, func(row clickhouse.Rows) error {
		var r auditRow
		if err := row.Scan(&r.ID, &r.At, &r.Actor, &r.Origin, &r.Action, &r.Detail); err != nil {
			return err
		}
		if !r.At.Before(now.Add(-2 * auditDelay)) {
			audited[r.ID] = true
		}
		if !c.audited[r.ID] {
			page = append(page, r)
		}
		if len(page) < auditPage {
			return nil
		}
		return flush()
	}, "SELECT id, at, actor, origin, action, detail FROM audit_log WHERE at >= fromUnixTimestamp64Micro(toInt64(?)) ORDER BY at", since.Add(-auditDelay).UnixMicro())
	if err == nil {
		err = flush()
	}
	if err == nil {
		c.audited = audited
	}
	return err
}

// auditSince splits the objects into those that a backup from some time has in full, and the others.
func (p *Place) auditSince(ctx context.Context, began time.Time) (earlier, later []string, err error) {
	names, err := p.names(ctx, auditFolder)
	first, _ := slices.BinarySearch(names, began.Add(-auditDelay).UTC().Format(nameLayout))
	return names[:first], names[first:], err
}

func (p *Place) dropAuditBefore(ctx context.Context, began time.Time) error {
	earlier, _, err := p.auditSince(ctx, began)
	for i := 0; i < len(earlier) && err == nil; i++ {
		err = p.Delete(ctx, auditFolder+earlier[i])
	}
	return err
}

// restoreAudit gives an archive the entries that it lacks, of those made since a backup began.
func (p *Place) restoreAudit(ctx context.Context, into *archive.Archive, began time.Time) (added int64, err error) {
	_, later, err := p.auditSince(ctx, began)
	if err != nil {
		return 0, err
	}
	rows := map[string]auditRow{}
	for i, name := range later {
		encoded, err := p.read(ctx, auditFolder+name)
		if err != nil {
			return added, err
		}
		var page []auditRow
		if err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(&page); err != nil {
			return added, fault.DamagedState.Haltf("put a good copy back, or delete it to go on without its entries", "%s in %s is damaged", auditFolder+name, p)
		}
		for _, row := range page {
			rows[row.ID] = row
		}
		if len(rows) < auditPage && i < len(later)-1 {
			continue
		}
		if err := addAudit(ctx, into, rows); err != nil {
			return added, fmt.Errorf("restore the audit log: %w", err)
		}
		added += int64(len(rows))
		clear(rows)
	}
	return added, nil
}

// addAudit takes the entries that the archive has out of rows, and stores the others.
func addAudit(ctx context.Context, into *archive.Archive, rows map[string]auditRow) error {
	err := clickhouse.EachWanted(ctx, into, slices.Collect(maps.Keys(rows)), func(row clickhouse.Rows) error {
		var id string
		err := row.Scan(&id)
		delete(rows, id)
		return err
	}, "SELECT id FROM audit_log WHERE id IN wanted")
	if err != nil {
		return err
	}
	return clickhouse.Insert(ctx, into, auditTable, slices.Collect(maps.Values(rows)),
		clickhouse.Col("id", func(r auditRow) string { return r.ID }),
		clickhouse.Col("at", func(r auditRow) time.Time { return r.At }),
		clickhouse.Col("actor", func(r auditRow) string { return r.Actor }),
		clickhouse.Col("origin", func(r auditRow) string { return r.Origin }),
		clickhouse.Col("action", func(r auditRow) string { return r.Action }),
		clickhouse.Col("detail", func(r auditRow) string { return r.Detail }))
}
