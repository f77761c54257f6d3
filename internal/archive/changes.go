package archive

import (
	"context"
	"fmt"
	"math"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

const (
	// Past this many spans in one write, caches are told to start afresh.
	maxAnnounced = 20_000
	// Mids of different hours get a span each, so that a recall of an old
	// message beside a new one does not discard everything between them.
	spanShift = 43
	// A row of changes is stamped before it is visible, by up to clickhouse.InsertTimeout.
	// Listing it for longer than that lets every reader meet it.
	listedFor = clickhouse.InsertTimeout + 2*MaxChangeInterval

	// MaxChangeInterval is the longest that a reader may leave between two calls of RecentChanges.
	MaxChangeInterval = 10 * time.Second
	// SuperGroups is announced, as if it were a conversation, with each super-group row.
	SuperGroups uint64 = 1
	// Unfiled is where bodies are kept while their conversation is unknown.
	Unfiled uint64 = 0
)

// Span is a range of mids in the conversation with the hash Conv.
type Span struct {
	Conv uint64
	Mids schema.MidRange
}

// Change says what one write touched. With no spans it means that anything may
// have changed, the ledger included.
type Change struct {
	// At is ClickHouse's time in microseconds, taken once the write was visible.
	At    int64
	Spans []Span
}

// touched gathers which mids of which conversations a write touches. A timeline
// row counts under the conversation that its user sees.
type touched struct {
	spans []Span
	slots map[[2]uint64]int
}

func (t *touched) add(bodies []*schema.Body, rows []*schema.Delivery) {
	if len(t.spans) > maxAnnounced {
		return
	}
	for _, body := range bodies {
		t.touch(body.Conversation().Hash(), body.Mid)
	}
	var last *schema.Delivery
	for _, row := range rows {
		// All members of a group see one conversation.
		if last == nil || row.ConvType == wildfire.Private ||
			row.Mid != last.Mid || row.ConvType != last.ConvType || row.ConvLine != last.ConvLine || row.ShownTarget != last.ShownTarget {
			t.touch(schema.ConversationOf(row.User, row.ConvType, row.ShownTarget, row.ConvLine).Hash(), row.Mid)
		}
		last = row
		if row.SuperGroup {
			t.touch(SuperGroups, 0)
		}
	}
}

func (t *touched) touch(conv uint64, mid int64) {
	key, end := [2]uint64{conv, uint64(mid) >> spanShift}, min(mid, math.MaxInt64-1)+1
	if slot, known := t.slots[key]; known {
		mids := &t.spans[slot].Mids
		mids.From, mids.To = min(mids.From, mid), max(mids.To, end)
		return
	}
	if t.slots == nil {
		t.slots = map[[2]uint64]int{}
	}
	t.slots[key] = len(t.spans)
	t.spans = append(t.spans, Span{conv, schema.MidRange{From: mid, To: end}})
}

func (a *Archive) announceTouched(ctx context.Context, t *touched) error {
	switch {
	case len(t.spans) == 0:
		return nil
	case len(t.spans) > maxAnnounced:
		return a.AnnounceAll(ctx)
	default:
		return a.writeChange(ctx, t.spans)
	}
}

// AnnounceAll tells caches that anything may have changed.
func (a *Archive) AnnounceAll(ctx context.Context) error { return a.writeChange(ctx, nil) }

func (a *Archive) writeChange(ctx context.Context, spans []Span) error {
	convs, lows, highs := make([]uint64, len(spans)), make([]int64, len(spans)), make([]int64, len(spans))
	for i, span := range spans {
		convs[i], lows[i], highs[i] = span.Conv, span.Mids.From, span.Mids.To-1
	}
	return clickhouse.Insert(ctx, a, "changes", []struct{}{{}},
		clickhouse.Col("convs", func(struct{}) []uint64 { return convs }),
		clickhouse.Col("lows", func(struct{}) []int64 { return lows }),
		clickhouse.Col("highs", func(struct{}) []int64 { return highs }))
}

// RecentChanges returns ClickHouse's time and the At of each recent change.
func (a *Archive) RecentChanges(ctx context.Context) (now int64, recent []int64, err error) {
	err = a.QueryRow(clickhouse.Polling(ctx), `SELECT toUnixTimestamp64Micro(now64(6)), groupArray(toUnixTimestamp64Micro(at))
		FROM changes WHERE at > subtractSeconds(now64(6), ?)`, int(listedFor.Seconds())).Scan(&now, &recent)
	if err != nil {
		return 0, nil, fmt.Errorf("list recent changes: %w", err)
	}
	return now, recent, nil
}

// Changes visits the changes with the given times.
func (a *Archive) Changes(ctx context.Context, times []int64, visit func(Change)) error {
	if len(times) == 0 {
		return nil
	}
	err := a.Each(clickhouse.Polling(ctx), func(row clickhouse.Rows) error {
		var change Change
		var convs []uint64
		var lows, highs []int64
		if err := row.Scan(&change.At, &convs, &lows, &highs); err != nil {
			return err
		}
		for i := range min(len(convs), len(lows), len(highs)) {
			change.Spans = append(change.Spans, Span{convs[i], schema.MidRange{From: lows[i], To: highs[i] + 1}})
		}
		visit(change)
		return nil
	}, "SELECT toUnixTimestamp64Micro(at), convs, lows, highs FROM changes WHERE toUnixTimestamp64Micro(at) IN ?", times)
	if err != nil {
		return fmt.Errorf("read changes: %w", err)
	}
	return nil
}

// LedgerSize changes with each new decision or verdict. It reads only the parts' counts.
func (a *Archive) LedgerSize(ctx context.Context) (size uint64, err error) {
	err = a.QueryRow(clickhouse.Polling(ctx), "SELECT sum(n) FROM (SELECT count() AS n FROM ledger UNION ALL SELECT count() FROM purges UNION ALL SELECT count() FROM clears)").Scan(&size)
	if err != nil {
		return 0, fmt.Errorf("count the ledger: %w", err)
	}
	return size, nil
}
