package pending

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/receipt"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

const (
	// The rows of one move are named in one statement, which may be 256 KB long.
	moveRows  = 10_000
	moveBytes = 16 << 20
	// rowKey names a row in few bytes.
	rowKey = "reinterpretAsUInt64(SHA256(concat(toString((mid, version, deleted_at)), data)))"
)

// FileBodies files bodies that came with no conversation under the one
// that their timeline rows name. Readers find them either way; filed,
// they are read faster.
func FileBodies(ctx context.Context, a *archive.Archive, fromMid int64) error {
	for {
		mids, err := clickhouse.Collect(ctx, a, clickhouse.Value[int64], "SELECT DISTINCT mid FROM bodies WHERE conv = 0 AND mid >= ? ORDER BY mid LIMIT ?", fromMid, PageRows)
		if err == nil && len(mids) > 0 {
			err = filePage(ctx, a, mids)
		}
		if err != nil {
			return fmt.Errorf("move bodies to their conversation: %w", err)
		}
		if len(mids) < PageRows {
			return nil
		}
		fromMid = mids[len(mids)-1] + 1
	}
}

func filePage(ctx context.Context, a *archive.Archive, mids []int64) error {
	heads, err := a.BodyHeads(ctx, mids)
	if err != nil {
		return err
	}
	convs := map[int64]schema.Conversation{}
	for mid, body := range heads {
		if body.ConvTarget != "" {
			convs[mid] = body.Conversation()
		}
	}
	unknown := slices.DeleteFunc(mids, func(mid int64) bool { return convs[mid].Target != "" })
	err = a.EachTimelineRow(ctx, "mid IN wanted", func(row *schema.Delivery, conv uint64) {
		if convs[row.Mid].Target == "" {
			if named, found := row.ConversationWithHash(conv, heads[row.Mid].GetSender()); found {
				convs[row.Mid] = named
			}
		}
	}, clickhouse.Keys("wanted", unknown))
	if err != nil {
		return err
	}
	return moveBodies(ctx, a, convs)
}

// moveBodies stores unfiled bodies under their conversations, and then deletes them where they were.
func moveBodies(ctx context.Context, a *archive.Archive, convs map[int64]schema.Conversation) error {
	var moving []*schema.Body
	var keys []uint64
	var bytes int
	move := func() error {
		defer func() { moving, keys, bytes = nil, nil, 0 }()
		return fileVouched(ctx, a, moving, keys, convs)
	}
	err := clickhouse.EachWanted(ctx, a, slices.Collect(maps.Keys(convs)), func(row clickhouse.Rows) error {
		var key uint64
		body, err := archive.ScanBody(row, &key)
		if err != nil {
			return err
		}
		moving = append(moving, body)
		keys = append(keys, key)
		bytes += body.Footprint()
		if len(moving) < moveRows && bytes < moveBytes {
			return nil
		}
		return move()
	}, "SELECT "+archive.BodyFields+", "+rowKey+" FROM bodies WHERE conv = 0 AND mid IN wanted")
	if err != nil {
		return err
	}
	return move()
}

// fileVouched leaves a body that has no seal where it is, since storing it anew would give it one.
func fileVouched(ctx context.Context, a *archive.Archive, bodies []*schema.Body, keys []uint64, convs map[int64]schema.Conversation) error {
	vouched, err := a.Receipts.Vouched(ctx, receipt.Sealed("bodies"), clickhouse.Values(bodies, archive.BodyColumns))
	if err != nil {
		return err
	}
	var filed []*schema.Body
	var filedKeys []uint64
	span := receipt.Span{First: math.MaxInt64, Last: math.MinInt64}
	for i, body := range bodies {
		if named := convs[body.Mid]; vouched(i) {
			body.ConvType, body.ConvLine, body.ConvTarget = named.Type, named.Line, named.Target
			filed, filedKeys = append(filed, body), append(filedKeys, keys[i])
			span = span.Join(receipt.Span{First: body.Mid, Last: body.Mid})
		}
	}
	if len(filed) == 0 {
		return nil
	}
	if err := a.StoreFiled(ctx, filed); err != nil {
		return err
	}
	// Only the very rows that were read go, whatever has arrived since.
	read := rowKey + " IN ?"
	return a.Receipts.Removing(ctx, "bodies", span, func() error {
		return a.Mutate(ctx, "bodies", "DELETE IN PARTITION 0 WHERE "+read, filedKeys)
	}, "conv = 0 AND "+read, filedKeys)
}
