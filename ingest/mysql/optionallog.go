package mysql

import (
	"errors"

	"wfarchive/ingest"
	"wfarchive/ingest/mysql/binlog"
	"wfarchive/ingest/mysql/sqltext"
	"wfarchive/schema"
)

// Which optional tables are followed changes with the grants, and must not move the version of
// any message. So their events take up the same versions whether they are read or passed over.

func (f *follower) follows(table string) bool { return f.optional != nil && f.optional.Follows(table) }

func (f *follower) miss(table string) {
	if f.optional != nil {
		f.optional.Missed(table)
	}
}

// missEffect takes a statement's effect on an optional table, and reports whether it was one.
func (f *follower) missEffect(effect sqltext.Effect) bool {
	if optionalNamed(effect.Table) == nil {
		return false
	}
	if effect.Action != sqltext.Reordered {
		// The copy that follows must outrank the one before.
		f.reserve(0)
		f.miss(effect.Table)
	}
	return true
}

// applyOptional gives each change two of the event's versions.
func (f *follower) applyOptional(rows rowsEvent) error {
	l := rows.layout
	if l.problem != nil {
		f.miss(l.table)
		return nil
	}
	f.tx.gaveOptional = true
	events, version := new(schema.Batch), rows.versions.First+ingest.OptionalVersionGap-1
	before, after := binlog.Image{Values: newRow(l.table)}, binlog.Image{Values: newRow(l.table)}
	err := rows.Each(l.columns, &before, &after, func() error {
		// Only a compressed event can have more rows than bytes.
		version = min(version+2, rows.versions.Last)
		l.optional.events(events, rowChange{old: rowOf(&before), new: rowOf(&after), version: version, at: f.tx.millis})
		return nil
	})
	if errors.Is(err, binlog.ErrDamaged) || errors.Is(err, binlog.ErrPartial) {
		f.miss(l.table)
		return nil
	}
	if err != nil || events.Empty() {
		return err
	}
	return f.optional.PutOptional(events)
}

func rowOf(image *binlog.Image) row {
	if image.Size == 0 {
		return nil
	}
	return image.Values
}
