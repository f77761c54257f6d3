package admin

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/gofiber/fiber/v2"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/localcache"
	"wfarchive/internal/web"
	"wfarchive/schema"
)

const progressSQL = "SELECT table_name, last_mid, updated_at FROM archive_progress FINAL ORDER BY table_name"

// node answers the routes that the original archive server had.
type node struct {
	app     *web.App
	archive *archive.Archive
	nodeID  string
	missing *localcache.Cache[struct{}, missingReport]
}

func mountStatus(ctx context.Context, app *web.App, store *archive.Archive, timeout time.Duration) error {
	host, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("name this node: %w", err)
	}
	missing := localcache.New[struct{}](localcache.Options[missingReport]{Life: localcache.For[missingReport](missingLife)})
	n := &node{app, store, fmt.Sprintf("%s-%d", host, os.Getpid()), missing}
	for path, answer := range map[string]func(context.Context) (fiber.Map, error){
		"/status": n.status, "/running": n.running, "/progress": n.progress, "/deployment": n.deployment,
	} {
		app.Admin.Get(path, web.Get(ctx, web.Policy{Timeout: timeout, Explain: web.ArchiveOutage}, answer))
	}
	return nil
}

func (n *node) running(context.Context) (fiber.Map, error) {
	return fiber.Map{"running": n.app.Local().Running}, nil
}

func (n *node) status(ctx context.Context) (fiber.Map, error) {
	missing, err := n.missing.Get(ctx, struct{}{}, n.countMissing)
	if err != nil {
		return nil, err
	}
	sync := n.app.Sync()
	return fiber.Map{
		"nodeId": n.nodeID, "nodeType": n.app.NodeType(), "running": sync.Running, "shuttingDown": n.app.Stopping(),
		"syncGroupEnabled":    true,
		"missingMessageCount": missing.user.count, "recentMissingMids": missing.user.newest,
		"missingGroupMessageCount": missing.group.count, "recentMissingGroupMids": missing.group.newest,
		"missingSince": missing.since.Format(web.TimeLayout),
		"metrics": fiber.Map{
			"totalProcessed": sync.Processed, "totalFailed": sync.Failed, "currentLagMs": sync.LagMillis,
			"healthy": sync.Healthy,
		},
	}, nil
}

func (n *node) progress(ctx context.Context) (fiber.Map, error) {
	progress, err := n.archive.Progress(ctx)
	if err != nil {
		return nil, err
	}
	partitions := make([]fiber.Map, len(progress))
	for i, p := range progress {
		partitions[i] = fiber.Map{
			"name": p.Name, "lastMid": p.LastMid, "lastMidStr": fmt.Sprint(p.LastMid), "nextOffset": p.NextOffset,
			"readThroughMs": p.ReadThrough, "copyLeft": p.CopyLeft, "updatedAt": p.UpdatedAt.UTC().Format(web.TimeLayout),
		}
	}
	message := "the sink has not saved a position yet"
	if through := archive.Slowest(progress).ReadThrough; through > 0 {
		message = "the source's log is archived up to " + time.UnixMilli(through).UTC().Format(web.TimeLayout)
	}
	return fiber.Map{"message": message, "sql": progressSQL, "partitions": partitions}, nil
}

func (n *node) deployment(ctx context.Context) (fiber.Map, error) {
	id, err := n.archive.ID(ctx)
	return fiber.Map{
		"warning":    "nodes with the same archiveId serve the same archive",
		"syncNode":   "wfarchive ingest and wfarchive sink, or wfarchive run",
		"queryNodes": "any number of wfarchive query",
		"archiveId":  id, "nodeId": n.nodeID, "nodeType": n.app.NodeType(), "stages": n.app.Local().Stages,
	}, err
}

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
