// Package purge frees the source's disk of what is safe in the archive.
package purge

import (
	"context"
	"slices"
	"time"

	"wfarchive/ingest/purging"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

// Plan is what a purge would do. A preview shows it, and Run carries it out. Its bytes are estimates.
type Plan struct {
	Before time.Time `json:"before"`
	Rows   int64     `json:"rows"`
	// Bytes is the size of all message tables.
	Bytes int64 `json:"bytes"`
	// Freed goes back to the disk. Reused stays in files that lose too little to be rewritten, for new rows.
	Freed  int64 `json:"freedBytes"`
	Reused int64 `json:"reusedBytes"`
	// Logged is added to the source's log, until that expires.
	Logged int64 `json:"loggedBytes"`
	// Spare is the most that the disk ever holds beyond what it does now.
	Spare int64 `json:"spareBytes"`
	// Tables are those with something to gain, in the order of the work.
	Tables   []purging.Table   `json:"tables"`
	Warnings []purging.Warning `json:"warnings,omitempty"`
}

// Count returns how many tables lose their rows in one way.
func (p *Plan) Count(method purging.Method) (tables int) {
	for _, t := range p.Tables {
		if t.Method == method {
			tables++
		}
	}
	return tables
}

// Plan looks at the source, and changes nothing.
func (p *Purger) Plan(ctx context.Context, before time.Time) (*Plan, error) {
	if before.After(time.Now()) {
		return nil, fault.Refusef("--before is in the future: name a date up to which messages can be verified")
	}
	p.Progress.Step("survey", "counting the rows to purge")
	survey, err := p.Source.Survey(ctx, schema.FirstMid(before))
	if err != nil {
		return nil, err
	}
	last, err := Last(ctx, p.Archive)
	if err != nil {
		return nil, err
	}
	plan := newPlan(before, survey.Tables, last.Unshrunk)
	plan.Warnings = slices.DeleteFunc(survey.Warnings, func(w purging.Warning) bool { return w.Code == purging.ReplicasWarning && len(p.Replicas) > 0 })
	return plan, nil
}

// newPlan also shrinks the tables that an interrupted purge left large, whatever they still have to lose.
func newPlan(before time.Time, tables []purging.Table, unshrunk map[string]int64) *Plan {
	plan := &Plan{Before: before}
	for i, t := range tables {
		plan.Bytes += t.Bytes
		tables[i].Shrink, tables[i].Goal = t.Shrink || unshrunk[t.Name] > 0, unshrunk[t.Name]
	}
	plan.Tables = purging.InOrder(tables)
	for _, t := range plan.Tables {
		plan.Rows, plan.Logged = plan.Rows+t.Rows, plan.Logged+t.Logged
		plan.Spare = max(plan.Spare, plan.Logged+t.Spare-plan.Freed)
		if t.Shrink {
			plan.Freed += t.Freed()
		} else {
			plan.Reused += t.Freed()
		}
	}
	return plan
}
