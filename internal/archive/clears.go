package archive

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// A clear is found in the archive, since MongoDB's log does not say whose rows a
// delete took. Each write of deletes asks whether they left their owner anything.
//
//	Alice's chat with Bob:   1 2 3 (purged)   4 5 6 (in the source)
//	she deletes 5 and 6:     4 is left, so only those two hide
//	she deletes 4, 5 and 6:  nothing is left, so 1 to 6 hide
//
// The rows of one delete may come in several writes. The last finds the clear.

const (
	// MongoDB logs one deleteMany as many transactions, less than this apart.
	burstPause = 250 * time.Millisecond
	// How far back the start of such a series is looked for.
	burstReach = time.Minute
	// A row that was sent this long before a delete was there, whatever version a later copy gave it.
	surelyWritten  = time.Minute
	ownersPerQuery = 200
)

// owner has a timeline: a user, or a super group.
type owner struct{ user, group string }

func ownerOf(row *schema.Delivery) owner {
	if row.SuperGroup {
		return owner{group: row.ShownTarget}
	}
	return owner{user: row.User}
}

func (o owner) table() string {
	if o.user == "" {
		return schema.GroupTable.Table(schema.TimelineShard(o.group))
	}
	return schema.UserTable.Table(schema.TimelineShard(o.user))
}

const ownerFields = "user_id, if(user_id = '', conv_target, '') AS super_group"

func ownedBy(owners []owner) string {
	conditions := make([]string, len(owners))
	for i, o := range owners {
		conditions[i] = "user_id = " + clickhouse.Text(o.user)
		if o.user == "" {
			conditions[i] += fmt.Sprintf(" AND conv_type = %d AND conv_target = %s", schema.Group, clickhouse.Text(o.group))
		}
	}
	return "(" + strings.Join(conditions, " OR ") + ")"
}

// deletedRows sums up the timeline deletes of one write, by their moment.
type deletedRows map[int64]*moment

type moment struct {
	all    schema.DeleteSummary
	owners map[owner]*schema.DeleteSummary
}

func (d deletedRows) add(rows []*schema.Delivery) {
	for _, row := range rows {
		if row.DeletedAt == 0 {
			continue
		}
		m, o := d[row.DeletedAt], ownerOf(row)
		if m == nil {
			m = &moment{all: schema.DeleteSummary{At: row.DeletedAt}, owners: map[owner]*schema.DeleteSummary{}}
			d[row.DeletedAt] = m
		}
		if m.owners[o] == nil {
			m.owners[o] = new(schema.DeleteSummary)
		}
		m.all.Add(row.Version, row.Mid, row.Conversation(), row.Owner())
		m.owners[o].Add(row.Version, row.Mid, schema.Conversation{}, "")
	}
}

// findClears follows the write of some deletes.
func (a *Archive) findClears(ctx context.Context, deleted deletedRows) error {
	if len(deleted) == 0 {
		return nil
	}
	ledger, err := a.Ledger(ctx)
	if err != nil {
		return err
	}
	owners, moments := map[owner]bool{}, []int64{}
	for at, m := range deleted {
		// A huge purge has no verdict until its end, and must not have every timeline read meanwhile.
		if m.all.Evident() {
			continue
		}
		for o, rows := range m.owners {
			if ledger.Hides(rows.Newest.Mid, rows.LastVersion, at) {
				owners[o], moments = true, append(moments, at)
			}
		}
	}
	var clears []schema.Clear
	for some := range slices.Chunk(slices.Collect(maps.Keys(owners)), ownersPerQuery) {
		bursts, err := a.readBursts(ctx, some, slices.Min(moments)-burstReach.Milliseconds(), slices.Max(moments)+burstReach.Milliseconds())
		if err != nil {
			return fmt.Errorf("look for cleared conversations: %w", err)
		}
		for o := range bursts {
			bursts[o] = slices.DeleteFunc(bursts[o], func(b *burst) bool {
				return !b.writtenWith(deleted, o) || !b.whole.several() || !ledger.Hides(b.whole.newest, b.version, b.lastAt)
			})
		}
		maps.DeleteFunc(bursts, func(_ owner, of []*burst) bool { return len(of) == 0 })
		found, err := a.clearsAmong(ctx, ledger, bursts)
		if err != nil {
			return fmt.Errorf("look for cleared conversations: %w", err)
		}
		clears = append(clears, found...)
	}
	return a.recordClears(ctx, clears)
}

