package media

import (
	"context"
	"fmt"
	"math"
	"strconv"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
)

const (
	summaryKey = "file_counts"
	// refusalsInARow tell a store that is closed to us from a few odd URLs.
	refusalsInARow = 10
)

// Counts says how many records are in each state. A file counts once for each message that names it.
type Counts struct {
	Kept    uint64 `json:"kept"`
	Waiting uint64 `json:"waiting"`
	Gone    uint64 `json:"gone"`
	Refused uint64 `json:"refused"`
	Outside uint64 `json:"outside"`
}

// ByState leads to each count.
func (c *Counts) ByState() map[State]*uint64 {
	return map[State]*uint64{Kept: &c.Kept, Waiting: &c.Waiting, Gone: &c.Gone, Refused: &c.Refused, Outside: &c.Outside}
}

func (c Counts) String() string {
	return fmt.Sprintf("%d kept, %d waiting, %d gone, %d refused, %d outside media_from", c.Kept, c.Waiting, c.Gone, c.Refused, c.Outside)
}

// Summary is what the sink last counted.
type Summary struct {
	Counts
	KeptBytes int64 `json:"keptBytes"`
	// From is the sink's media_from.
	From []string `json:"from,omitempty"`
	// HistoryLeft is the share of the messages that is still to be looked through, from 0 to 1.
	HistoryLeft float64 `json:"historyLeft"`
	// Outage and Refusal say why files cannot be fetched, if that lasts.
	Outage  string `json:"outage,omitempty"`
	Refusal string `json:"refusal,omitempty"`
}

// Count completes what the sink knows from the whole table, and stores that for the monitor.
func Count(ctx context.Context, a *archive.Archive, s Summary) error {
	err := a.QueryRow(clickhouse.Polling(ctx), `WITH (SELECT max(version) FROM message_files WHERE state = 'kept') AS last_kept
		SELECT countIf(state = 'kept'), countIf(state = 'waiting'), countIf(state = 'gone'), countIf(state = 'refused'), countIf(state = 'outside'), sum(bytes),
			if(countIf(state = 'refused' AND version > last_kept) >= ?, argMaxIf(reason, version, state = 'refused'), '')
		FROM message_files FINAL`, refusalsInARow).Scan(&s.Kept, &s.Waiting, &s.Gone, &s.Refused, &s.Outside, &s.KeptBytes, &s.Refusal)
	if err != nil {
		return fmt.Errorf("count the files: %w", err)
	}
	return a.SaveState(ctx, summaryKey, s)
}

// LastSummary returns nil for an archive that copies no files, and has none.
func LastSummary(ctx context.Context, a *archive.Archive) (*Summary, error) {
	s, err := archive.LoadState[Summary](clickhouse.Polling(ctx), a, summaryKey)
	if err != nil || s.From == nil && s.Counts == (Counts{}) {
		return nil, err
	}
	return &s, nil
}

func (s *Summary) String() string {
	switch {
	case s.From == nil:
		return s.Counts.String() + "; no more are copied, since media_from is not set"
	case s.HistoryLeft > 0:
		return fmt.Sprintf("%s; %.0f%% of history searched", s.Counts, math.Floor(100*(1-s.HistoryLeft)))
	default:
		return s.Counts.String()
	}
}

// Troubles leaves out files that are gone: nothing brings them back, and any sender can name one.
func Troubles(ctx context.Context, a *archive.Archive) (troubles []fault.Trouble, err error) {
	s, err := LastSummary(ctx, a)
	if s == nil || s.From == nil {
		return nil, err
	}
	add := func(code fault.Code, count uint64, reason, message, remedy string) {
		if reason = fault.Public(reason); reason != "" && count > 0 {
			troubles = append(troubles, fault.Trouble{
				Code: code, Stage: fault.Sink, Severity: fault.SeverityWarning, Message: fmt.Sprintf(message, count, reason), Remedy: remedy,
				Values: fault.Values{"count": strconv.FormatUint(count, 10), "error": reason},
			})
		}
	}
	add(fault.FilesWaiting, s.Waiting, s.Outage, "%d files wait to be copied, and fetching fails (%s)",
		"let the sink reach the media store, and clear nothing there meanwhile; the files are retried by themselves")
	add(fault.FilesRefused, s.Refused, s.Refusal, "%d files could not be copied, the latest ones among them (%s)",
		"let the sink read the media store, add to media_from where that redirects to, and restart the sink")
	return troubles, nil
}
