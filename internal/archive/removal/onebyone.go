package removal

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/pending"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// How ClickHouse computes the keys of the things that have no mid of their own.
const (
	pendingKey = "toInt64(xxHash64(event))"
	letterKey  = "toInt64(xxHash64(concat(key, value)))"
)

// judgeOneByOne judges, one by one, the few things whose columns do not tell
// enough: unfiled bodies, pending rows and dead letters.
func (p *plan) judgeOneByOne(ctx context.Context) (rows []planRow, err error) {
	for l, find := range map[list]func(context.Context) ([]int64, error){
		unfiledBodies: p.findUnfiled, pendingRows: p.findPending, deadLetters: p.findLetters,
	} {
		keys, err := find(ctx)
		if err != nil {
			return nil, err
		}
		for _, key := range keys {
			rows = append(rows, planRow{list: l, number: key})
		}
	}
	for _, note := range p.notes {
		if note.ErasedAt != 0 {
			rows = append(rows, planRow{list: erasedMids, number: note.Mid})
		}
	}
	return rows, nil
}

// judge returns the events that stay, having looked up the rest of their messages.
func (p *plan) judge(ctx context.Context, batch *schema.Batch) (*schema.Batch, error) {
	known := archive.FactsOf(batch, p.Horizon(), !p.arrived.complete)
	for _, body := range batch.Bodies {
		if body.Version > p.arrived.version && known[body.Mid] != nil {
			known[body.Mid].Partial = true
		}
	}
	if err := p.archive.CompleteFacts(ctx, p.Removals, known); err != nil {
		return nil, err
	}
	p.notes = append(p.notes, known.Notes(p.Removals)...)
	return known.Without(p.Removals, batch), nil
}

func (p *plan) findUnfiled(ctx context.Context) (gone []int64, err error) {
	for from, more := int64(math.MinInt64), true; more; {
		page, left := new(schema.Batch), map[int64]bool{}
		err := p.archive.Each(ctx, func(row clickhouse.Rows) error {
			body := new(schema.Body)
			page.Bodies = append(page.Bodies, body)
			return row.Scan(&body.Mid, &body.Sender, &body.Version)
		}, "SELECT mid, max(sender), max(version) FROM bodies WHERE conv = 0 AND mid > ? AND mid < ? GROUP BY mid ORDER BY mid LIMIT ?",
			from, p.Horizon(), pending.PageRows)
		if err != nil {
			return nil, err
		}
		staying, err := p.judge(ctx, page)
		if err != nil {
			return nil, err
		}
		for _, body := range staying.Bodies {
			left[body.Mid] = true
		}
		for _, body := range page.Bodies {
			if !left[body.Mid] {
				gone = append(gone, body.Mid)
			}
			from = body.Mid
		}
		more = len(page.Bodies) == pending.PageRows
	}
	return gone, nil
}

func (p *plan) findPending(ctx context.Context) (gone []int64, err error) {
	page, keys := new(schema.Batch), map[*schema.Delivery]int64{}
	flush := func() error {
		staying, err := p.judge(ctx, page)
		if err != nil {
			return err
		}
		for _, row := range staying.Deliveries {
			delete(keys, row)
		}
		gone = slices.AppendSeq(gone, maps.Values(keys))
		page.Deliveries = nil
		clear(keys)
		return nil
	}
	err = p.archive.Each(ctx, archive.ScanPending(func(row *schema.Delivery, event []byte) error {
		page.Deliveries = append(page.Deliveries, row)
		keys[row] = int64(xxhash.Sum64(event))
		if len(page.Deliveries) < pending.PageRows {
			return nil
		}
		return flush()
	}), "SELECT event FROM unplaced FINAL WHERE mid != 0 AND mid < ? SETTINGS send_timeout = 3600", p.Horizon())
	if err == nil {
		err = flush()
	}
	return gone, err
}

func (p *plan) findLetters(ctx context.Context) (gone []int64, err error) {
	err = p.archive.EachStoredLetter(ctx, func(letter archive.DeadLetter) error {
		rest, changed, err := archive.Censor(p.Removals, letter, func(batch *schema.Batch) (*schema.Batch, error) { return p.judge(ctx, batch) })
		if changed {
			gone = append(gone, int64(xxhash.Sum64(slices.Concat([]byte(letter.Key), letter.Value))))
			p.letters = append(p.letters, rest...)
		}
		return err
	})
	return gone, err
}
