package app

import (
	"context"
	"errors"
	"fmt"
	"time"

	"wfarchive/ingest"
	"wfarchive/internal/stage"
	"wfarchive/internal/verify"
	"wfarchive/schema"
	"wfarchive/sink"
)

// Reporter hears what a long command finds and does.
type Reporter struct {
	// Status is passing progress; Note is a line to keep.
	Status, Note func(format string, args ...any)
	Found        func(verify.Difference)
}

// Verify compares a range of the source with the archive. A repair mends each
// difference, and lets a halted ingest or sink go on.
func (a *App) Verify(ctx context.Context, mids schema.MidRange, repair bool, report Reporter) (*verify.Summary, error) {
	source, err := a.Source(ctx)
	if err != nil {
		return nil, fmt.Errorf("verifying needs the source as well as the archive: %w", err)
	}
	into, err := a.Archive(ctx)
	if err != nil {
		return nil, fmt.Errorf("verifying needs the archive as well as the source: %w", err)
	}
	if err := a.checkForVerify(ctx, repair); err != nil {
		return nil, err
	}
	verifier := verify.Verifier{Source: source, Archive: into, Workers: int(a.Config.BackfillWorkers), Found: report.Found, Status: report.Status}
	if !repair {
		return verifier.Run(ctx, mids)
	}

	if err := a.Audit(ctx, "verify --repair", map[string]any{"fromMid": fmt.Sprint(mids.From), "toMid": fmt.Sprint(mids.To)}); err != nil {
		return nil, err
	}
	out, err := a.writer(ctx, stage.New("sink"))
	if err != nil {
		return nil, err
	}
	obstacle, err := ingest.AllowGap(ctx, source, out)
	if err != nil {
		return nil, err
	}
	if obstacle != "" {
		report.Note("Ingest may now pass this, and copies the affected tables again: %s", obstacle)
	}
	verifier.Mend = func(ctx context.Context, batch *schema.Batch) error {
		// The stream gets the repairs too, for other archives and for rebuilds.
		if a.stream != nil {
			if err := a.stream.Publish(ctx, batch); err != nil {
				return err
			}
		}
		return into.Write(ctx, batch)
	}
	if a.stream == nil {
		return verifier.Run(ctx, mids)
	}
	if err := sink.SyncLedger(ctx, into, a.stream); err != nil {
		return nil, err
	}
	gap, skipGap, err := sink.Gap(ctx, into, a.stream)
	if err != nil {
		return nil, err
	}
	verifier.Stalled = gap != ""
	summary, err := verifier.Run(ctx, mids)
	switch {
	case gap == "":
		return summary, err
	case err != nil:
		// What was mended stays mended, but only a run over all dates frees the sink.
		summary.Reached = mids.From
		return summary, err
	case mids != schema.AllMids:
		report.Note("The sink stays halted until a repair covers all dates: %s", gap)
		return summary, nil
	default:
		report.Note("The sink now goes on past this: %s", gap)
		return summary, skipGap(ctx)
	}
}

// ErrDiffers is the outcome of a verify that found, and left, differences.
var ErrDiffers = errors.New("the archive differs from the source")

// youngRelease is the age under which a release must be confirmed.
const youngRelease = 7 * 24 * time.Hour

// Release verifies everything sent before a time, and records it as free to
// purge. It returns the script that purges it.
func (a *App) Release(ctx context.Context, before time.Time, confirmed bool, report Reporter) (summary *verify.Summary, script string, err error) {
	if before.After(time.Now()) {
		return nil, "", errors.New("--before is in the future: messages that are not yet sent cannot be verified")
	}
	// An hour less allows for a week in which the clocks changed.
	if age := time.Since(before); age < youngRelease-time.Hour && !confirmed {
		return nil, "", fmt.Errorf("--before is %s, under a week ago, so this would free nearly every message to be purged: add --yes if that is meant",
			before.Format(time.DateTime))
	}
	below := schema.FirstMid(before)
	if a.Config.StreamURL != "" {
		// Known to be reachable before the long part begins.
		if _, err := a.Stream(ctx); err != nil {
			return nil, "", err
		}
	}
	if summary, err = a.Verify(ctx, schema.MidRange{From: schema.AllMids.From, To: below}, false, report); err != nil {
		return summary, "", err
	}
	// Asked afterwards, since a part may break while the rows are compared.
	if err := a.refuseIfDamaged(ctx); err != nil {
		return summary, "", fmt.Errorf("nothing was released: %w", err)
	}
	if summary.Unmended()+summary.Changing > 0 {
		return summary, "", fmt.Errorf("nothing was released: %w; run `wfarchive verify --repair`, then release again", ErrDiffers)
	}
	if script, err = a.source.PurgeScript(ctx, below); err != nil {
		return summary, "", err
	}
	if err := a.Audit(ctx, "release", map[string]any{"before": before}); err != nil {
		return summary, "", err
	}
	// Deletes are dated by the source's clock, and earlier ones must stay deliberate.
	now, err := a.source.Now(ctx)
	if err != nil {
		return summary, "", err
	}
	// Some logs give only whole seconds, so the release begins with one.
	at := now.Truncate(time.Second).Add(time.Second)
	if !stage.Sleep(ctx, at.Sub(now)) {
		return summary, "", ctx.Err()
	}
	decision := &schema.Decision{Kind: schema.Decision_RELEASE, At: at.UnixMilli(), Until: before.UnixMilli()}
	if err := a.Decide(ctx, decision); err != nil {
		return summary, "", err
	}
	report.Note("To take the release back: wfarchive revoke %s", decision.Id)
	return summary, script, nil
}