// burst is one owner's part of a transaction, or in MongoDB of a deleteMany.
type burst struct {
	moments []int64
	lastAt  int64
	version uint64
	convs   map[uint64]*taken
	whole   taken
}

// taken is what a burst deleted of a conversation, or of the whole timeline.
type taken struct {
	oldest, newest int64
	// oldestKnown also counts the rows that had gone before.
	oldestKnown int64
	// left means that the source still had some row afterwards.
	left bool
}

func (t *taken) several() bool { return t.oldest < t.newest }

func (t *taken) add(oldest, newest int64) {
	if t.newest == 0 {
		t.oldest = oldest
	}
	t.oldest, t.newest = min(t.oldest, oldest), max(t.newest, newest)
	t.oldestKnown = t.oldest
}

func (t *taken) note(mid int64, left bool) {
	t.oldestKnown, t.left = min(t.oldestKnown, mid), t.left || left
}

func (b *burst) writtenWith(deleted deletedRows, o owner) bool {
	return slices.ContainsFunc(b.moments, func(at int64) bool { return deleted[at] != nil && deleted[at].owners[o] != nil })
}

// readBursts returns the owners' deletes between two times, in order.
func (a *Archive) readBursts(ctx context.Context, owners []owner, from, until int64) (map[owner][]*burst, error) {
	bursts := map[owner][]*burst{}
	err := a.Each(ctx, func(row clickhouse.Rows) error {
		var o owner
		var at, oldest, newest int64
		var conv, version uint64
		var fromMongo bool
		if err := row.Scan(&o.user, &o.group, &at, &conv, &oldest, &newest, &version, &fromMongo); err != nil {
			return err
		}
		var b *burst
		if earlier := bursts[o]; len(earlier) > 0 {
			b = earlier[len(earlier)-1]
		}
		if b == nil || at != b.lastAt && (!fromMongo || at-b.lastAt > burstPause.Milliseconds()) {
			b = &burst{convs: map[uint64]*taken{}}
			bursts[o] = append(bursts[o], b)
		}
		if b.convs[conv] == nil {
			b.convs[conv] = new(taken)
		}
		b.moments, b.lastAt, b.version = append(b.moments, at), at, max(b.version, version)
		b.convs[conv].add(oldest, newest)
		b.whole.add(oldest, newest)
		return nil
	}, fmt.Sprintf(`SELECT %s, deleted_at, conv, min(mid), max(mid), max(version), toBool(max(row_ref))
		FROM timelines PREWHERE %s AND deleted_at BETWEEN %d AND %d
		GROUP BY user_id, super_group, deleted_at, conv ORDER BY deleted_at`, ownerFields, ownedBy(owners), max(from, 1), until))
	return bursts, err
}

// clearsAmong reads the owners' timelines, to see what each burst left.
func (a *Archive) clearsAmong(ctx context.Context, ledger *schema.Ledger, bursts map[owner][]*burst) (clears []schema.Clear, err error) {
	if len(bursts) == 0 {
		return nil, nil
	}
	owners := slices.Collect(maps.Keys(bursts))
	departures, err := a.readDepartures(ctx, owners)
	if err != nil {
		return nil, err
	}
	var o owner
	var conv uint64
	row := new(schema.Delivery)
	columns := []any{&o.user, &o.group, &conv, &row.Mid, &row.Version, &row.DeletedAt, &row.RowRef}
	err = a.Each(ctx, func(result clickhouse.Rows) error {
		if err := result.Scan(columns...); err != nil {
			return err
		}
		for _, b := range bursts[o] {
			left := b.left(row, departures[o], ledger)
			b.whole.note(row.Mid, left)
			if ofConv := b.convs[conv]; ofConv != nil {
				ofConv.note(row.Mid, left)
			}
		}
		return nil
	}, "SELECT "+ownerFields+", conv, mid, version, deleted_at, row_ref FROM timelines FINAL PREWHERE "+ownedBy(owners))
	if err != nil {
		return nil, err
	}
	for o := range bursts {
		for _, b := range bursts[o] {
			clears = append(clears, b.clears(o)...)
		}
	}
	return clears, nil
}

