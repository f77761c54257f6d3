package app

import (
	"context"
	"os"
	"os/user"
	"strconv"

	"wfarchive/internal/archive"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/im"
	"wfarchive/query/auditor"
	"wfarchive/query/auditor/api"
	"wfarchive/sink/watch"
)

func (a *App) mountCompliance(ctx context.Context, n *node) error {
	if a.Config.WatchWords != "" && a.archive != nil {
		list, err := watch.ReadList(a.Config.WatchWords)
		if err != nil {
			return err
		}
		n.jobs = append(n.jobs, watch.Job(a.archive, list))
	}
	if !n.roles.Query {
		return nil
	}
	reader, err := a.auditReader()
	if err != nil {
		return err
	}
	return api.Mount(ctx, n.server, reader)
}

// Auditor writes a command to the audit log, and only then lets it read messages.
func (a *App) Auditor(ctx context.Context, command string, detail any) (*auditor.Reader, error) {
	if err := a.Audit(ctx, command, detail); err != nil {
		return nil, err
	}
	return a.auditReader()
}

func (a *App) auditReader() (reader *auditor.Reader, err error) {
	reader = &auditor.Reader{Archive: a.archive}
	if a.Config.IMAdminURL != "" {
		reader.IM, err = im.New(a.Config.IMAdminURL, a.Config.IMSecret)
	}
	return reader, err
}

// Audit writes a command to the audit log under the operating system's user.
// Call it before acting, and do not act if it fails.
func (a *App) Audit(ctx context.Context, command string, detail any) error {
	store, err := a.Archive(ctx)
	if err != nil {
		return err
	}
	return logCommand(ctx, store, command, detail)
}

func logCommand(ctx context.Context, store *archive.Archive, command string, detail any) error {
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	// A container's user often has no name.
	actor := "uid " + strconv.Itoa(os.Getuid())
	if account, err := user.Current(); err == nil {
		actor = account.Username
	}
	return auditlog.Record(ctx, store, auditlog.Entry{Actor: actor, Origin: host, Action: "wfarchive " + command, Detail: detail})
}
