package importer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"golang.org/x/sync/errgroup"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/pending"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/ledger"
)

// defaultLoadBytes bounds the load being read; one more is being stored.
const defaultLoadBytes = 48 << 20

// Import copies the original's tables. Its rows rank below all others, so it
// may run before, during or after the backfill, and any number of times.
type Import struct {
	From *clickhouse.Client
	Into *archive.Archive
	// Ledger is that of Into.
	Ledger ledger.Service
	// ShareSuperGroups lets members read super-group messages that only the
	// original holds. It lost their recipients, so some may have been directed.
	ShareSuperGroups bool
	// Progress follows each insert.
	Progress func(done, total uint64)

	loadBytes int
}

// Summary is what an import did.
type Summary struct {
	// Rows and GroupRows are the sizes of the original's two tables.
	Rows, GroupRows uint64
	Resumed         bool
	// NewBodies counts this run alone.
	NewBodies int
	// DeadLetters and Unplaced count what all imports have left in the archive.
	DeadLetters, Unplaced uint64
}

// A place is a point in the reading order. Owner's own rows are read again.
type place struct {
	Table int
	Hash  int64
	Owner []byte
}

// Run resumes an interrupted import. After a finished one it starts over, which
// picks up what the original has stored since.
func (im Import) Run(ctx context.Context) (summary Summary, err error) {
	shards, err := listShards(ctx, im.From)
	if err != nil {
		return summary, err
	}
	for _, s := range shards {
		if tables[s.table].superGroups {
			summary.GroupRows += s.rows
		} else {
			summary.Rows += s.rows
		}
	}
	key := fmt.Sprintf("import %s, sharing %t", im.From, im.ShareSuperGroups)
	saved, err := im.Into.State(ctx, key)
	if err != nil {
		return summary, err
	}
	var start place
	if summary.Resumed = len(saved) > 0; summary.Resumed {
		if err := json.Unmarshal(saved, &start); err != nil {
			return summary, fmt.Errorf("read the import's position: %w", err)
		}
	}

	entered, err := im.Ledger.BeginImport(ctx, im.From.String(), summary.Rows+summary.GroupRows)
	if err != nil {
		return summary, fmt.Errorf("enter the import in the ledger: %w", err)
	}

	loads := make(chan *load)
	tasks, copying := errgroup.WithContext(ctx)
	tasks.Go(func() error {
		defer close(loads)
		return im.read(copying, shards, start, loads)
	})
	tasks.Go(func() error {
		for l := range loads {
			stored, err := l.store(copying, im.Into)
			if err != nil {
				return err
			}
			position, _ := json.Marshal(l.end)
			if err := im.Into.SetState(copying, key, position); err != nil {
				return err
			}
			summary.NewBodies += stored
			im.Progress(l.read, summary.Rows+summary.GroupRows)
		}
		return nil
	})
	if err := tasks.Wait(); err != nil {
		return summary, err
	}
	if err := im.finish(ctx, &summary); err != nil {
		return summary, err
	}
	if err := im.Ledger.FinishImport(ctx, entered); err != nil {
		return summary, err
	}
	return summary, im.Into.SetState(ctx, key, nil)
}

func (im Import) read(ctx context.Context, shards []shard, start place, loads chan<- *load) error {
	pending := newLoad()
	var at place
	var read uint64
	send := func() error {
		pending.end, pending.read = at, read
		select {
		case loads <- pending:
			pending = newLoad()
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	for _, s := range shards {
		t, end := tables[s.table], read+s.rows
		order := cmp.Or(cmp.Compare(s.table, start.Table), cmp.Compare(s.hash, start.Hash))
		if at = (place{Table: s.table, Hash: s.hash}); order == 0 {
			at.Owner = start.Owner
		}
		if order >= 0 {
			err := s.read(ctx, im.From, string(at.Owner), func(r *row) error {
				pending.add(t.name, r, !t.superGroups || im.ShareSuperGroups)
				if read++; pending.bytes < cmp.Or(im.loadBytes, defaultLoadBytes) {
					return nil
				}
				at.Owner = []byte(r.owner)
				return send()
			})
			if err != nil {
				return fmt.Errorf("read %s: %w", t.name, err)
			}
		}
		read = end
	}
	return send()
}

// finish places the rows that name no conversation by the bodies that came from the source.
func (im Import) finish(ctx context.Context, summary *Summary) error {
	if err := pending.ResolveAll(ctx, im.Into); err != nil {
		return err
	}
	return im.Into.QueryRow(ctx, `SELECT
		assumeNotNull((SELECT count() FROM dead_letters FINAL WHERE startsWith(id, 'import/'))),
		assumeNotNull((SELECT count() FROM unplaced FINAL WHERE version = 0 AND NOT settled))`).Scan(&summary.DeadLetters, &summary.Unplaced)
}
