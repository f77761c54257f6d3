package archive

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

const (
	// The rows of one move are named in one statement, which may be 256 KB long.
	moveRows  = 10_000
	moveBytes = 16 << 20
	// looseRowKey names a row in few bytes.
	looseRowKey = "reinterpretAsUInt64(SHA256(concat(toString((mid, version, deleted_at)), data)))"
)

// MoveLooseBodies files bodies that came with no conversation under the one
// that their timeline rows name. Readers find them in either place; at home
// they are read faster.
func (a *Archive) MoveLooseBodies(ctx context.Context, fromMid int64) error {
	for {
		var mids []int64
		err := a.Each(ctx, func(row clickhouse.Rows) error {
			mids = append(mids, 0)
			return row.Scan(&mids[len(mids)-1])
		}, "SELECT DISTINCT mid FROM bodies WHERE conv = 0 AND mid >= ? ORDER BY mid LIMIT ?", fromMid, settlePage)
		if err == nil && len(mids) > 0 {
			err = a.moveHome(ctx, mids)
		}
		if err != nil {
			return fmt.Errorf("move bodies to their conversation: %w", err)
		}
		if len(mids) < settlePage {
			return nil
		}
		fromMid = mids[len(mids)-1] + 1
	}
}

func (a *Archive) moveHome(ctx context.Context, mids []int64) error {
	heads, err := a.bodyHeads(ctx, mids)
	if err != nil {
		return err
	}
	homes := map[int64]schema.Conversation{}
	for mid, body := range heads {
		if body.ConvTarget != "" {
			homes[mid] = body.Conversation()
		}
	}
	unknown := slices.DeleteFunc(mids, func(mid int64) bool { return homes[mid].Target != "" })
	err = eachTimelineRow(ctx, a, "mid", unknown, func(row *schema.Delivery, conv uint64) {
		if homes[row.Mid].Target == "" {
			if home, found := row.HomeWithHash(conv, heads[row.Mid].GetSender()); found {
				homes[row.Mid] = home
			}
		}
	})
	if err != nil {
		return err
	}

	var moving []*schema.Body
	var keys []uint64
	var bytes int
	move := func() error {
		defer func() { moving, keys, bytes = nil, nil, 0 }()
		if len(moving) == 0 {
			return nil
		}
		// A body that was read while an erasure rewrote its part must not be stored anew.
		err := a.obeying(ctx, func(r *rules) (bool, error) {
			admitted, sweep, err := a.admit(ctx, r, &schema.Batch{Bodies: moving})
			if err != nil {
				return false, err
			}
			return sweep, clickhouse.Insert(ctx, a, "bodies", admitted.Bodies, bodyColumns...)
		})
		if err != nil {
			return err
		}
		// Only the very rows that were read go, whatever has arrived since.
		return a.Mutate(ctx, "bodies", "DELETE IN PARTITION 0 WHERE "+looseRowKey+" IN ?", keys)
	}
	err = clickhouse.EachWanted(ctx, a, slices.Collect(maps.Keys(homes)), func(row clickhouse.Rows) error {
		var key uint64
		body, err := ScanBody(row, &key)
		if err != nil {
			return err
		}
		home := homes[body.Mid]
		body.ConvType, body.ConvLine, body.ConvTarget = home.Type, home.Line, home.Target
		moving, keys, bytes = append(moving, body), append(keys, key), bytes+body.Footprint()
		if len(moving) < moveRows && bytes < moveBytes {
			return nil
		}
		return move()
	}, "SELECT "+BodyFields+", "+looseRowKey+" FROM bodies WHERE conv = 0 AND mid IN wanted")
	if err != nil {
		return err
	}
	return move()
}
