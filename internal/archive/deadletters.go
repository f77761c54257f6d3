package archive

import (
	"context"
	"fmt"
	"slices"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// ImportedLetterHead is the format of the start of an imported row's dead letter.
const ImportedLetterHead = "mid=%d owner=%q sender_id=%q"

// DeadLetter is a record that can never be stored, kept whole.
type DeadLetter struct {
	// ID says where the record came from, so that a replay does not add it twice.
	ID       string    `ch:"id" json:"id"`
	Key      string    `ch:"key" json:"key"`
	Value    []byte    `ch:"value" json:"value"`
	Error    string    `ch:"error" json:"error"`
	StoredAt time.Time `ch:"stored_at" json:"storedAt"`
}

// Bury stores dead letters durably, without what the ledger has removed.
func (a *Archive) Bury(ctx context.Context, letters []DeadLetter) error {
	if len(letters) == 0 {
		return nil
	}
	return a.obeying(ctx, func(r *rules) (bool, error) {
		var admitted []DeadLetter
		for _, letter := range letters {
			rest, _, err := censor(r.Removals, letter, func(batch *schema.Batch) (*schema.Batch, error) {
				staying, _, err := a.admit(ctx, r, batch)
				return staying, err
			})
			if err != nil {
				return false, err
			}
			admitted = append(admitted, rest...)
		}
		return r.horizon > 0, a.insertLetters(ctx, admitted)
	})
}

func (a *Archive) insertLetters(ctx context.Context, letters []DeadLetter) error {
	return clickhouse.Insert(ctx, a, "dead_letters", letters,
		clickhouse.Col("id", func(l DeadLetter) string { return l.ID }),
		clickhouse.Col("key", func(l DeadLetter) string { return l.Key }),
		clickhouse.Col("value", func(l DeadLetter) []byte { return l.Value }),
		clickhouse.Col("error", func(l DeadLetter) string { return l.Error }))
}

// EachDeadLetter visits the dead letters in the order of their ids.
func (a *Archive) EachDeadLetter(ctx context.Context, visit func(DeadLetter) error) error {
	return a.eachLetter(ctx, "dead_letters FINAL ORDER BY id", visit)
}

func (a *Archive) eachLetter(ctx context.Context, from string, visit func(DeadLetter) error) error {
	return a.Each(ctx, func(row clickhouse.Rows) error {
		var letter DeadLetter
		if err := row.ScanStruct(&letter); err != nil {
			return err
		}
		return visit(letter)
	}, "SELECT id, key, value, error, stored_at FROM "+from)
}

// CheckDeadLetters names the first id that no dead letter has.
func (a *Archive) CheckDeadLetters(ctx context.Context, ids []string) error {
	for _, id := range ids {
		var count uint64
		if err := a.QueryRow(ctx, "SELECT count() FROM dead_letters WHERE id = ?", id).Scan(&count); err != nil {
			return fmt.Errorf("read dead letters: %w", err)
		}
		if count == 0 {
			return fmt.Errorf("no dead letter has the id %q", id)
		}
	}
	return nil
}

// CountDeadLetters counts the records that wait for a retry.
func (a *Archive) CountDeadLetters(ctx context.Context) (uint64, error) {
	var count uint64
	if err := a.QueryRow(ctx, "SELECT count() FROM dead_letters FINAL").Scan(&count); err != nil {
		return 0, fmt.Errorf("count dead letters: %w", err)
	}
	return count, nil
}

// RemoveDeadLetters removes letters for good.
func (a *Archive) RemoveDeadLetters(ctx context.Context, ids []string) error {
	for page := range slices.Chunk(ids, 1000) {
		if err := a.Mutate(ctx, "dead_letters", "DELETE WHERE id IN ?", page); err != nil {
			return fmt.Errorf("remove dead letters: %w", err)
		}
	}
	return nil
}
