package sim

import (
	"cmp"
	"context"
	"strings"
)

// BannedWord is what the word filter looks for.
const BannedWord = "违禁词"

// SendStopped has the word filter stop a message, which leaves only its row in t_sensitive_messages.
func (s *Sim) SendStopped(ctx context.Context, m Message) (int64, error) {
	e, _, err := s.plan(m)
	if err != nil {
		return 0, err
	}
	return e.mid, s.keepFiltered(ctx, e, m.Content)
}

// SendMasked delivers a message with stars for BannedWord.
func (s *Sim) SendMasked(ctx context.Context, m Message) (int64, error) {
	original := m.Content
	m.Text = strings.ReplaceAll(m.Text, BannedWord, "***")
	e, err := s.send(ctx, m)
	if err != nil {
		return 0, err
	}
	return e.mid, s.keepFiltered(ctx, e, original)
}

// keepFiltered writes nothing at a site with no directory, since the table is in that database.
func (s *Sim) keepFiltered(ctx context.Context, e *entry, original Content) error {
	if s.directory.store == nil {
		return nil
	}
	body := s.body(e, original.payload())
	// Wildfire fills it even with remote search off.
	body.SearchableKey = cmp.Or(body.SearchableKey, &original.Text)
	return s.directory.store.PutFiltered(ctx, body)
}
