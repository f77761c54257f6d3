package archive

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

// Facts holds what is known of some messages, by mid.
type Facts map[int64]*rules.MessageFacts

// FactsOf gathers what a batch tells of its messages below a horizon.
func FactsOf(batch *schema.Batch, horizon int64, partial bool) Facts {
	known := Facts{}
	of := func(mid int64) *rules.MessageFacts {
		if known[mid] == nil {
			known[mid] = &rules.MessageFacts{Mid: mid, Partial: partial}
		}
		return known[mid]
	}
	for _, body := range batch.Bodies {
		if body.Mid < horizon {
			of(body.Mid).Learn(body)
		}
	}
	for _, row := range batch.Deliveries {
		if row.Mid < horizon {
			of(row.Mid).LearnRow(row)
		}
	}
	return known
}

func (known Facts) mids(wanted func(*rules.MessageFacts) bool) (mids []int64) {
	for mid, facts := range known {
		if mid != 0 && wanted(facts) {
			mids = append(mids, mid)
		}
	}
	return mids
}

// CompleteFacts adds what the archive knows, as far as it can change a verdict.
func (a *Archive) CompleteFacts(ctx context.Context, removals rules.Removals, known Facts) error {
	if err := a.readNotes(ctx, removals, known); err != nil {
		return err
	}
	heads, err := a.BodyHeads(ctx, known.mids(func(t *rules.MessageFacts) bool { return t.Sender == "" }))
	if err != nil {
		return err
	}
	for mid, head := range heads {
		known[mid].Learn(head)
	}
	learn := func(row *schema.Delivery, conv uint64) { known[row.Mid].LearnStoredRow(row, conv) }
	unnamed := known.mids(func(t *rules.MessageFacts) bool { return t.Conv == "" })
	if err := a.EachTimelineRow(ctx, "mid IN wanted", learn, clickhouse.Keys("wanted", unnamed)); err != nil {
		return err
	}
	following := known.mids(func(t *rules.MessageFacts) bool { return removals.FollowsRows(*t) && removals.Exposed(*t) })
	if err := a.EachTimelineRow(ctx, "mid IN wanted", learn, clickhouse.Keys("wanted", following)); err != nil {
		return err
	}
	exposed := known.mids(func(t *rules.MessageFacts) bool { return removals.Exposed(*t) })
	if len(removals.Readers) == 0 {
		return nil
	}
	if len(exposed) == 0 {
		return a.learnStays(ctx, removals.Policy, known)
	}
	// The empty user owns the rows of super groups.
	const ofReaders = "user_id IN readers AND mid IN wanted"
	tables := []clickhouse.Table{clickhouse.Keys("wanted", exposed), clickhouse.Keys("readers", append([]string{""}, removals.Readers...))}
	if err := a.EachTimelineRow(ctx, ofReaders, learn, tables...); err != nil {
		return err
	}
	err = a.EachWith(ctx, ScanPending(func(row *schema.Delivery, _ []byte) error {
		learn(row, 0)
		return nil
	}), "SELECT event FROM unplaced WHERE "+ofReaders, tables...)
	if err != nil {
		return err
	}
	return a.learnStays(ctx, removals.Policy, known)
}

// WithoutRemoved drops the stored bodies that retention or an erasure has
// removed, and that only wait to leave the files. Each needs its mid, sender and
// conversation. The archive is asked only about those that may be kept by a hold.
func (a *Archive) WithoutRemoved(ctx context.Context, inForce *rules.Rules, bodies []*schema.Body) ([]*schema.Body, error) {
	batch := &schema.Batch{Bodies: bodies}
	if err := a.omit(ctx, inForce.Removals(time.Now()), batch); err != nil {
		return nil, err
	}
	return batch.Bodies, nil
}

// OmitRemoved takes the removed events out of a batch that is to be shown.
func (a *Archive) OmitRemoved(ctx context.Context, batch *schema.Batch) error {
	r, err := a.currentRules(ctx)
	if err != nil {
		return err
	}
	return a.omit(ctx, r.Removals, batch)
}

func (a *Archive) omit(ctx context.Context, removals rules.Removals, batch *schema.Batch) error {
	names, err := a.ErasedNames(ctx, removals.Policy, batch.Entries)
	if err != nil {
		return err
	}
	batch.Entries = names.Without(batch.Entries)
	known := FactsOf(batch, removals.Horizon(), false)
	if removals.Horizon() == 0 || len(known) == 0 {
		return nil
	}
	if err := a.CompleteFacts(ctx, removals, known); err != nil {
		return fmt.Errorf("look for holds: %w", err)
	}
	kept := known.Without(removals, batch)
	batch.Bodies, batch.Deliveries = kept.Bodies, kept.Deliveries
	return nil
}

