package schema

import (
	"errors"
	"slices"

	"wfarchive/schema/wildfire"
)

// Encoder writes the values of records. It is not safe for concurrent use.
type Encoder struct {
	// Both keep their room from one batch to the next.
	roster Roster
	others []*Delivery
}

// Encode puts the ordinary rows of a batch's first group or channel into a
// roster. They are most of all events, and far shorter there.
func (e *Encoder) Encode(batch *Batch) ([]byte, error) {
	r := &e.roster
	*r = Roster{Users: r.Users[:0], MidSteps: r.MidSteps[:0], VersionSteps: r.VersionSteps[:0], ContentTypes: r.ContentTypes[:0], RowRefs: r.RowRefs[:0]}
	e.others = e.others[:0]
	var last *Delivery
	for _, row := range batch.Deliveries {
		if !row.ordinary() || last != nil && row.Conversation() != last.Conversation() {
			e.others = append(e.others, row)
			continue
		}
		r.Users, r.ContentTypes, r.RowRefs = append(r.Users, row.User), append(r.ContentTypes, row.ContentType), append(r.RowRefs, row.RowRef)
		r.MidSteps, r.VersionSteps = append(r.MidSteps, row.Mid-last.GetMid()), append(r.VersionSteps, int64(row.Version-last.GetVersion()))
		last = row
	}
	short := batch.WithRows(batch.Bodies, e.others)
	short.Format = Format
	if last != nil {
		r.ConvType, r.ConvTarget, r.ConvLine = last.ConvType, last.ConvTarget, last.ConvLine
		short.Rosters = []*Roster{r}
		if slices.Max(r.RowRefs) == 0 {
			r.RowRefs = r.RowRefs[:0]
		}
	}
	return short.MarshalVT()
}

// ordinary reports whether a roster can say all there is to say of the row.
func (d *Delivery) ordinary() bool {
	return d.ConvType != wildfire.Private && d.ShownTarget == d.ConvTarget && !d.SuperGroup && !d.Directed && d.DeletedAt == 0 && d.Summary == nil
}

func (b *Batch) addRoster(r *Roster) error {
	n := len(r.Users)
	if len(r.MidSteps) != n || len(r.VersionSteps) != n || len(r.ContentTypes) != n || len(r.RowRefs) != n && len(r.RowRefs) != 0 {
		return errors.New("the lists of a roster differ in length")
	}
	rows := make([]Delivery, n)
	b.Deliveries = slices.Grow(b.Deliveries, n)
	var last *Delivery
	for i := range rows {
		row := &rows[i]
		row.ConvType, row.ConvTarget, row.ShownTarget, row.ConvLine = r.ConvType, r.ConvTarget, r.ConvTarget, r.ConvLine
		row.User, row.ContentType = r.Users[i], r.ContentTypes[i]
		row.Mid, row.Version = last.GetMid()+r.MidSteps[i], last.GetVersion()+uint64(r.VersionSteps[i])
		if len(r.RowRefs) > 0 {
			row.RowRef = r.RowRefs[i]
		}
		b.Deliveries, last = append(b.Deliveries, row), row
	}
	return nil
}
