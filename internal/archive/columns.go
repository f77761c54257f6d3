package archive

import (
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// The columns that ScanBody and ScanTimeline read.
const (
	BodyFields     = BodyHeadFields + ", data, searchable_key"
	BodyHeadFields = "mid, version, deleted_at, edited_at, conv_type, conv_target, conv_line, sender, recipient, content_type, expire_seconds"
	TimelineFields = "mid, version, deleted_at, user_id, conv_type, conv_target, conv_line, placeholder, directed, row_ref, conv"
)

// BodyConvName is schema.Conversation.Name for a row of bodies.
const BodyConvName = "concat(toString(conv_type), ':', conv_target)"

// InMidOrder ends a query for a range of mids. The tables are not in that order, so the server
// sorts, on disk if it must. The reader may pause for long while it consults the source.
const InMidOrder = ` WHERE mid >= ? AND mid < ? ORDER BY mid
	SETTINGS max_bytes_before_external_sort = 200000000, max_bytes_ratio_before_external_sort = 0, send_timeout = 3600`

// ScanBody reads a row of BodyFields, and any further columns into extra.
func ScanBody(row clickhouse.Rows, extra ...any) (*schema.Body, error) {
	b := new(schema.Body)
	err := row.Scan(append([]any{&b.Mid, &b.Version, &b.DeletedAt, &b.EditedAt, &b.ConvType, &b.ConvTarget, &b.ConvLine, &b.Sender, &b.Recipient,
		&b.ContentType, &b.ExpireSeconds, &b.Data, &b.SearchableKey}, extra...)...)
	return b, err
}

// ScanTimeline reads a row of TimelineFields. The table knows the body's
// conversation only by its hash, and of the content type only whether it is a placeholder.
func ScanTimeline(row clickhouse.Rows) (d *schema.Delivery, conv uint64, err error) {
	d = new(schema.Delivery)
	var placeholder bool
	err = row.Scan(&d.Mid, &d.Version, &d.DeletedAt, &d.User, &d.ConvType, &d.ShownTarget, &d.ConvLine, &placeholder, &d.Directed, &d.RowRef, &conv)
	d.SuperGroup = d.User == ""
	if placeholder {
		d.ContentType = wildfire.RecallType
	}
	return d, conv, err
}

// encoded gives a protobuf message as a column value. Marshalling generated
// messages into a buffer of their own size cannot fail.
func encoded[M interface{ MarshalVT() ([]byte, error) }](message M) []byte {
	value, _ := message.MarshalVT()
	return value
}

// BodyColumns derives a row of bodies from its event.
var BodyColumns = []clickhouse.Column[*schema.Body]{
	clickhouse.Col("conv", func(b *schema.Body) uint64 { return b.Conversation().Hash() }),
	clickhouse.Col("mid", (*schema.Body).GetMid),
	clickhouse.Col("version", (*schema.Body).GetVersion),
	clickhouse.Col("deleted_at", (*schema.Body).GetDeletedAt),
	clickhouse.Col("edited_at", (*schema.Body).GetEditedAt),
	clickhouse.Col("conv_type", (*schema.Body).GetConvType),
	clickhouse.Col("conv_target", (*schema.Body).GetConvTarget),
	clickhouse.Col("conv_line", (*schema.Body).GetConvLine),
	clickhouse.Col("sender", (*schema.Body).GetSender),
	clickhouse.Col("recipient", (*schema.Body).GetRecipient),
	clickhouse.Col("content_type", (*schema.Body).GetContentType),
	clickhouse.Col("expire_seconds", (*schema.Body).GetExpireSeconds),
	clickhouse.Col("data", (*schema.Body).GetData),
	clickhouse.Col("searchable_key", (*schema.Body).GetSearchableKey),
	clickhouse.Col("folded_key", FoldedKey),
}

// convHashes hashes a conversation once for each run of its rows.
func convHashes() func(*schema.Delivery) uint64 {
	var last schema.Conversation
	hash := last.Hash()
	return func(row *schema.Delivery) uint64 {
		if conv := row.Conversation(); conv != last {
			last, hash = conv, conv.Hash()
		}
		return hash
	}
}

func timelineColumns(conv func(*schema.Delivery) uint64) []clickhouse.Column[*schema.Delivery] {
	return []clickhouse.Column[*schema.Delivery]{
		clickhouse.Col("user_id", (*schema.Delivery).GetUser),
		clickhouse.Col("conv_type", (*schema.Delivery).GetConvType),
		clickhouse.Col("conv_target", (*schema.Delivery).GetShownTarget),
		clickhouse.Col("conv_line", (*schema.Delivery).GetConvLine),
		clickhouse.Col("mid", (*schema.Delivery).GetMid),
		clickhouse.Col("placeholder", func(d *schema.Delivery) bool { return wildfire.IsPlaceholder(d.ContentType) }),
		clickhouse.Col("version", (*schema.Delivery).GetVersion),
		clickhouse.Col("deleted_at", (*schema.Delivery).GetDeletedAt),
		clickhouse.Col("conv", conv),
		clickhouse.Col("directed", (*schema.Delivery).GetDirected),
		clickhouse.Col("row_ref", (*schema.Delivery).GetRowRef),
	}
}
