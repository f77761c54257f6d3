package archive

import (
	"context"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// The columns that ScanBody and ScanTimeline read.
const (
	BodyFields = `mid, version, deleted_at, conv_type, conv_target, conv_line, sender, recipient,
		content_type, expire_seconds, data, searchable_key`
	TimelineFields = "mid, version, deleted_at, user_id, conv_type, conv_target, conv_line, placeholder, directed, row_ref, conv"
)

// ScanBody reads a row of BodyFields, and any further columns into extra.
func ScanBody(row clickhouse.Rows, extra ...any) (*schema.Body, error) {
	b := new(schema.Body)
	err := row.Scan(append([]any{&b.Mid, &b.Version, &b.DeletedAt, &b.ConvType, &b.ConvTarget, &b.ConvLine, &b.Sender, &b.Recipient,
		&b.ContentType, &b.ExpireSeconds, &b.Data, &b.SearchableKey}, extra...)...)
	return b, err
}

// ScanTimeline reads a row of TimelineFields. The table knows the body's
// conversation only by its hash, and of the content type only whether it is a placeholder.
func ScanTimeline(row clickhouse.Rows) (d *schema.Delivery, conv uint64, err error) {
	d = new(schema.Delivery)
	var placeholder bool
	err = row.Scan(&d.Mid, &d.Version, &d.DeletedAt, &d.User, &d.ConvType, &d.ShownTarget, &d.ConvLine, &placeholder, &d.Directed, &d.RowRef, &conv)
	if d.SuperGroup = d.User == ""; placeholder {
		d.ContentType = schema.RecallType
	}
	return d, conv, err
}

// eachEvent decodes a query's one column of protobuf messages.
func eachEvent[E any, P interface {
	*E
	UnmarshalVT([]byte) error
}](ctx context.Context, a *Archive, visit func(P) error, query string, args ...any) error {
	return a.Each(ctx, func(row clickhouse.Rows) error {
		var value []byte
		if err := row.Scan(&value); err != nil {
			return err
		}
		event := P(new(E))
		if err := event.UnmarshalVT(value); err != nil {
			return err
		}
		return visit(event)
	}, query, args...)
}

// encoded gives a protobuf message as a column value. Marshalling generated
// messages into a buffer of their own size cannot fail.
func encoded[M interface{ MarshalVT() ([]byte, error) }](message M) []byte {
	value, _ := message.MarshalVT()
	return value
}