// left reports whether the source still had a row after the burst.
func (b *burst) left(row *schema.Delivery, departures []departure, ledger *schema.Ledger) bool {
	age := schema.AgeAt(row.Mid, b.lastAt)
	switch {
	case row.DeletedAt != 0:
		return row.DeletedAt > b.lastAt && age > 0
	case row.Version > b.version && age < surelyWritten, row.Version == schema.ImportedVersion:
		return false
	case row.Mid < schema.FirstMid(time.UnixMilli(b.lastAt).AddDate(0, -schema.WildfireKeepsMonths, 0)):
		return false
	case row.RowRef != 0 && ledger.Released(row.Mid, b.lastAt):
		// The deletes of a released purge of MongoDB are not looked up.
		return false
	}
	return !slices.ContainsFunc(departures, func(d departure) bool {
		return row.Version < d.version && row.Mid <= d.newestMid && d.emptied < b.version
	})
}

// clears takes a delete of several conversations that leaves nothing at all for a destroyed user.
func (b *burst) clears(o owner) (clears []schema.Clear) {
	parts := b.convs
	if o.user != "" && len(b.convs) > 1 && !b.whole.left {
		parts = map[uint64]*taken{0: &b.whole}
	}
	for conv, t := range parts {
		if t.several() && !t.left {
			mids := schema.MidRange{From: t.oldestKnown, To: t.newest + 1}
			clears = append(clears, schema.Clear{User: o.user, Conv: conv, Mids: mids, Version: b.version, DeletedAt: b.lastAt})
		}
	}
	return clears
}

// departure is a row of the table departures.
type departure struct {
	table            string
	emptied, version uint64
	newestMid        int64
}

func (a *Archive) readDepartures(ctx context.Context, owners []owner) (map[owner][]departure, error) {
	all, err := clickhouse.Collect(ctx, a, func(row clickhouse.Rows, d *departure) error {
		return row.Scan(&d.table, &d.emptied, &d.version, &d.newestMid)
	},
		"SELECT lower(table_name), emptied, version, newest_mid FROM departures FINAL")
	byOwner := map[owner][]departure{}
	for _, o := range owners {
		table := o.table()
		byOwner[o] = slices.DeleteFunc(slices.Clone(all), func(d departure) bool { return d.table != "" && d.table != table })
	}
	return byOwner, err
}

// recordClears lets each reach back to rows that are imported later. During a
// copy it does not, since the source may have older rows that are yet to come.
func (a *Archive) recordClears(ctx context.Context, clears []schema.Clear) error {
	if len(clears) == 0 {
		return nil
	}
	progress, err := a.Progress(ctx)
	if err != nil {
		return err
	}
	copying := slices.ContainsFunc(progress, func(p Progress) bool { return p.CopyLeft > 0 })
	err = clickhouse.Insert(ctx, a, "clears", clears,
		clickhouse.Col("user_id", func(c schema.Clear) string { return c.User }),
		clickhouse.Col("conv", func(c schema.Clear) uint64 { return c.Conv }),
		clickhouse.Col("deleted_at", func(c schema.Clear) int64 { return c.DeletedAt }),
		clickhouse.Col("version", func(c schema.Clear) uint64 { return c.Version }),
		clickhouse.Col("from_mid", func(c schema.Clear) int64 {
			if copying {
				return c.Mids.From
			}
			return 0
		}),
		clickhouse.Col("newest_mid", func(c schema.Clear) int64 { return c.Mids.To - 1 }))
	if err != nil {
		return err
	}
	return a.AnnounceAll(ctx)
}
