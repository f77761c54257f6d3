package admin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/gofiber/fiber/v2"

	"wfarchive/internal/archive"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/disk"
	"wfarchive/internal/fault"
	"wfarchive/internal/progress"
	"wfarchive/internal/seal"
	"wfarchive/internal/task"
	"wfarchive/internal/verify"
	"wfarchive/internal/web"
)

// needs lists the kinds of task, each with the settings that it cannot do without.
var needs = map[string][]string{
	"verify":        {"source_url"},
	"check":         {"seal_key"},
	"backup":        {"backup_url"},
	"purge-preview": {"source_url"},
	"purge":         {"purge_url", "backup_url"},
}

// Tasks says how a node runs them.
type Tasks struct {
	Runner *task.Runner
	// Open gives each task connections of its own, as a command has.
	Open func() Tools
	// Has tells of each setting in needs whether this node has it.
	Has map[string]bool
}

// order is a request for a task.
type order interface {
	// check refuses what is wrong in itself, before anything starts.
	check() error
	run(ctx context.Context, with Tools, actor string, report progress.Func) (result any, err error)
}

func (o Options) mountTasks(ctx context.Context, server *web.App) {
	policy := web.Policy{Timeout: o.Timeout, Explain: web.ArchiveOutage}
	store, t := o.Ledger.Archive, o.Tasks
	server.Admin.Get("/tasks", web.Get(ctx, policy, func(ctx context.Context) (map[string]kindStatus, error) { return t.list(ctx, store) }))
	server.Admin.Post("/tasks/verify", starting[verifyOrder](ctx, policy, t, "verify"))
	server.Admin.Post("/tasks/check", starting[checkOrder](ctx, policy, t, "check"))
	server.Admin.Post("/tasks/backup", starting[backupOrder](ctx, policy, t, "backup"))
	server.Admin.Post("/tasks/purge-preview", starting[previewOrder](ctx, policy, t, "purge-preview"))
	server.Admin.Post("/tasks/purge", starting[purgeOrder](ctx, policy, t, "purge"))
	server.Admin.Post("/tasks/stop", web.Handle(ctx, policy, func(ctx context.Context, r stopRequest) (task.Task, error) {
		if needs[r.Kind] == nil {
			return task.Task{}, fault.Refusef("kind must be one of %s", strings.Join(slices.Sorted(maps.Keys(needs)), ", "))
		}
		return task.Stop(ctx, store, r.Kind)
	}))
}

type stopRequest struct {
	Kind string `json:"kind"`
}

type kindStatus struct {
	Last *task.Task `json:"last,omitempty"`
	// Lacks names the settings for want of which this node cannot start one.
	Lacks []string `json:"lacks,omitempty"`
}

func (t Tasks) lacks(kind string) []string {
	return slices.DeleteFunc(slices.Clone(needs[kind]), func(setting string) bool { return t.Has[setting] })
}

func (t Tasks) list(ctx context.Context, store *archive.Archive) (map[string]kindStatus, error) {
	all := map[string]kindStatus{}
	for kind := range needs {
		last, err := task.Last(ctx, store, kind)
		if err != nil {
			return nil, err
		}
		status := kindStatus{Lacks: t.lacks(kind)}
		if last.State != "" {
			status.Last = &last
		}
		all[kind] = status
	}
	return all, nil
}

// starting makes the route of a kind. The task outlives the request, and ends with the node.
func starting[Order order](node context.Context, policy web.Policy, t Tasks, kind string) fiber.Handler {
	return func(c *fiber.Ctx) error {
		actor, origin := web.Caller(c), strings.Clone(c.IP())
		return web.Handle(node, policy, func(_ context.Context, asked Order) (task.Task, error) {
			if lacks := t.lacks(kind); len(lacks) > 0 {
				return task.Task{}, fault.Coded("lacks_settings", fiber.Map{"settings": lacks},
					"this node cannot run a %s without %s: set that here and restart it, or run the command where it is set", kind, strings.Join(lacks, " and "))
			}
			if err := asked.check(); err != nil {
				return task.Task{}, err
			}
			return t.Runner.Start(auditlog.OnBehalf(node, actor, origin), kind, actor, asked, func(ctx context.Context, report progress.Func) (any, error) {
				tools := t.Open()
				defer tools.Close()
				result, err := asked.run(ctx, tools, actor, report)
				return result, withCode(err)
			})
		})(c)
	}
}

// withCode names the trouble that stands in a task's way.
func withCode(err error) error {
	for cause, code := range map[error]fault.Code{verify.ErrDiffers: fault.VerifyDifferences, seal.ErrDiffers: fault.SealsDiffer, disk.ErrDamaged: fault.DamagedParts} {
		if errors.Is(err, cause) {
			return &fault.Refusal{Reason: err.Error(), Code: string(code)}
		}
	}
	return err
}
