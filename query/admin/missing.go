package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/maypok86/otter/v2"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

const (
	// Only recent mids are checked, so the cost follows the traffic and not the archive's size.
	missingWindow = time.Hour
	missingLife   = 5 * time.Second
	missingListed = 100
)

type missingMids struct {
	count  uint64
	newest []int64
}

// missingReport counts the messages that were delivered, yet have no body.
type missingReport struct {
	since       time.Time
	user, group missingMids
}

func newMissingCache() *otter.Cache[struct{}, missingReport] {
	return otter.Must(&otter.Options[struct{}, missingReport]{ExpiryCalculator: otter.ExpiryWriting[struct{}, missingReport](missingLife)})
}

// countMissing checks the window that ends at the newest body, or now if that lies in the future.
func (n *node) countMissing(ctx context.Context, _ struct{}) (missingReport, error) {
	var newest int64
	if err := n.archive.QueryRow(ctx, "SELECT max(mid) FROM bodies").Scan(&newest); err != nil {
		return missingReport{}, fmt.Errorf("find the newest body: %w", err)
	}
	since := schema.MidTime(min(newest, schema.FirstMid(time.Now()))).Add(-missingWindow)
	report := missingReport{since: since, user: missingMids{newest: []int64{}}, group: missingMids{newest: []int64{}}}
	err := n.archive.Each(ctx, func(row clickhouse.Rows) error {
		var super bool
		var mids missingMids
		err := row.Scan(&super, &mids.count, &mids.newest)
		if super {
			report.group = mids
		} else {
			report.user = mids
		}
		return err
	}, fmt.Sprintf(`SELECT super, count(), arraySlice(arrayReverseSort(groupArray(mid)), 1, %[2]d) FROM (
			SELECT DISTINCT toBool(user_id = '') AS super, mid FROM (
				SELECT user_id, mid FROM timelines WHERE mid >= %[1]d
				UNION ALL SELECT user_id, mid FROM unplaced WHERE mid >= %[1]d AND mid > 0)
			WHERE mid NOT IN (SELECT mid FROM bodies WHERE mid >= %[1]d AND deleted_at = 0))
		GROUP BY super`, schema.FirstMid(since), missingListed))
	if err != nil {
		return missingReport{}, fmt.Errorf("count missing bodies: %w", err)
	}
	return report, nil
}
