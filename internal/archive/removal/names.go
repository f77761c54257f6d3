package removal

import (
	"context"
	"fmt"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

const (
	// entryKey tells the rows of directory apart, and each from its nameless copy.
	entryKey = "toInt64(sipHash64(toInt8(kind), id, member, changed_at, joined_at, name, login))"
	// namedUser is Entry.Named.
	namedUser = "if(kind = 'user', id, member)"
)

// findNames lists the entries that lose their name or alias. A user's stay
// while a hold keeps anything that they sent, so that auditors know who wrote it.
func (p *plan) findNames(ctx context.Context) error {
	if len(p.Erasures) == 0 || len(p.Holds) > 0 && !p.arrived.complete {
		return nil
	}
	keptSender := nothing
	if p.filled[keptMids] {
		keptSender = fmt.Sprintf("%s GLOBAL IN (SELECT name %s UNION ALL SELECT name %s AND %s)",
			namedUser, p.from(keptMids), p.from(erasedMids), p.numbered("number", keptMids))
	}
	var entries []*schema.Entry
	var keys []int64
	err := p.archive.Each(ctx, func(row clickhouse.Rows) error {
		var key int64
		e, err := archive.ScanEntry(row, &key)
		entries, keys = append(entries, e), append(keys, key)
		return err
	}, fmt.Sprintf("SELECT %s, %s FROM directory WHERE (name != '' OR login != '') AND %s AND NOT %s",
		archive.EntryFields, entryKey, p.named(namedUser, erasures), keptSender))
	if err != nil {
		return err
	}
	names, err := p.archive.ErasedNames(ctx, p.Policy, entries)
	if err != nil {
		return err
	}
	var rows []planRow
	for i, e := range entries {
		if names.Exposed(e) {
			rows = append(rows, planRow{list: namedEntries, number: keys[i]})
			p.nameless = append(p.nameless, e.Nameless())
		}
	}
	return p.store(ctx, rows)
}
