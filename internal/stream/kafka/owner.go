package kafka

import "context"

// ownerKey is a key of the state topic.
const ownerKey = "owner"

// Owner returns the id of the archive that may add to the state topic's ledger.
func (s *Stream) Owner(ctx context.Context) (string, error) {
	state, err := s.readState(ctx)
	return string(state[ownerKey]), err
}

// SetOwner replaces the owner.
func (s *Stream) SetOwner(ctx context.Context, archiveID string) error {
	return s.putState(ctx, ownerKey, []byte(archiveID))
}
