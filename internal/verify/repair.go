package verify

import (
	"context"
	"fmt"

	"wfarchive/ingest"
	"wfarchive/internal/ledger"
	"wfarchive/internal/site"
	"wfarchive/internal/stream"
	"wfarchive/schema"
	"wfarchive/sink"
)

// Repair is Compare, but it writes what differs, and lets a halted ingest or sink go on.
func (v *Verifier) Repair(ctx context.Context, mids schema.MidRange) (*Summary, error) {
	if err := site.Check(ctx, v.Source, v.Stream, v.Archive); err != nil {
		return nil, err
	}
	if err := v.Audit(ctx, "verify --repair", rangeDetail(mids)); err != nil {
		return nil, err
	}
	var out stream.Writer = v.Stream
	if v.Stream == nil {
		out = &sink.Direct{Archive: v.Archive}
	}
	obstacle, err := ingest.AllowGap(ctx, v.Source, out)
	if err != nil {
		return nil, err
	}
	if obstacle != "" {
		v.Progress.Note("ingest_freed", "Ingest may now pass this, and copies the affected tables again: %s", obstacle)
	}
	// A copy, so that no later Compare writes.
	repairer := *v
	repairer.write = v.writeRepairs
	if v.Stream == nil {
		return repairer.run(ctx, mids)
	}
	if err := ledger.Sync(ctx, v.Archive, v.Stream); err != nil {
		return nil, err
	}
	gap, skipGap, err := sink.Gap(ctx, v.Archive, v.Stream)
	if err != nil {
		return nil, err
	}
	repairer.stalled = gap != ""
	summary, err := repairer.run(ctx, mids)
	switch {
	case gap == "":
		return summary, err
	case err != nil:
		// What was repaired stays so, but only a run over all dates frees the sink.
		summary.Reached = mids.From
		return summary, err
	case mids != schema.AllMids:
		v.Progress.Note("sink_halted", "The sink stays halted until a repair covers all dates: %s", gap)
		return summary, nil
	default:
		v.Progress.Note("sink_freed", "The sink now goes on past this: %s", gap)
		return summary, skipGap(ctx)
	}
}

// writeRepairs gives them to the stream too, for other archives and for rebuilds.
func (v *Verifier) writeRepairs(ctx context.Context, batch *schema.Batch) error {
	if v.Stream != nil {
		if err := v.Stream.Publish(ctx, batch); err != nil {
			return err
		}
	}
	return v.Archive.Write(ctx, batch)
}

func rangeDetail(mids schema.MidRange) map[string]any {
	return map[string]any{"fromMid": fmt.Sprint(mids.From), "toMid": fmt.Sprint(mids.To)}
}
