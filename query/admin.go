package query

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/gofiber/fiber/v2"

	"wfarchive/internal/archive"
	"wfarchive/internal/web"
)

const progressSQL = "SELECT table_name, last_mid, updated_at FROM archive_progress FINAL ORDER BY table_name"

type admin struct {
	app     *web.App
	archive *archive.Archive
	nodeID  string
	missing *missingBodies
}

func mountAdmin(app *web.App, store *archive.Archive, timeout time.Duration) error {
	host, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("name this node: %w", err)
	}
	a := &admin{app, store, fmt.Sprintf("%s-%d", host, os.Getpid()), newMissingBodies(store)}
	for path, answer := range map[string]func(context.Context) (fiber.Map, error){
		"/status": a.status, "/running": a.running, "/progress": a.progress, "/deployment": a.deployment,
	} {
		app.Admin.Get(path, func(c *fiber.Ctx) error {
			ctx, cancel := context.WithTimeout(context.Background(), timeout)
			defer cancel()
			data, err := answer(ctx)
			if err != nil {
				return explain(ctx, err)
			}
			return web.Reply(c, data)
		})
	}
	return nil
}

func (a *admin) running(context.Context) (fiber.Map, error) {
	return fiber.Map{"running": a.app.Local().Running}, nil
}

func (a *admin) status(ctx context.Context) (fiber.Map, error) {
	missing, err := a.missing.recent(ctx)
	if err != nil {
		return nil, err
	}
	sync := a.app.Sync()
	return fiber.Map{
		"nodeId": a.nodeID, "nodeType": a.app.NodeType(), "running": sync.Running, "shuttingDown": a.app.Stopping(),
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

func (a *admin) progress(ctx context.Context) (fiber.Map, error) {
	progress, err := a.archive.Progress(ctx)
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

func (a *admin) deployment(ctx context.Context) (fiber.Map, error) {
	id, err := a.archive.ID(ctx)
	return fiber.Map{
		"warning":    "nodes with the same archiveId serve the same archive",
		"syncNode":   "wfarchive ingest and wfarchive sink, or wfarchive run",
		"queryNodes": "any number of wfarchive query",
		"archiveId":  id, "nodeId": a.nodeID, "nodeType": a.app.NodeType(), "stages": a.app.Local().Stages,
	}, err
}
