package auditor

import "context"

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
		s.Notes = append(s.Notes, "No word is being watched. Give the sink a file of words in WFARCHIVE_WATCH_WORDS.")
	}
	return err
}
