package verify

import (
	"crypto/sha256"
	"fmt"
	"hash/maphash"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/schema"
	"wfarchive/schema/rules"
	"wfarchive/schema/wildfire"
)

// Difference is a source row that the archive lacks or has wrong.
type Difference struct {
	Mid int64 `json:"mid,string"`
	// Row is "body", or names whose timeline the row is in. In the directory it names the entry, and Mid is 0.
	Row     string `json:"row"`
	Missing bool   `json:"missing"`
	// Detail says what differs, and never quotes a message.
	Detail string `json:"detail,omitempty"`

	// One of these is the source's row, with a version above all that is stored.
	body     *schema.Body
	delivery *schema.Delivery
	entry    *schema.Entry
	// damaged means that a row with the body's content is stored wrong.
	damaged bool
	// earlier holds the source's other bodies under this mid that the archive lacks.
	earlier []*schema.Body
	// rows counts all the rows under this mid.
	rows rowCounts
}

func (d Difference) String() string {
	verdict := "differs in " + d.Detail
	if d.Missing {
		verdict = "missing"
	}
	if d.entry != nil {
		return d.Row + ": " + verdict
	}
	return fmt.Sprintf("mid %d (%s) %s: %s", d.Mid, schema.MidTime(d.Mid).Format("2006-01-02 15:04:05Z"), d.Row, verdict)
}

// identity is equal for two findings only if the source's row did not change between them.
func (d Difference) identity() uint64 {
	type key struct {
		mid     int64
		row     string
		content schema.Hash
	}
	k := key{mid: d.Mid, row: d.Row}
	if d.body != nil {
		k.content = d.body.ContentHash()
	}
	return maphash.Comparable(identitySeed, k)
}

// message is all that both sides hold under one mid.
type message struct {
	bodies       []*schema.Body
	rows         []*schema.Delivery
	storedBodies []BodyFingerprint
	storedRows   []TimelineFingerprint
	notes        []archive.Note
}

func (m *message) stores(body *schema.Body) bool {
	hash := body.ContentHash()
	return slices.ContainsFunc(m.storedBodies, func(b BodyFingerprint) bool { return b.DeletedAt == 0 && b.DataHash == hash })
}

// comparer judges messages as readers would see them.
type comparer struct {
	inForce *rules.Rules
	// minVersion is a version that every later change in the source exceeds.
	minVersion uint64
	summary    *Summary
	differ     func(Difference)

	stored rowSet
}

func (c *comparer) compare(m *message) {
	c.summary.Rows += int64(len(m.bodies) + len(m.rows))
	if firstMid(m.bodies) <= 0 || slices.ContainsFunc(m.rows, (*schema.Delivery).Odd) {
		c.summary.Odd++
	}
	archivedBody := slices.ContainsFunc(m.storedBodies, func(b BodyFingerprint) bool { return b.DeletedAt == 0 })
	switch {
	case len(m.bodies) > 0:
		c.compareBody(m)
	case archivedBody:
		c.summary.OnlyArchived++
	case len(m.rows) > 0:
		c.summary.noteBodiless(m.rows[0].Mid)
	}
	c.compareRows(m)
}

func (c *comparer) compareBody(m *message) {
	want, _ := c.inForce.Current(m.bodies)
	home := want.Conversation().Hash()
	version := c.minVersion
	var reachable []*schema.Body
	for _, stored := range m.storedBodies {
		version = max(version, stored.Version)
		if stored.Conv == home || stored.Conv == 0 || home == 0 {
			reachable = append(reachable, stored.Body)
		}
	}
	difference := Difference{Mid: want.Mid, Row: "body", body: want}
	// Auditors see the outranked bodies, and a purge takes those too.
	for _, body := range m.bodies {
		if body != want && !m.stores(body) {
			difference.earlier = append(difference.earlier, body)
		}
	}
	current, hidden := c.inForce.Current(reachable)
	if current == nil {
		difference.Missing = true
	} else {
		got := m.storedBodies[slices.IndexFunc(m.storedBodies, func(b BodyFingerprint) bool { return b.Body == current })]
		sameContent := got.DataHash == want.ContentHash()
		recalled := wildfire.IsPlaceholder(got.ContentType) && !wildfire.IsPlaceholder(want.ContentType)
		switch mismatch := bodyMismatch(want, got); {
		case recalled && !sameContent:
			// The original's write overtook its recall in the source.
			difference.Missing = !m.stores(want)
		case mismatch != "":
			difference.Detail, difference.damaged = mismatch, sameContent
		case hidden:
			difference.Detail = "being hidden"
		}
	}
	if !difference.Missing && difference.Detail == "" {
		if len(difference.earlier) == 0 {
			return
		}
		difference.Detail = "earlier versions"
	}
	want.Version = version + 1
	for _, body := range slices.Backward(difference.earlier) {
		body.Version = version
		version = max(version, 1) - 1
	}
	c.differ(difference)
}

