package relay

import (
	"context"
	"io/fs"
	"os"

	"wfarchive/internal/stream"
)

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