// BodyHeads returns the sender and, if any version knows it, the conversation of each mid.
func (a *Archive) BodyHeads(ctx context.Context, mids []int64) (map[int64]*schema.Body, error) {
	heads := map[int64]*schema.Body{}
	err := clickhouse.EachWanted(ctx, a, mids, func(row clickhouse.Rows) error {
		body := new(schema.Body)
		if err := row.Scan(&body.Mid, &body.Sender, &body.ConvType, &body.ConvTarget, &body.ConvLine); err != nil {
			return err
		}
		if heads[body.Mid].GetConvTarget() == "" {
			heads[body.Mid] = body
		}
		return nil
	}, "SELECT mid, sender, conv_type, conv_target, conv_line FROM bodies WHERE mid IN wanted AND sender != ''")
	return heads, err
}

// EachTimelineRow visits the rows that meet a condition on the tables sent along. A first table with no rows reads nothing.
func (a *Archive) EachTimelineRow(ctx context.Context, condition string, visit func(row *schema.Delivery, conv uint64), tables ...clickhouse.Table) error {
	if tables[0].Empty() {
		return nil
	}
	return a.EachWith(ctx, func(result clickhouse.Rows) error {
		row, conv, err := ScanTimeline(result)
		if err == nil {
			visit(row, conv)
		}
		return err
	}, "SELECT "+TimelineFields+" FROM timelines WHERE "+condition, tables...)
}

// Note is what the events of a due message may need in order to be judged,
// once the event that told it is gone. It names no user that the ledger does not.
type Note struct {
	Mid int64
	// Conv is set if the conversation has had a period of its own.
	Conv               string
	ErasedAt, SparedAt int64
}

// GetMid returns the message's id.
func (n Note) GetMid() int64 { return n.Mid }

// Tell adds the note to what is known of its message.
func (n Note) Tell(t *rules.MessageFacts) {
	t.Conv = cmp.Or(t.Conv, n.Conv)
	t.LearnErasure(n.ErasedAt)
	t.SparedAt = max(t.SparedAt, n.SparedAt)
}

const selectNotes = `SELECT * FROM (SELECT mid, conv_name, erased_at, toInt64(0) AS spared_at FROM removal_notes
	UNION ALL SELECT mid, '', toInt64(0), spared_at FROM spared_notes)`

func scanNote(visit func(Note) error) func(clickhouse.Rows) error {
	return func(row clickhouse.Rows) error {
		var note Note
		if err := row.Scan(&note.Mid, &note.Conv, &note.ErasedAt, &note.SparedAt); err != nil {
			return err
		}
		return visit(note)
	}
}

// Notes visits the notes in a range, in mid order.
func (a *Archive) Notes(ctx context.Context, mids schema.MidRange, visit func(Note) error) error {
	return a.Each(ctx, scanNote(visit), selectNotes+InMidOrder, mids.From, mids.To)
}

// readNotes asks only about the messages that a note can tell anything of.
func (a *Archive) readNotes(ctx context.Context, removals rules.Removals, known Facts) error {
	mids := known.mids(func(t *rules.MessageFacts) bool { return t.Conv == "" || t.Sender == "" || removals.Exposed(*t) })
	return clickhouse.EachWanted(ctx, a, mids, scanNote(func(note Note) error {
		note.Tell(known[note.Mid])
		return nil
	}), selectNotes+" WHERE mid IN wanted")
}

// Notes returns the notes to store before any event of these messages is dropped.
func (known Facts) Notes(removals rules.Removals) (notes []Note) {
	for mid, facts := range known {
		note := Note{Mid: mid}
		if mid == 0 || !removals.Exposed(*facts) {
			continue
		}
		if at := removals.WithErasure(*facts).ErasedAt; at != facts.ErasedAt {
			note.ErasedAt = at
		}
		if at := removals.WithSparing(*facts).SparedAt; at != facts.SparedAt {
			note.SparedAt = at
		}
		if removals.Singled(facts.Conv) {
			note.Conv = facts.Conv
		}
		if note != (Note{Mid: mid}) {
			notes = append(notes, note)
		}
	}
	return notes
}

// WriteNotes stores notes durably.
func (a *Archive) WriteNotes(ctx context.Context, notes []Note) error {
	spared := slices.DeleteFunc(slices.Clone(notes), func(n Note) bool { return n.SparedAt == 0 })
	err := clickhouse.Insert(ctx, a, "spared_notes", spared, clickhouse.Col("mid", Note.GetMid), clickhouse.Col("spared_at", func(n Note) int64 { return n.SparedAt }))
	if err != nil {
		return err
	}
	removed := slices.DeleteFunc(slices.Clone(notes), func(n Note) bool { return n.Conv == "" && n.ErasedAt == 0 })
	return clickhouse.Insert(ctx, a, "removal_notes", removed,
		clickhouse.Col("mid", Note.GetMid),
		clickhouse.Col("conv_name", func(n Note) string { return n.Conv }),
		clickhouse.Col("erased_at", func(n Note) int64 { return n.ErasedAt }))
}
