package app

import (
	"context"
	"errors"
	"fmt"
	"math"

	"wfarchive/internal/stream"
	"wfarchive/internal/stream/relay"
	"wfarchive/sink"
)

// Relay opens the stream, which must be a folder.
func (a *App) Relay() (*relay.Stream, error) {
	if scheme(a.Config.StreamURL) != "file" {
		return nil, errors.New("the relay commands are for a stream of files: set WFARCHIVE_STREAM_URL to file:///folder")
	}
	return relay.Open(a.Config.StreamURL)
}

// AcceptStream archives what has come of the inbox's stream, and then has the
// sink follow a new one. It goes on past missing files only with giveUp.
func (a *App) AcceptStream(ctx context.Context, id string, giveUp bool, report Reporter) error {
	inbox, err := a.Relay()
	if err != nil {
		return err
	}
	handover, err := inbox.Handover(id)
	if err != nil {
		return err
	}
	into, err := a.Archive(ctx)
	if err != nil {
		return fmt.Errorf("accepting a stream first archives the rest of the old one: %w", err)
	}
	mark, err := handover.NewMark()
	if err == nil && mark.GetSite() != nil {
		err = into.CheckSite(ctx, mark.Site)
	}
	if err != nil {
		return err
	}
	progress, err := into.Progress(ctx)
	if err != nil {
		return err
	}
	from := []int64{0}
	if len(progress) > 0 && progress[0].StreamID == handover.Old {
		from[0] = progress[0].NextOffset
	}
	rows := 0
	err = sink.Replay(ctx, into, handover, stream.Bounds{ID: handover.Old, End: []int64{math.MaxInt64}}, from, func(reached []int64, stored int) {
		rows += stored
		report.Status("archiving the old stream, at file %d", reached[0])
	})
	if err != nil {
		return err
	}
	if handover.Unopened && !giveUp {
		return fmt.Errorf("the inbox lacks file 0 of the new stream, which tells where the old one ends: try `wfarchive relay resend --stream %s 0` "+
			"at the outbox, or add --yes to give up any last files of the old one", handover.New)
	}
	if len(handover.GivenUp) > 0 && !giveUp {
		return fmt.Errorf("the inbox lacks file %[1]s of the old stream: try `wfarchive relay resend --stream %[2]s %[1]s` at the outbox, "+
			"or add --yes to give up the deletes and earlier versions in them", handover.GivenUp, handover.Old)
	}
	detail := map[string]any{"old": handover.Old, "new": handover.New, "givenUp": handover.GivenUp.String()}
	if err := a.Audit(ctx, "relay accept", detail); err != nil {
		return err
	}
	if err := handover.Accept(ctx); err != nil {
		return err
	}
	report.Note("Archived %d more rows of stream %s. Its files from %d on, if it has any, are given up.", rows, handover.Old, handover.End)
	if len(handover.GivenUp) > 0 {
		report.Note("Also given up: %s.", handover.GivenUp)
	}
	report.Note("The sink now follows stream %s. Its copy of the source restores what the source still holds, but not deletes that were given up.", handover.New)
	return nil
}
