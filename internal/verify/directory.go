package verify

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"

	"wfarchive/ingest"
	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
	"wfarchive/schema/rules"
	"wfarchive/schema/wildfire"
)

const entriesPerRead = 10_000

// compareDirectory checks the present state of each row, since the source has no history to compare.
func (v *Verifier) compareDirectory(ctx context.Context) (err error) {
	source, _ := v.Source.(ingest.OptionalSource)
	if v.Directory != nil {
		if source, err = v.Directory(ctx); err != nil {
			return err
		}
	}
	if source == nil {
		return nil
	}
	tables, err := source.OptionalTables(ctx)
	if err != nil {
		return err
	}
	var comparisons []*tableComparison
	for _, table := range tables {
		if table.Name == wildfire.FilteredTable && table.Obstacle == nil {
			if err := v.compareFiltered(ctx, source); err != nil {
				return err
			}
		}
		if kind, isDirectory := schema.DirectoryTables[table.Name]; isDirectory && table.Obstacle == nil {
			comparisons = append(comparisons, &tableComparison{Verifier: v, source: source, table: table.Name, kind: kind})
		}
	}
	for look := 1; ; look++ {
		for _, c := range comparisons {
			if err := c.look(ctx); err != nil {
				return fmt.Errorf("compare %s: %w", c.table, err)
			}
			if look == maxLooks {
				v.summary.Changing += int64(len(c.suspects))
			}
		}
		comparisons = slices.DeleteFunc(comparisons, func(c *tableComparison) bool { return len(c.suspects) == 0 })
		if len(comparisons) == 0 || look == maxLooks {
			v.findings.entries = new(v.summary.Unrepaired())
			return nil
		}
		if _, err := v.catchUp(ctx, false); err != nil {
			return err
		}
	}
}

// tableComparison keeps only hashes, so a table of millions takes little memory.
type tableComparison struct {
	*Verifier
	source ingest.OptionalSource
	table  string
	kind   schema.Entry_Kind
	// suspects holds, by key, how each differed at the last look. It is nil before the first, which takes all keys.
	suspects map[uint64]uint64

	// The rest belongs to one look.
	erased rules.ErasedNames
	// repairVersion is above all that ingest has stored, and below what it has yet to send.
	repairVersion uint64
	again         map[uint64]uint64
	confirmed     []Difference
}

type storedEntry struct{ state, version uint64 }

func keyHash(e *schema.Entry) uint64 { return maphash.Comparable(identitySeed, e.Key()) }

func (c *tableComparison) concerns(key uint64) bool {
	_, suspect := c.suspects[key]
	return suspect || c.suspects == nil
}

// stateHash leaves out a name that an erasure reaches, which may or may not be gone yet.
func (c *tableComparison) stateHash(e *schema.Entry) uint64 {
	if c.erased.Due(e) {
		e = e.Nameless()
	}
	return maphash.Comparable(identitySeed, e.State())
}

// look reads the archive before the source, as a pass over messages does.
func (c *tableComparison) look(ctx context.Context) error {
	if err := c.beginLook(ctx); err != nil {
		return err
	}
	stored := map[uint64]storedEntry{}
	deletedVersions := map[uint64]uint64{}
	err := c.eachStored(ctx, func(e *schema.Entry) error {
		switch key := keyHash(e); {
		case !c.concerns(key):
		case e.DeletedAt != 0:
			deletedVersions[key] = e.Version
		default:
			stored[key] = storedEntry{c.stateHash(e), e.Version}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for job := (&schema.Copy{Table: c.table, NextMid: schema.AllMids.From}); job.NextMid != schema.AllMids.To; {
		chunk, err := c.source.ReadOptional(ctx, job, entriesPerRead)
		if err != nil {
			return err
		}
		if c.suspects == nil {
			c.summary.Entries += int64(len(chunk.Entries))
		}
		c.Progress.Step("compare_directory", "comparing %s, %d rows so far", c.table, job.RowsDone)
		for _, e := range chunk.Entries {
			key := keyHash(e)
			known, found := stored[key]
			delete(stored, key)
			if c.concerns(key) && (!found || known.state != c.stateHash(e)) {
				c.differ(e, max(known.version, deletedVersions[key]), Difference{Missing: !found, Detail: "its name, role or state"})
			}
		}
		if err := c.reportConfirmed(ctx); err != nil {
			return err
		}
	}
	if err := c.findUndeleted(ctx, stored); err != nil {
		return err
	}
	c.suspects = c.again
	return nil
}

func (c *tableComparison) beginLook(ctx context.Context) error {
	policy, err := c.Archive.Policy(ctx)
	if err != nil {
		return err
	}
	if c.erased, err = c.Archive.AllErasedNames(ctx, policy); err != nil {
		return err
	}
	c.again = map[uint64]uint64{}
	c.repairVersion, err = clickhouse.One[uint64](ctx, c.Archive, "SELECT max(version) FROM directory")
	return err
}

func (c *tableComparison) eachStored(ctx context.Context, visit func(*schema.Entry) error) error {
	return c.Archive.EachEntry(ctx, visit, archive.LatestEntries, c.kind.Word())
}

// findUndeleted takes the stored keys that the source lacks. Left so, someone would stay in a dismissed group.
func (c *tableComparison) findUndeleted(ctx context.Context, left map[uint64]storedEntry) error {
	if len(left) == 0 {
		return nil
	}
	now, err := c.source.Now(ctx)
	if err != nil {
		return err
	}
	err = c.eachStored(ctx, func(e *schema.Entry) error {
		if known, found := left[keyHash(e)]; found && known.version == e.Version {
			c.differ(e.Deleted(0, now.UnixMilli()), e.Version, Difference{Detail: "that the source has deleted it"})
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.reportConfirmed(ctx)
}

// differ confirms a difference if neither side has changed since the last look. want is what the archive should hold.
func (c *tableComparison) differ(want *schema.Entry, storedVersion uint64, d Difference) {
	type sides struct {
		state         schema.EntryState
		changedAt     int64
		storedVersion uint64
	}
	key, identity := keyHash(want), maphash.Comparable(identitySeed, sides{want.State(), want.ChangedAt - want.DeletedAt, storedVersion})
	if c.suspects[key] != identity {
		c.again[key] = identity
		return
	}
	want.Version = max(c.repairVersion, storedVersion+1)
	// A repair goes to the stream too, which must not get an erased name again.
	d.entry = c.erased.Without([]*schema.Entry{want})[0]
	d.Row = fmt.Sprintf("%s %q", want.Kind.Word(), want.Id)
	if want.Member != "" {
		d.Row = fmt.Sprintf("%s %q of %q", want.Kind.Word(), want.Member, want.Id)
	}
	c.confirmed = append(c.confirmed, d)
}

func (c *tableComparison) reportConfirmed(ctx context.Context) error {
	repairs := new(schema.Batch)
	for _, d := range c.confirmed {
		c.count(d)
		repairs.Entries = append(repairs.Entries, d.entry)
	}
	c.confirmed = nil
	if c.write == nil || repairs.Empty() {
		return nil
	}
	if err := c.write(ctx, repairs); err != nil {
		return err
	}
	c.summary.Repaired += int64(len(repairs.Entries))
	return nil
}
