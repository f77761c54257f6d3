package archive

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"

	"github.com/cespare/xxhash/v2"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// How ClickHouse computes the keys of strays that have no mid of their own.
const (
	unplacedKey = "toInt64(xxHash64(event))"
	letterKey   = "toInt64(xxHash64(concat(key, value)))"
)

// findStrays judges, one by one, the few things whose columns do not tell
// enough: bodies with no conversation, unplaced rows and dead letters.
func (p *plan) findStrays(ctx context.Context) (rows []planRow, err error) {
	for l, find := range map[list]func(context.Context) ([]int64, error){
		strayBodies: p.findLoose, strayRows: p.findUnplaced, strayLetters: p.findLetters,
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
	known := tracesOf(batch, p.Horizon(), !p.arrived.complete)
	for _, body := range batch.Bodies {
		if body.Version > p.arrived.version && known[body.Mid] != nil {
			known[body.Mid].Partial = true
		}
	}
	if err := p.archive.completeTraces(ctx, p.Removals, known); err != nil {
		return nil, err
	}
	p.notes = append(p.notes, notesOf(p.Removals, known)...)
	return without(p.Removals, known, batch), nil
}

func (p *plan) findLoose(ctx context.Context) (gone []int64, err error) {
	for from, more := int64(math.MinInt64), true; more; {
		page, left := new(schema.Batch), map[int64]bool{}
		err := p.archive.Each(ctx, func(row clickhouse.Rows) error {
			body := new(schema.Body)
			page.Bodies = append(page.Bodies, body)
			return row.Scan(&body.Mid, &body.Sender, &body.Version)
		}, "SELECT mid, max(sender), max(version) FROM bodies WHERE conv = 0 AND mid > ? AND mid < ? GROUP BY mid ORDER BY mid LIMIT ?",
			from, p.Horizon(), settlePage)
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
		more = len(page.Bodies) == settlePage
	}
	return gone, nil
}

func (p *plan) findUnplaced(ctx context.Context) (gone []int64, err error) {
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
	err = p.archive.Each(ctx, func(result clickhouse.Rows) error {
		row, event, err := scanUnplaced(result)
		page.Deliveries, keys[row] = append(page.Deliveries, row), int64(xxhash.Sum64(event))
		if err != nil || len(page.Deliveries) < settlePage {
			return err
		}
		return flush()
	}, "SELECT event FROM unplaced FINAL WHERE mid != 0 AND mid < ? SETTINGS send_timeout = 3600", p.Horizon())
	if err == nil {
		err = flush()
	}
	return gone, err
}

func (p *plan) findLetters(ctx context.Context) (gone []int64, err error) {
	err = p.archive.eachLetter(ctx, "dead_letters", func(letter DeadLetter) error {
		rest, changed, err := censor(p.Removals, letter, func(batch *schema.Batch) (*schema.Batch, error) { return p.judge(ctx, batch) })
		if changed {
			gone = append(gone, int64(xxhash.Sum64(slices.Concat([]byte(letter.Key), letter.Value))))
			p.letters = append(p.letters, rest...)
		}
		return err
	})
	return gone, err
}

// keepRestOfLetters stores what is left of each letter before the whole one is deleted.
func (p *plan) keepRestOfLetters(ctx context.Context) error {
	return p.archive.insertLetters(ctx, p.letters)
}

// censor returns what may stay of a letter: itself, the rest of its events, or nothing.
func censor(removals schema.Removals, letter DeadLetter, judge func(*schema.Batch) (*schema.Batch, error)) (rest []DeadLetter, changed bool, err error) {
	batch, flaw := schema.DecodeBatch(letter.Value)
	if flaw != nil {
		// Nobody can tell what a hold covers in a record that cannot be read.
		if len(removals.Holds) == 0 && namesErased(removals, letter) {
			return nil, true, nil
		}
		return []DeadLetter{letter}, false, nil
	}
	staying, err := judge(batch)
	if err != nil || staying.Rows() == batch.Rows() {
		return []DeadLetter{letter}, false, err
	}
	if staying.Empty() {
		return nil, true, nil
	}
	// The key may name an erased user, and a retry does not need it.
	letter.Key, letter.Value = "", encoded(staying)
	return []DeadLetter{letter}, true, nil
}

// namesErased looks for an erased user's id as a whole word, or as a protobuf string.
// An imported row says whose it is, and the rest of it is not searched.
func namesErased(removals schema.Removals, letter DeadLetter) bool {
	var mid uint64
	var owner, sender string
	if _, err := fmt.Fscanf(bytes.NewReader(letter.Value), ImportedLetterHead, &mid, &owner, &sender); err == nil {
		return removals.Erasures[owner] != nil || removals.Erasures[sender] != nil
	}
	record := slices.Concat([]byte(" "+letter.Key+" "), letter.Value, []byte(" "))
	for user := range removals.Erasures {
		if !bytes.Contains(record, []byte(user)) {
			continue
		}
		word, err := regexp.Compile(`[^\w-]` + regexp.QuoteMeta(user) + `[^\w-]`)
		if err == nil && word.Match(record) || bytes.Contains(record, append(binary.AppendUvarint(nil, uint64(len(user))), user...)) {
			return true
		}
	}
	return false
}
