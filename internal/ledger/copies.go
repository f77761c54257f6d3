package ledger

import (
	"context"
	"errors"

	"github.com/rs/zerolog"

	"wfarchive/internal/archive"
	"wfarchive/internal/fault"
	"wfarchive/internal/progress"
	"wfarchive/internal/seal"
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

// Sync gives the archive the stream's decisions. The main archive also gives
// the stream its own, so that losing either one loses none.
func Sync(ctx context.Context, into *archive.Archive, from stream.Reader) error {
	difference, err := Compare(ctx, into, from)
	if err == nil {
		_, err = Exchange(ctx, into, from, difference)
	}
	return err
}

// Exchange is Sync for a known difference. It returns how many decisions stay in the archive alone, because it is a copy.
func Exchange(ctx context.Context, into *archive.Archive, from stream.Reader, difference Difference) (uncopied int, err error) {
	main, err := isMain(ctx, into, from, difference)
	if err == nil {
		err = into.Record(ctx, difference.OnlyStreamed...)
	}
	if err != nil || !main {
		return len(difference.OnlyArchived), err
	}
	return 0, copyOut(ctx, into, difference.OnlyArchived, func(decision *schema.Decision) error { return from.Decide(ctx, decision) })
}

// copyOut copies nothing while the ledger differs from its seals, which is a trouble
// of its own. A forged decision would later come back from the copy, and be sealed.
func copyOut(ctx context.Context, from *archive.Archive, decisions []*schema.Decision, keep func(*schema.Decision) error) error {
	if len(decisions) == 0 {
		return nil
	}
	if err := seal.RequireIntact(ctx, from, "ledger"); fault.IsHalt(err) {
		return nil
	} else if err != nil {
		return err
	}
	for _, decision := range decisions {
		if err := keep(decision); err != nil {
			return err
		}
	}
	return nil
}

// publish copies a decision to the stream, unless the archive is a copy.
func publish(ctx context.Context, from *archive.Archive, to stream.Reader, decision *schema.Decision) error {
	difference, err := Compare(ctx, from, to)
	if err != nil {
		return err
	}
	main, err := isMain(ctx, from, to, difference)
	if err != nil {
		return err
	}
	if !main {
		zerolog.Ctx(ctx).Warn().Str("decision", decision.Id).Msg("not copied to the stream: this archive is a copy until `wfarchive promote`")
		return nil
	}
	return to.Decide(ctx, decision)
}

// Promote makes this the archive whose decisions go to the stream. It needs
// to be confirmed if the other archives would then obey decisions made here.
func (s Service) Promote(ctx context.Context, confirmed bool, report progress.Func) error {
	if s.Stream == nil {
		report.Note("no_stream", "No stream is set. This archive will own one that is new; for one in use, run this again with its URL.")
		return makeMain(ctx, s.Archive, nil)
	}
	return s.Stream.use(ctx, streamTimeout, func(ctx context.Context, to stream.Reader) error {
		difference, err := Compare(ctx, s.Archive, to)
		if err != nil {
			return err
		}
		for _, entry := range entriesOf(difference.OnlyArchived) {
			report.Note("only_here", "Only this archive has decision %s: %s.", entry.ID, entry.Summary)
		}
		if len(difference.OnlyArchived) > 0 && !confirmed {
			return fault.Refusef("every archive on this stream would obey these too, and nothing was changed: add --yes to go ahead")
		}
		if err := makeMain(ctx, s.Archive, to); err != nil {
			return err
		}
		if err := Sync(ctx, s.Archive, to); err != nil {
			return err
		}
		report.Note("promoted", "%s is now the main archive: its decisions go to the stream, and any other archive is a copy.", s.Archive)
		return nil
	})
}
