package ledger

import (
	"context"
	"errors"

	"wfarchive/internal/archive"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

// Every archive that is fed from a stream obeys the stream's ledger, but only one adds to it: the
// main archive, which the stream names as its owner. The others are copies. Each archive remembers
// the owner that it last saw, so that no copy takes over a stream that has lost its state.

const (
	ownerKey = "ledger_owner"
	// anotherArchive is remembered by a copy that has seen no owner.
	anotherArchive = "another"
)

// IsCopy reports whether an archive is known to be a copy. It does not ask the stream.
func IsCopy(ctx context.Context, a *archive.Archive) (bool, error) {
	id, remembered, err := recall(ctx, a)
	return remembered != "" && remembered != id, err
}

func recall(ctx context.Context, a *archive.Archive) (id, owner string, err error) {
	if id, err = a.ID(ctx); err != nil {
		return "", "", err
	}
	remembered, err := a.State(ctx, ownerKey)
	return id, string(remembered), err
}

// MarkCopy keeps an archive from becoming the main one by itself.
func MarkCopy(ctx context.Context, a *archive.Archive) error {
	return a.SetState(ctx, ownerKey, []byte(anotherArchive))
}

// makeMain makes an archive the main one. The stream is nil if there is none.
func makeMain(ctx context.Context, a *archive.Archive, of stream.Reader) error {
	id, err := a.ID(ctx)
	if err == nil && of != nil {
		err = of.SetOwner(ctx, id)
	}
	if err != nil {
		return err
	}
	return a.SetState(ctx, ownerKey, []byte(id))
}

// Difference is what the archive and the stream have that the other lacks.
type Difference struct{ OnlyArchived, OnlyStreamed []*schema.Decision }

// Compare reads both copies of the ledger.
func Compare(ctx context.Context, a *archive.Archive, with stream.Reader) (Difference, error) {
	archived, err := a.Decisions(ctx)
	if err != nil {
		return Difference{}, err
	}
	streamed, err := with.Decisions(ctx)
	return Difference{Missing(streamed, archived), Missing(archived, streamed)}, err
}

// Missing returns those wanted that are not among those had.
func Missing(have, want []*schema.Decision) (missing []*schema.Decision) {
	known := map[string]bool{}
	for _, decision := range have {
		known[decision.Id] = true
	}
	for _, decision := range want {
		if !known[decision.Id] {
			known[decision.Id] = true
			missing = append(missing, decision)
		}
	}
	return missing
}

// isMain asks the stream whether an archive may add to its ledger. A stream with no owner goes to the
// first archive that asks, unless that is a copy, or is new: it then lacks some of the stream's decisions.
func isMain(ctx context.Context, a *archive.Archive, of stream.Reader, difference Difference) (bool, error) {
	id, remembered, err := recall(ctx, a)
	if err != nil {
		return false, err
	}
	owner, err := of.Owner(ctx)
	switch {
	case errors.Is(err, stream.ErrNoLedger):
		return remembered == "" || remembered == id, nil
	case err != nil:
		return false, err
	case owner == "" && (remembered == id || remembered == "" && len(difference.OnlyStreamed) == 0):
		return true, makeMain(ctx, a, of)
	case owner == "":
		owner = anotherArchive
	}
	if owner != remembered {
		err = a.SetState(ctx, ownerKey, []byte(owner))
	}
	return owner == id, err
}
