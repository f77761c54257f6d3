package replay

import (
	"context"
	"fmt"
	"math"

	"wfarchive/internal/archive"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/progress"
	"wfarchive/internal/stream"
	"wfarchive/internal/stream/relay"
	"wfarchive/sink"
)

// AcceptStream archives what has come of the inbox's stream, and then has the
// sink follow a new one. It goes on past missing files only with giveUp.
func AcceptStream(ctx context.Context, handover *relay.Handover, into *archive.Archive, giveUp bool, audit auditlog.Func, report progress.Func) error {
	mark, err := handover.NewMark()
	if err == nil && mark.GetSite() != nil {
		err = into.CheckSite(ctx, mark.Site)
	}
	if err != nil {
		return err
	}
	saved, err := into.Progress(ctx)
	if err != nil {
		return err
	}
	from := []int64{0}
	if len(saved) > 0 && saved[0].StreamID == handover.Old {
		from[0] = saved[0].NextOffset
	}
	rows := 0
	err = sink.Replay(ctx, into, handover, stream.Bounds{ID: handover.Old, End: []int64{math.MaxInt64}}, from, func(reached []int64, stored int) {
		rows += stored
		report.Count("archive_old_stream", reached[0], 0, "archiving the old stream, at file %d", reached[0])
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
	if err := audit(ctx, "relay accept", detail); err != nil {
		return err
	}
	if err := handover.Accept(ctx); err != nil {
		return err
	}
	report.Note("old_stream_archived", "Archived %d more rows of stream %s. Its files from %d on, if it has any, are given up.", rows, handover.Old, handover.End)
	if len(handover.GivenUp) > 0 {
		report.Note("given_up", "Also given up: %s.", handover.GivenUp)
	}
	report.Note("stream_accepted", "The sink now follows stream %s. Its copy of the source restores what the source still holds, but not deletes that were given up.", handover.New)
	return nil
}
