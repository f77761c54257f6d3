package relay

import (
	"context"
	"io/fs"
	"net/url"
	"os"
	"strings"

	"wfarchive/internal/fault"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

const decisionExtension = ".decision"

// Decisions returns the inbox's copy of the ledger. An outbox has none.
func (s *Stream) Decisions(context.Context) (decisions []*schema.Decision, err error) {
	entries, err := os.ReadDir(s.in.at(ledgerDir))
	if err != nil {
		return nil, ignore(err, fs.ErrNotExist)
	}
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), decisionExtension) {
			continue
		}
		path := s.in.at(ledgerDir, entry.Name())
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		decision, err := schema.DecodeDecision(content)
		if decision == nil || entry.Name() != decisionName(decision, content) {
			return nil, fault.DamagedState.Haltf("delete it; the sink copies the decision from the archive again", "%s is damaged", path)
		}
		if err != nil {
			return nil, fault.DamagedState.Haltf(stream.Upgrade, "%s: %v", path, err)
		}
		decisions = append(decisions, decision)
	}
	return decisions, nil
}

// Decide adds to the inbox's copy of the ledger. Away from the inbox it does
// nothing: the sink then copies the decision from the archive.
func (s *Stream) Decide(ctx context.Context, decision *schema.Decision) error {
	if !s.in.present() {
		return nil
	}
	content, err := decision.MarshalVT()
	if err != nil {
		return err
	}
	return s.in.putInLedger(ctx, decisionName(decision, content), content)
}

func (in inbox) putInLedger(ctx context.Context, name string, content []byte) error {
	if err := in.create(ledgerDir); err != nil {
		return err
	}
	return in.locked(ctx, func() error { return replaceFile(in.at(ledgerDir, name), content, fileMode) })
}

func decisionName(decision *schema.Decision, content []byte) string {
	return url.QueryEscape(decision.Id) + "-" + checksum(content) + decisionExtension
}

const ownerFile = "owner"

// Owner returns the id of the archive that may add to the inbox's ledger.
func (s *Stream) Owner(context.Context) (string, error) {
	if !s.in.present() {
		return "", stream.ErrNoLedger
	}
	owner, err := os.ReadFile(s.in.at(ledgerDir, ownerFile))
	return string(owner), ignore(err, fs.ErrNotExist)
}

// SetOwner replaces the owner.
func (s *Stream) SetOwner(ctx context.Context, archiveID string) error {
	if !s.in.present() {
		return stream.ErrNoLedger
	}
	return s.in.putInLedger(ctx, ownerFile, []byte(archiveID))
}

func sealHeadName(archiveID string) string { return url.QueryEscape(archiveID) + ".seal" }

// SealHead returns an archive's newest seal. An outbox has none.
func (s *Stream) SealHead(_ context.Context, archiveID string) ([]byte, error) {
	signed, err := os.ReadFile(s.in.at(ledgerDir, sealHeadName(archiveID)))
	return signed, ignore(err, fs.ErrNotExist)
}

// SetSealHead replaces it. Away from the inbox it does nothing.
func (s *Stream) SetSealHead(ctx context.Context, archiveID string, signed []byte) error {
	if !s.in.present() {
		return nil
	}
	return s.in.putInLedger(ctx, sealHeadName(archiveID), signed)
}
