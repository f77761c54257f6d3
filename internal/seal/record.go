package seal

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/receipt"
	"wfarchive/internal/fault"
)

const (
	recordKey = "check"
	remedy    = "run `wfarchive check` to see each, and `wfarchive check --repair` to bring back what was sealed"
)

// Record is what the checks so far have found.
type Record struct {
	// Finished and Rows are those of the last check of the whole archive.
	Finished time.Time `json:"finishedAt,omitzero"`
	Rows     int64     `json:"rows"`
	// Open has the findings by table.
	Open map[string]Finding `json:"open,omitempty"`
}

// Finding sums up the differences in one table.
type Finding struct {
	receipt.Span
	Count int64 `json:"count"`
}

func findingOf(d Difference) Finding { return Finding{receipt.Span{First: d.Place, Last: d.Place}, 1} }

func (f Finding) join(other Finding) Finding {
	if f.Count == 0 {
		return other
	}
	return Finding{f.Join(other.Span), f.Count + other.Count}
}

// ReadRecord returns an empty one before the first check.
func ReadRecord(ctx context.Context, a *archive.Archive) (r Record, err error) {
	err = loadState(ctx, a, recordKey, &r)
	return r, err
}

// record adds findings, and closes the earlier ones that lie within what was checked.
func record(ctx context.Context, a *archive.Archive, found map[string]Finding, checked map[string]receipt.Span, whole bool, rows int64) error {
	was, err := ReadRecord(ctx, a)
	if err != nil {
		return err
	}
	r := Record{Finished: was.Finished, Rows: was.Rows, Open: maps.Clone(found)}
	for table, old := range was.Open {
		if span, covered := checked[table]; !covered || !span.Has(old.First) || !span.Has(old.Last) {
			// The two may count the same differences.
			r.Open[table] = Finding{found[table].join(old).Span, max(old.Count, found[table].Count)}
		}
	}
	if whole {
		r.Finished, r.Rows = time.Now().UTC(), rows
	} else if maps.Equal(r.Open, was.Open) {
		return nil
	}
	return saveState(ctx, a, recordKey, r)
}

// tagged is a value in the table state, where anyone with the password can write.
type tagged struct {
	Value json.RawMessage
	Tag   uint64
}

func saveState(ctx context.Context, a *archive.Archive, name string, value any) error {
	text, err := json.Marshal(value)
	if err == nil {
		text, err = json.Marshal(tagged{text, a.Receipts.Key.Tag("state "+name, text)})
	}
	if err != nil {
		return err
	}
	return a.SetState(ctx, name, text)
}

// loadState takes a forged value as none, which makes the next check due. With no key it cannot tell.
func loadState(ctx context.Context, a *archive.Archive, name string, into any) error {
	text, err := a.State(ctx, name)
	var stored tagged
	if key := a.Receipts.Key; err != nil || json.Unmarshal(text, &stored) != nil || key != nil && key.Tag("state "+name, stored.Value) != stored.Tag {
		return err
	}
	return json.Unmarshal(stored.Value, into)
}

// Troubles tells health of the open findings.
func Troubles(ctx context.Context, a *archive.Archive) ([]fault.Trouble, error) {
	r, err := ReadRecord(ctx, a)
	if err != nil || len(r.Open) == 0 {
		return nil, err
	}
	var count int64
	for _, finding := range r.Open {
		count += finding.Count
	}
	tables := strings.Join(slices.Sorted(maps.Keys(r.Open)), ", ")
	return []fault.Trouble{{
		Code: fault.SealsDiffer, Stage: fault.ClickHouse, Severity: fault.SeverityFailure, Remedy: remedy,
		Message: fmt.Sprintf("%v in %d places, in %s", ErrDiffers, count, tables), Values: fault.Values{"count": fmt.Sprint(count), "tables": tables},
	}}, nil
}

// Status is how far the archive can vouch for itself.
type Status struct {
	// PublicKey checks exports. It is empty if this process has no key.
	PublicKey string `json:"publicKey,omitempty"`
	// Seals is 0, and the times are zero, until the first seal.
	Seals    uint64    `json:"seals"`
	Since    time.Time `json:"sealedSince,omitzero"`
	SealedAt time.Time `json:"sealedAt,omitzero"`
	Hash     string    `json:"sealHash,omitempty"`
	Checked  Record    `json:"checked"`
}

// ReadStatus reads only the newest seal and the record.
func ReadStatus(ctx context.Context, a *archive.Archive) (s Status, err error) {
	if s.Checked, err = ReadRecord(ctx, a); err != nil || a.Receipts.Key == nil {
		return s, err
	}
	s.PublicKey = FormatPublicKey(a.Receipts.Key.Public())
	tips, err := newest(ctx, a)
	if len(tips) > 0 {
		s.Seals, s.Since, s.SealedAt, s.Hash = tips[0].Number, tips[0].Since, tips[0].At, tips[0].Hash
	}
	return s, err
}
