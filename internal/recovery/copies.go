package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/disk"
	"wfarchive/internal/fault"
	"wfarchive/internal/ledger"
	"wfarchive/internal/media/store"
	"wfarchive/schema"
)

// What must not wait for the next backup is copied to the place by itself.

const (
	ledgerTable = "ledger"
	copiedName  = "copied.json"
	// copyTimeout is how long whoever decides waits for the place.
	copyTimeout = 10 * time.Second
)

// CopyNow replaces a small object in the place, and returns once that is durable. With no place it does nothing.
func (k *Keeper) CopyNow(ctx context.Context, name string, content []byte) error {
	if k.Place == nil {
		return nil
	}
	if _, err := k.claim(ctx); err != nil {
		return err
	}
	return k.Place.write(ctx, notesFolder+name, content)
}

// Copied returns what CopyNow was last given, by this archive or the one that it was restored from. It is nil if there is none.
func (k *Keeper) Copied(ctx context.Context, name string) ([]byte, error) {
	if k.Place == nil {
		return nil, nil
	}
	if o, err := k.readOwnership(ctx); err != nil || !o.descends() {
		return nil, err
	}
	return k.Place.read(ctx, notesFolder+name)
}

// CopyDecisions is for decisions that were just stored. An outage of the place must not
// fail them, nor stop the sink: its job copies what is left, and health tells while it cannot.
func (k *Keeper) CopyDecisions(ctx context.Context, decisions ...*schema.Decision) {
	if k.Place == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), copyTimeout)
	defer cancel()
	_, err := k.claim(ctx)
	if err == nil {
		err = k.Place.addDecisions(ctx, decisions, nil)
	}
	if err != nil {
		zerolog.Ctx(ctx).Warn().Err(err).Msg("the decision stands, but is not yet copied to the backups")
	}
}

func decisionName(d *schema.Decision) string { return url.QueryEscape(d.Id) + ".json" }

func (p *Place) addDecisions(ctx context.Context, decisions []*schema.Decision, had []string) error {
	for _, decision := range decisions {
		if _, found := slices.BinarySearch(had, decisionName(decision)); found {
			continue
		}
		entries, err := ledger.SavedEntries([]*schema.Decision{decision})
		if err != nil {
			return err
		}
		if err := p.writeJSON(ctx, decisionsFolder+decisionName(decision), entries); err != nil {
			return err
		}
	}
	return nil
}

// restoreDecisions gives an archive those that it lacks.
func (p *Place) restoreDecisions(ctx context.Context, into *archive.Archive) (added int64, err error) {
	archived, err := into.Decisions(ctx)
	if err != nil {
		return 0, err
	}
	had := map[string]bool{}
	for _, decision := range archived {
		had[decisionName(decision)] = true
	}
	names, err := p.names(ctx, decisionsFolder)
	if err != nil {
		return 0, err
	}
	var lacking []*schema.Decision
	for _, name := range names {
		if had[name] || !strings.HasSuffix(name, ".json") {
			continue
		}
		text, err := p.read(ctx, decisionsFolder+name)
		if err != nil {
			return 0, err
		}
		decisions, err := ledger.ParseLedger(text)
		if err != nil {
			return 0, fault.DamagedState.Haltf("put a good copy back; or delete it, and give a restore the ledger with --ledger",
				"%s in %s is damaged (%v)", decisionsFolder+name, p, err)
		}
		lacking = append(lacking, decisions...)
	}
	lacking = ledger.Missing(archived, lacking)
	return int64(len(lacking)), into.Record(ctx, lacking...)
}

// copied says that the place has the decisions and audit entries from before a time.
type copied struct {
	Through time.Time `json:"through"`
}

func (p *Place) copiedThrough(ctx context.Context) (time.Time, error) {
	c, err := readJSON[copied](ctx, p, copiedName)
	if c == nil {
		if errors.Is(err, store.ErrDamaged) {
			err = nil
		}
		return time.Time{}, err
	}
	return c.Through, nil
}

// copier follows the ledger and the audit log. While they are unchanged it costs one small query.
type copier struct {
	*Keeper
	// parts identifies the two tables as they were last copied, and decisions counts those.
	parts     uint64
	decisions int
	// audited has the entries that were copied and that the next pass will meet again.
	audited map[string]bool
}

func (c *copier) step(ctx context.Context) error {
	a := c.Archive
	var parts uint64
	var written int64
	var now time.Time
	// Tables that stay whole are on the first shard.
	shards, err := a.Shards(ctx)
	if err != nil {
		return err
	}
	look := func(conn *clickhouse.Client) error {
		return conn.QueryRow(clickhouse.Polling(ctx), `SELECT 1 + sum(cityHash64(table, name)), toInt64(max(modification_time)), now64(3) FROM system.parts
			WHERE database = currentDatabase() AND table IN (?, ?) AND active`, a.Local(ledgerTable), a.Local(auditTable)).Scan(&parts, &written, &now)
	}
	if a.Cluster == "" {
		err = look(a.Client)
	} else {
		err = a.On(shards[0].Addresses(), look)
	}
	if err != nil || parts == c.parts {
		return err
	}
	if err := c.copy(ctx, now); err != nil {
		return err
	}
	// A part counts as copied only by a time in a later second than its own.
	if now.Unix() > written {
		c.parts = parts
	}
	return nil
}

func (c *copier) copy(ctx context.Context, now time.Time) error {
	label, err := c.claim(ctx)
	if err != nil {
		return err
	}
	decisions, err := c.Archive.Decisions(ctx)
	if err != nil {
		return err
	}
	if len(decisions) != c.decisions {
		had, err := c.Place.names(ctx, decisionsFolder)
		if err != nil {
			return err
		}
		if err := c.Place.addDecisions(ctx, decisions, had); err != nil {
			return fmt.Errorf("copy the decisions: %w", err)
		}
		c.decisions = len(decisions)
	}
	through, err := c.Place.copiedThrough(ctx)
	if err != nil {
		return err
	}
	if err := c.copyAudit(ctx, cmp.Or(through, label.Since), now); err != nil {
		return fmt.Errorf("copy the audit log: %w", err)
	}
	damage, err := disk.FindDamage(ctx, c.Archive)
	if err != nil || slices.ContainsFunc(damage, func(d disk.Damage) bool { return d.Table == ledgerTable || d.Table == auditTable }) {
		return err
	}
	return c.Place.writeJSON(ctx, copiedName, copied{now})
}
