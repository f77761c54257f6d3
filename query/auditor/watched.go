package auditor

import (
	"context"

	"wfarchive/internal/wording"
)

// Watched lists the watch words in force.
type Watched struct {
	Words []string `json:"words"`
}

// Watched gives no words where none are set.
func (r *Reader) Watched(ctx context.Context, _ struct{}) (Watched, error) {
	words, err := r.Archive.WatchedWords(ctx)
	return Watched{append([]string{}, words...)}, err
}

// noteUnwatched keeps an empty list of flags from passing for a clean record.
func (s *Selection) noteUnwatched(ctx context.Context) error {
	words, err := s.reader.Archive.WatchedWords(ctx)
	if len(words) == 0 {
		s.note(wording.Unwatched)
	}
	return err
}
