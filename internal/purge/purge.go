package purge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"wfarchive/ingest/purging"
	"wfarchive/internal/archive"
	"wfarchive/internal/fault"
	"wfarchive/internal/ledger"
	"wfarchive/internal/progress"
	"wfarchive/internal/verify"
	"wfarchive/schema"
)

// Purger makes one purge at a time. A preview needs only Source, Archive and Progress.
type Purger struct {
	Source   purging.Source
	Archive  *archive.Archive
	Progress progress.Func
	// Verifier reads the archive, and the very server that is purged.
	Verifier *verify.Verifier
	Ledger   ledger.Service
	// Safeguards run in order between the verify and the release. Each returns nil once it covers the messages.
	Safeguards []Safeguard
	// Allowed says whether the source may be worked on at a time.
	Allowed  func(time.Time) bool
	Replicas []string
}

// Safeguard is something that must hold before the archive becomes the only copy of some messages.
type Safeguard func(ctx context.Context, mids schema.MidRange, report progress.Func) error

// run is one purge.
type run struct {
	*Purger
	recorder
	plan    *Plan
	below   int64
	session purging.Session
	// report also keeps the record up to date.
	report progress.Func
	// table is the one in hand, and done the rows of those before it.
	table string
	done  int64
	// checked is when the archive and the replicas were last found well.
	checked time.Time
}

// Run carries out a plan. It keeps no position: the source shows what is left, so a purge that was
// cut short goes on by being planned and run again. young allows messages under a week old to go.
func (p *Purger) Run(ctx context.Context, plan *Plan, young bool) (Record, error) {
	if err := verify.CheckReleaseDate(plan.Before, young, "--young"); err != nil {
		return Record{}, err
	}
	// The main archive would not hear of a copy's release, and might hide what is deleted.
	if isCopy, err := ledger.IsCopy(ctx, p.Archive); err != nil {
		return Record{}, err
	} else if isCopy {
		return Record{}, fault.Refusef("this archive is a copy: purge from the main one, or make this the main one with `wfarchive promote`")
	}
	if err := p.Source.CheckPurge(ctx, p.Replicas); err != nil {
		return Record{}, err
	}
	if err := p.Verifier.Audit(ctx, "purge", map[string]any{"before": plan.Before, "rows": plan.Rows}); err != nil {
		return Record{}, err
	}
	r := &run{Purger: p, plan: plan, below: schema.FirstMid(plan.Before), recorder: recorder{archive: p.Archive}}
	r.record = Record{State: Running, Before: plan.Before.UTC(), Began: time.Now().UTC(), BytesBefore: plan.Bytes, Unshrunk: map[string]int64{}}
	for _, t := range plan.Tables {
		if t.Shrink && t.Method == purging.Delete {
			r.record.Unshrunk[t.Name] = max(t.Bytes-t.Freed(), 1)
		}
	}
	r.report = func(event progress.Event) {
		r.change(func(record *Record) { record.Step = event })
		p.Progress(event)
	}
	if err := r.awaitWindow(ctx); err != nil {
		return Record{}, err
	}
	var err error
	if r.session, err = p.Source.BeginPurge(ctx, r.job()); err != nil {
		return Record{}, err
	}
	defer r.session.Close()
	if _, err := r.save(ctx); err != nil {
		return Record{}, err
	}
	stop := r.keepSaving(ctx)
	err = r.work(ctx)
	stop()
	r.record.State, r.record.Step = Done, progress.Event{}
	if ctx.Err() != nil && err != nil {
		r.record.State, err = Interrupted, errors.New("the purge was interrupted, and goes on when it is run again")
	} else if err != nil {
		r.record.State, r.record.Error = Stopped, fault.Public(err.Error())
	}
	record, saveErr := r.save(ctx)
	return record, errors.Join(err, saveErr)
}

func (r *run) job() purging.Job {
	return purging.Job{
		Watch: purging.NewWatch(r.below), Replicas: r.Replicas, Pace: r.pace, Advanced: r.advanced, Waiting: r.waiting,
		Shrunk: func(table string) { r.change(func(record *Record) { delete(record.Unshrunk, table) }) },
	}
}

func (r *run) advanced(rows int64) {
	done := min(r.done+rows, r.plan.Rows)
	r.report.Count("purge", done, r.plan.Rows, "purged %d of %d rows, now in %s", done, r.plan.Rows, r.table)
}

func (r *run) waiting(reason string) { r.report.Step("wait", "waiting: %s", reason) }

func (r *run) work(ctx context.Context) error {
	if len(r.plan.Tables) == 0 {
		r.change(func(record *Record) { record.BytesAfter = record.BytesBefore })
		return nil
	}
	if err := r.release(ctx); err != nil {
		return fmt.Errorf("nothing was deleted: %w", err)
	}
	for _, t := range r.plan.Tables {
		r.table = t.Name
		r.advanced(0)
		if err := r.session.Purge(ctx, t); err != nil {
			return fmt.Errorf("the purge stopped at %s, and goes on when it is run again: %w", t.Name, err)
		}
		r.done += t.Rows
		r.change(func(record *Record) { record.Rows = r.done })
	}
	r.report.Step("shrink", "giving the disk back")
	if err := r.session.Finish(ctx); err != nil {
		return fmt.Errorf("the rows are purged, and their disk is given back when the purge is run again: %w", err)
	}
	after, err := r.Source.Survey(ctx, r.below)
	if err != nil {
		return fmt.Errorf("the rows are purged, but the source cannot be measured: %w", err)
	}
	left := newPlan(r.plan.Before, after.Tables, nil)
	r.change(func(record *Record) { record.Spared, record.BytesAfter = left.Rows, left.Bytes })
	return nil
}

// release runs after the watch has begun, so that whatever the verify cannot have seen is spared.
func (r *run) release(ctx context.Context) error {
	verifier := *r.Verifier
	verifier.Progress = r.report
	_, err := verifier.ReleaseAfter(ctx, r.Ledger, r.plan.Before, func(summary *verify.Summary) error {
		if summary.Lost.Count > 0 {
			return fmt.Errorf("%w as it was: %s", verify.ErrDiffers, verify.LossRemedy)
		}
		if summary.Stalled {
			return errors.New("the archive is not taking new messages: start `wfarchive run`, or see `wfarchive status`")
		}
		r.report.Note("verified", "Verified %d rows against the archive.", summary.Rows)
		for _, safeguard := range r.Safeguards {
			if err := safeguard(ctx, schema.MidRange{From: schema.AllMids.From, To: r.below}, r.report); err != nil {
				return err
			}
		}
		return nil
	})
	return err
}
