package ledger

import (
	"context"

	"github.com/rs/zerolog"

	"wfarchive/internal/archive"
	"wfarchive/internal/fault"
	"wfarchive/internal/progress"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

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
	for _, decision := range difference.OnlyArchived {
		if err := from.Decide(ctx, decision); err != nil {
			return 0, err
		}
	}
	return 0, nil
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
