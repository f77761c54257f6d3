package web

import (
	"context"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"

	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
)

// TimeLayout is the one form of a time in replies. Give it times in UTC.
const TimeLayout = "2006-01-02T15:04:05.000Z"

const (
	probeTimeout = 2 * time.Second
	storeDown    = "ClickHouse does not answer"
)

// Local is the state of this process's stages.
type Local struct {
	Running bool `json:"running"`
	// Processed counts the rows that left the last stage.
	Processed int64         `json:"totalProcessed"`
	Failed    int64         `json:"totalFailed"`
	Stages    []StageHealth `json:"stages"`
}

// Sync is health in the shape that the original archive server gave it.
type Sync struct {
	Local
	Healthy   bool  `json:"healthy"`
	LagMillis int64 `json:"lagMs"`
}

// StageHealth is the state of one stage.
type StageHealth struct {
	Name   string      `json:"name"`
	State  stage.State `json:"state"`
	Reason string      `json:"reason,omitempty"`
}

// Health is the monitor's verdict on the whole pipeline. This package only reports it.
type Health struct {
	// Troubles is empty when all is well.
	Troubles  []string
	Running   bool
	LagMillis *int64
	// Detail is shown as it is.
	Detail any
}

// ReportHealth makes the probes and the admin API report what look returns. Call it before Serve.
func (a *App) ReportHealth(look func() Health) { a.health = look }

func unmonitored() Health { return Health{Troubles: []string{"this node has no monitor"}} }

// Local sums up the stages of this process, without asking any server.
func (a *App) Local() Local {
	local := Local{Stages: []StageHealth{}}
	for _, own := range a.options.Stages {
		status := own.Status()
		local.Stages = append(local.Stages, StageHealth{own.Name, status.State, fault.Public(status.Reason)})
		local.Running = local.Running || status.State == stage.Active
		local.Processed = own.Rows.Load()
		local.Failed += own.Failures.Load()
	}
	return local
}

// Sync adds the monitor's verdict to the stages.
func (a *App) Sync() Sync { return a.sync(a.health()) }

func (a *App) sync(health Health) Sync {
	sync := Sync{Local: a.Local(), Healthy: len(health.Troubles) == 0}
	if health.LagMillis != nil {
		sync.LagMillis = *health.LagMillis
	}
	return sync
}

// NodeType is SYNC on a node that runs a stage, and otherwise QUERY.
func (a *App) NodeType() string {
	if len(a.options.Stages) > 0 {
		return "SYNC"
	}
	return "QUERY"
}

func (a *App) mountHealth() {
	health := a.fiber.Group("/api/health")
	health.Get("/ping", func(c *fiber.Ctx) error { return c.SendString("pong") })
	health.Get("/live", func(c *fiber.Ctx) error { return sendProbe(c, true, fiber.Map{"alive": true}) })
	health.Get("/ready", a.ready)
	health.Get("/check", func(c *fiber.Ctx) error {
		report, up := a.check()
		return sendProbe(c, up, report)
	})
	health.Get("/detail", a.detail)
}

func sendProbe(c *fiber.Ctx, up bool, report fiber.Map) error {
	if !up {
		c.Status(fiber.StatusServiceUnavailable)
	}
	report["timestamp"] = time.Now().UTC().Format(TimeLayout)
	return c.JSON(report)
}

// ready leaves the stages out: a node with a halted stage still serves history.
func (a *App) ready(c *fiber.Ctx) error {
	switch {
	case a.Stopping():
		return sendProbe(c, false, fiber.Map{"ready": false, "reason": "the node is stopping"})
	case !a.storeAnswers():
		return sendProbe(c, false, fiber.Map{"ready": false, "reason": storeDown})
	default:
		return sendProbe(c, true, fiber.Map{"ready": true})
	}
}

func (a *App) check() (report fiber.Map, up bool) {
	status, up := "UP", a.storeAnswers()
	if !up {
		status = "DOWN"
	}
	report = fiber.Map{"status": status, "nodeType": a.NodeType()}
	if a.options.Ping != nil {
		report["clickhouse"] = status
	}
	return report, up
}

func (a *App) detail(c *fiber.Ctx) error {
	report, up := a.check()
	health := a.health()
	sync := a.sync(health)
	sync.Running = health.Running
	if len(sync.Stages) > 0 || health.LagMillis != nil {
		report["sync"] = sync
	}
	if health.Detail != nil {
		report["pipeline"] = health.Detail
	}
	switch {
	case !up:
		report["reason"] = storeDown
	case !sync.Healthy:
		report["status"], report["reason"] = "WARN", strings.Join(health.Troubles, "; ")
	}
	return sendProbe(c, up, report)
}

func (a *App) storeAnswers() bool {
	if a.options.Ping == nil {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	// The driver's handshake does not heed ctx.
	answered := make(chan bool, 1)
	go func() { answered <- a.options.Ping(ctx) == nil }()
	select {
	case up := <-answered:
		return up
	case <-ctx.Done():
		return false
	}
}
