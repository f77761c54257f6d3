package admin

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/maypok86/otter/v2"

	"wfarchive/internal/archive"
	"wfarchive/internal/web"
)

const progressSQL = "SELECT table_name, last_mid, updated_at FROM archive_progress FINAL ORDER BY table_name"

// node answers the routes that the original archive server had.
type node struct {
	app     *web.App
	archive *archive.Archive
	nodeID  string
	missing *otter.Cache[struct{}, missingReport]
}

func mountStatus(ctx context.Context, app *web.App, store *archive.Archive, timeout time.Duration) error {
	host, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("name this node: %w", err)
	}
	n := &node{app, store, fmt.Sprintf("%s-%d", host, os.Getpid()), newMissingCache()}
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
	missing, err := n.missing.Get(ctx, struct{}{}, otter.LoaderFunc[struct{}, missingReport](n.countMissing))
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
