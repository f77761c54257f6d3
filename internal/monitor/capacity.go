package monitor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"wfarchive/internal/archive"
	"wfarchive/internal/capacity"
	"wfarchive/internal/fault"
	"wfarchive/internal/purge"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

// Capacity is how much the archive holds, and how much of it the source can do without.
type Capacity struct {
	// Holdings is nil until the sink has counted.
	*capacity.Holdings
	// SafeBefore is the date up to which messages are verified and released. It is
	// nil if none are, and while the archive has a failure that the source might mend.
	SafeBefore *time.Time `json:"safeToPurgeBefore,omitempty"`
	// Purge is the last one, or nil.
	Purge *purge.Record `json:"lastPurge,omitempty"`
}

func readCapacity(ctx context.Context, a *archive.Archive) (c Capacity, err error) {
	if c.Holdings, err = capacity.Read(ctx, a); err != nil {
		return c, err
	}
	last, err := purge.Last(ctx, a)
	if err != nil {
		return c, err
	}
	if last.State != "" {
		c.Purge = &last
	}
	decisions, err := a.Decisions(ctx)
	if below := rules.NewReleases(decisions).Below(); below > 0 {
		c.SafeBefore = new(schema.MidTime(below))
	}
	return c, err
}

// capacity is nil if it could not be read.
func (r *readings) capacity(troubles []fault.Trouble) *Capacity {
	if !r.held.ok {
		return nil
	}
	c := r.held.value
	if slices.ContainsFunc(troubles, func(t fault.Trouble) bool { return t.Stage == fault.ClickHouse && t.Severity == fault.SeverityFailure }) {
		c.SafeBefore = nil
	}
	return &c
}

func (c *Capacity) rows(row func(...string)) {
	if h := c.Holdings; h != nil {
		archived := fmt.Sprintf("%s messages in %s", humanize.Comma(h.Messages), humanize.Bytes(uint64(h.Bytes)))
		if !h.Oldest.IsZero() {
			archived += ", since " + h.Oldest.Local().Format(time.DateOnly)
		}
		row("Archived", archived)
		row("Growth", fmt.Sprintf("%s messages and %s a day", humanize.Comma(int64(h.MessagesPerDay+0.5)), humanize.Bytes(uint64(h.BytesPerDay))))
	}
	if c.SafeBefore == nil {
		row("Safe to purge", "nothing")
	} else {
		row("Safe to purge", "before "+c.SafeBefore.Local().Format(time.DateTime))
	}
	if c.Purge != nil {
		row("Last purge", c.Purge.String())
	}
}

func (out exporter) capacity(c *Capacity) {
	moment := func(name, help string, at time.Time) {
		if !at.IsZero() {
			export(out, name, help, new(at.Unix()), nil)
		}
	}
	if h := c.Holdings; h != nil {
		export(out, "wfarchive_messages", "Messages in the archive.", &h.Messages, nil)
		export(out, "wfarchive_archive_bytes", "The size of one copy of the archive's tables.", &h.Bytes, nil)
		export(out, "wfarchive_growth_messages_per_day", "Messages sent a day, over the last four weeks.", &h.MessagesPerDay, nil)
		export(out, "wfarchive_growth_bytes_per_day", "What those add to the archive's tables.", &h.BytesPerDay, nil)
		moment("wfarchive_oldest_message_timestamp_seconds", "When the oldest message was sent.", h.Oldest)
	}
	if c.SafeBefore != nil {
		moment("wfarchive_safe_to_purge_timestamp_seconds", "The date before which the source is safe to purge.", *c.SafeBefore)
	}
	if c.Purge != nil && c.Purge.State == purge.Done {
		moment("wfarchive_purge_timestamp_seconds", "When the last purge ended, if it was done.", c.Purge.Updated)
		export(out, "wfarchive_purge_source_bytes", "The size of the source's message tables after it.", &c.Purge.BytesAfter, nil)
	}
}
