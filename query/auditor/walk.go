package auditor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"wfarchive/internal/clickhouse"
)

// Walk visits every message, conversation by conversation and oldest first in
// each. That is the table's own order, so the cost grows only with the result.
// It starts after a key that it gave before, or at the beginning for nil.
func (s *Selection) Walk(ctx context.Context, after *Key, visit func(Key, *Message) error) error {
	for {
		rest := fmt.Sprintf(" ORDER BY conv, mid LIMIT %d", maxKeys)
		if after != nil {
			rest = fmt.Sprintf(" AND (conv > %d OR conv = %[1]d AND mid > %d)", after.Conv, after.Mid) + rest
		}
		keys, err := s.keys(ctx, s.mids, rest)
		if err != nil {
			return err
		}
		last := len(keys) < maxKeys
		err = s.load(ctx, keys, func(batch []Key, selected map[int64]*Message) error { return s.visitBatch(ctx, batch, selected, visit) })
		if err != nil || last {
			return err
		}
		after = &keys[len(keys)-1]
	}
}

func (s *Selection) visitBatch(ctx context.Context, batch []Key, loaded map[int64]*Message, visit func(Key, *Message) error) (err error) {
	// An unfiled version gives way to a selected one at home, whose turn comes later.
	var unfiled []int64
	for _, key := range batch {
		if m := loaded[key.Mid]; key.Conv == 0 && m != nil && m.ConvTarget != "" {
			unfiled = append(unfiled, key.Mid)
		}
	}
	var atHome []Key
	if len(unfiled) > 0 {
		if atHome, err = s.keys(ctx, s.mids, " AND conv != 0 AND mid IN "+clickhouse.List(unfiled, clickhouse.Number)); err != nil {
			return err
		}
	}
	for _, key := range batch {
		m := loaded[key.Mid]
		if m == nil || key.Conv == 0 && slices.ContainsFunc(atHome, func(home Key) bool { return home.Mid == key.Mid }) {
			continue
		}
		if err := cmp.Or(visit(key, m), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}
