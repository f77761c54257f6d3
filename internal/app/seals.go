package app

import (
	"context"
	"errors"
	"net/url"
	"path/filepath"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/receipt"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/fault"
	"wfarchive/internal/progress"
	"wfarchive/internal/seal"
)

// sealKey returns nil if neither the settings nor the data folder have one.
func (a *App) sealKey() (*receipt.Key, error) {
	if a.Config.SealKey != "" {
		return receipt.NewKey(a.Config.SealKey)
	}
	dir, err := a.dataDir()
	if err != nil {
		return nil, nil
	}
	return seal.ReadKey(dir)
}

// makeSealKey lets a process that has no folder to write in go on without seals, as doctor then says.
func (a *App) makeSealKey(ctx context.Context) {
	if a.Config.SealKey != "" {
		return
	}
	dir, err := a.dataDir()
	if err == nil {
		err = seal.MakeKey(dir)
	}
	if err != nil {
		zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot keep a seal key, so nothing is sealed: set WFARCHIVE_SEAL_KEY or WFARCHIVE_DATA_DIR")
	}
}

// Sealer returns what seals and checks the archive.
func (a *App) Sealer(ctx context.Context, report progress.Func) (*seal.Sealer, error) {
	store, err := a.Archive(ctx)
	if err != nil {
		return nil, err
	}
	return a.sealer(store, report)
}

// sealer neither connects nor creates anything.
func (a *App) sealer(of *archive.Archive, report progress.Func) (*seal.Sealer, error) {
	library, err := a.library(of)
	if err != nil {
		return nil, err
	}
	s := &seal.Sealer{Archive: of, Files: library, Audit: auditlog.Commands(of), Progress: report}
	if dir, err := a.dataDir(); err == nil {
		name := "seal.head"
		if a.Config.ClickHouseURL != "" {
			name = "seal." + url.QueryEscape(of.String()) + ".head"
		}
		if unix.Access(dir, unix.W_OK) == nil {
			s.Heads = append(s.Heads, seal.FileHead(filepath.Join(dir, name)))
		}
	}
	if a.Config.StreamURL != "" {
		s.Heads = append(s.Heads, seal.StreamHead(of, a.ledgerStream(nil).Open))
	}
	backups, err := a.keeper(of)
	if err == nil && backups.Place != nil {
		s.Heads = append(s.Heads, backups.SealHead())
	}
	return s, err
}

func diagnoseSeals(ctx context.Context, of *archive.Archive) []fault.Finding {
	switch err := seal.CheckKey(ctx, of); {
	case errors.Is(err, seal.ErrNoKey):
		return []fault.Finding{{Check: "Seals", Verdict: fault.Warning, Detail: "no key is set, so nothing is sealed and exports are not signed",
			Fix: "set the same WFARCHIVE_SEAL_KEY for the sink, the query nodes and the commands"}}
	case err != nil:
		return []fault.Finding{fault.FindingOf("Seals", err, "start `wfarchive run` or a sink, which makes the tables")}
	}
	return []fault.Finding{{Check: "Seals", Detail: "the public key is " + seal.FormatPublicKey(of.Receipts.Key.Public())}}
}

// Mender returns what a repair takes rows and files from.
func (a *App) Mender(ctx context.Context, report progress.Func) (seal.Mender, error) {
	backups, err := a.Backups(ctx)
	if err != nil {
		return seal.Mender{}, err
	}
	return backups.Mender(report), nil
}
