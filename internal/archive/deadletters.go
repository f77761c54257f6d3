package archive

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
	"wfarchive/schema"
	"wfarchive/schema/rules"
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

// AddDeadLetters stores dead letters durably, without what the ledger has removed.
func (a *Archive) AddDeadLetters(ctx context.Context, letters []DeadLetter) error {
	if len(letters) == 0 {
		return nil
	}
	return a.withRules(ctx, func(r *gateRules) (bool, error) {
		var kept []DeadLetter
		for _, letter := range letters {
			rest, _, err := Censor(r.Removals, letter, func(batch *schema.Batch) (*schema.Batch, error) {
				staying, _, err := a.dropRemoved(ctx, r, batch)
				return staying, err
			})
			if err != nil {
				return false, err
			}
			kept = append(kept, rest...)
		}
		return r.horizon > 0, a.InsertLetters(ctx, kept)
	})
}

// InsertLetters stores letters that have been through Censor.
func (a *Archive) InsertLetters(ctx context.Context, letters []DeadLetter) error {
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

// EachStoredLetter also visits those that a later one has replaced, but are still in the files.
func (a *Archive) EachStoredLetter(ctx context.Context, visit func(DeadLetter) error) error {
	return a.eachLetter(ctx, "dead_letters", visit)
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
		found, err := clickhouse.Any(ctx, a, "dead_letters WHERE id = ?", id)
		if err != nil {
			return fmt.Errorf("read dead letters: %w", err)
		}
		if !found {
			return fault.Coded("no_such_letter", nil, "no dead letter has the id %.80q: it may have been stored or dropped meanwhile", id)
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

// Censor returns what may stay of a letter: itself, the rest of its events, or nothing.
func Censor(removals rules.Removals, letter DeadLetter, judge func(*schema.Batch) (*schema.Batch, error)) (rest []DeadLetter, changed bool, err error) {
	batch, flaw := schema.DecodeBatch(letter.Value)
	if flaw != nil {
		// Nobody can tell what a hold covers in a record that cannot be read.
		if len(removals.Holds) == 0 && (namesErased(removals, letter) || removals.PastEveryPeriod(letter.newestMid())) {
			return nil, true, nil
		}
		return []DeadLetter{letter}, false, nil
	}
	staying, err := judge(batch)
	if err != nil || staying.Rows() == batch.Rows() {
		return []DeadLetter{letter}, false, err
	}
	if staying.Empty() {
		return nil, true, nil
	}
	// The key may name an erased user, and a retry does not need it.
	letter.Key, letter.Value = "", encoded(staying)
	return []DeadLetter{letter}, true, nil
}

// importedHead reads whose row a letter is, if it comes from an import.
func (l DeadLetter) importedHead() (mid uint64, owner, sender string, imported bool) {
	_, err := fmt.Fscanf(bytes.NewReader(l.Value), ImportedLetterHead, &mid, &owner, &sender)
	return mid, owner, sender, err == nil
}

// newestMid bounds the age of what a letter holds: nothing in it was sent after it was stored.
func (l DeadLetter) newestMid() int64 {
	newest := schema.FirstMid(cmp.Or(l.StoredAt, time.Now()))
	if mid, _, _, imported := l.importedHead(); imported && 0 < mid && mid < uint64(newest) {
		return int64(mid)
	}
	return newest
}

// namesErased looks for an erased user's id as a whole word, or as a protobuf string.
// An imported row says whose it is, and the rest of it is not searched.
func namesErased(removals rules.Removals, letter DeadLetter) bool {
	if _, owner, sender, imported := letter.importedHead(); imported {
		return removals.Erasures[owner] != nil || removals.Erasures[sender] != nil
	}
	record := slices.Concat([]byte(" "+letter.Key+" "), letter.Value, []byte(" "))
	for user := range removals.Erasures {
		if !bytes.Contains(record, []byte(user)) {
			continue
		}
		word, err := regexp.Compile(`[^\w-]` + regexp.QuoteMeta(user) + `[^\w-]`)
		if err == nil && word.Match(record) || bytes.Contains(record, append(binary.AppendUvarint(nil, uint64(len(user))), user...)) {
			return true
		}
	}
	return false
}
