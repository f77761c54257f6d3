package app

import (
	"context"

	"wfarchive/internal/ledger"
	"wfarchive/internal/lifecycle"
)

func (a *App) mountLifecycle(ctx context.Context, n *node) error {
	if a.archive == nil {
		return nil
	}
	desk, err := a.Desk(ctx)
	lifecycle.Mount(ctx, n.server.Admin, desk)
	return err
}

// Desk returns where requests for retention, holds and erasure go.
func (a *App) Desk(ctx context.Context) (lifecycle.Desk, error) {
	store, err := a.Archive(ctx)
	desk := lifecycle.Desk{Archive: store, Decide: a.Decide}
	if a.Config.StreamURL != "" {
		desk.Sync = func(ctx context.Context) error { return a.syncLedger(ctx, store) }
		desk.IsCopy = func(ctx context.Context) (bool, error) { return ledger.IsCopy(ctx, store) }
	}
	return desk, err
}

// Act writes a command's request to the audit log, and then carries it out.
func (a *App) Act(ctx context.Context, command string, act lifecycle.Action, request lifecycle.Request) (*lifecycle.Outcome, error) {
	if err := a.Audit(ctx, command, request); err != nil {
		return nil, err
	}
	desk, err := a.Desk(ctx)
	if err != nil {
		return nil, err
	}
	return act(desk, ctx, request)
}