func bodyMismatch(want *schema.Body, got BodyFingerprint) string {
	switch {
	case got.DataHash != want.ContentHash() || got.ContentType != want.ContentType || got.ExpireSeconds != want.ExpireSeconds:
		return "content"
	case got.KeyHash != sha256.Sum256([]byte(want.SearchableKey)) || got.FoldedHash != sha256.Sum256([]byte(archive.FoldedKey(want))):
		return "searchable text"
	case got.Sender != want.Sender || got.Recipient != want.Recipient:
		return "sender or recipient"
	case got.Conv != got.Conversation().Hash():
		return "conversation"
	}
	return ""
}

func (c *comparer) compareRows(m *message) {
	c.stored.reset(m.storedRows)
	unmatched := len(c.stored.rows)
	var refs map[uint64]bool
	for _, want := range m.rows {
		got := c.stored.counterpart(want)
		if got.matched {
			continue
		}
		got.matched = true
		difference := Difference{Mid: want.Mid, delivery: want, Missing: got.Delivery == nil}
		if !difference.Missing {
			unmatched--
			if got.RowRef != want.RowRef && refs == nil {
				refs = refsOf(m.rows)
			}
			difference.Detail = c.rowMismatch(want, got.TimelineFingerprint, refs)
		}
		if difference.Missing || difference.Detail != "" {
			difference.Row = describe(want)
			want.Version = max(c.minVersion, got.GetVersion()) + 1
			c.differ(difference)
		}
	}
	c.summary.OnlyArchived += int64(unmatched)
}

func refsOf(rows []*schema.Delivery) map[uint64]bool {
	refs := map[uint64]bool{}
	for _, row := range rows {
		refs[row.RowRef] = true
	}
	return refs
}

// rowMismatch accepts the reference of any row of the message, because a
// redelivery is stored as one row with the delivery.
func (c *comparer) rowMismatch(want *schema.Delivery, got TimelineFingerprint, refs map[uint64]bool) string {
	switch {
	case c.inForce.Hides(got.Mid, got.Version, got.DeletedAt):
		return "being hidden"
	case want.Resolved() && got.Conv != want.Conversation().Hash():
		return "conversation"
	case want.SuperGroup && got.Directed != want.Directed:
		return "being directed"
	case got.RowRef != want.RowRef && !refs[got.RowRef]:
		return "document id"
	}
	return ""
}

func describe(row *schema.Delivery) string {
	kind := "timeline row"
	if wildfire.IsPlaceholder(row.ContentType) {
		kind = "recall row"
	}
	if row.SuperGroup {
		return fmt.Sprintf("%s of super group %q", kind, row.ShownTarget)
	}
	return fmt.Sprintf("%s of user %q", kind, row.User)
}

// rowKey tells apart the rows that one user has under one mid.
type rowKey struct {
	placeholder bool
	// Zero while only the body can tell.
	shown schema.Conversation
}

func keyOf(row *schema.Delivery) rowKey {
	key := rowKey{placeholder: wildfire.IsPlaceholder(row.ContentType)}
	if row.Resolved() {
		key.shown = schema.Conversation{Type: row.ConvType, Line: row.ConvLine, Target: row.ShownTarget}
	}
	return key
}

// storedRow has no Delivery if the archive lacks it.
type storedRow struct {
	TimelineFingerprint
	key     rowKey
	matched bool
	// earlier is the number of the same user's previous row, or 0.
	earlier int
}

// rowSet holds the newest stored version of each timeline row of one message.
// Rows are numbered from 1, and a user rarely has more than two.
type rowSet struct {
	rows   []storedRow
	lastOf map[string]int
}

func (s *rowSet) reset(stored []TimelineFingerprint) {
	if len(s.lastOf) > 256 || s.lastOf == nil {
		// Clearing costs as much as the largest broadcast so far.
		s.lastOf = map[string]int{}
	}
	clear(s.lastOf)
	s.rows = s.rows[:0]
	for _, row := range stored {
		if newest := s.at(row.User, keyOf(row.Delivery)); newest.Delivery == nil || row.Version > newest.Version {
			newest.TimelineFingerprint = row
		}
	}
}

// counterpart returns the row that a source row is compared with.
func (s *rowSet) counterpart(want *schema.Delivery) *storedRow {
	key := keyOf(want)
	if !want.Resolved() {
		// The source has lost the body that would resolve it. The archive may not have.
		for n := s.lastOf[want.User]; n > 0; n = s.rows[n-1].earlier {
			if row := &s.rows[n-1]; row.key.placeholder == key.placeholder && row.key.shown.Target != "" {
				return row
			}
		}
	}
	return s.at(want.User, key)
}

// at finds a row, or adds an empty one. The pointer is good until the next call.
func (s *rowSet) at(user string, key rowKey) *storedRow {
	last := s.lastOf[user]
	for n := last; n > 0; n = s.rows[n-1].earlier {
		if s.rows[n-1].key == key {
			return &s.rows[n-1]
		}
	}
	s.rows = append(s.rows, storedRow{key: key, earlier: last})
	s.lastOf[user] = len(s.rows)
	return &s.rows[len(s.rows)-1]
}
