package auditlog

import (
	"context"
	"regexp"
	"strings"

	"wfarchive/internal/archive"
	"wfarchive/internal/conversation"
	"wfarchive/internal/people"
)

var userField = regexp.MustCompile(`(?i)^(user|sender|chat)$`)

// replaceNames puts ids in place of the people's names in a request, and a digest for one that is in doubt.
// A name would outlive its erasure here, and would not tell for long who was meant.
func replaceNames(ctx context.Context, store *archive.Archive, fields map[string]any) {
	for name, field := range fields {
		text, _ := field.(string)
		if text == "" || !userField.MatchString(name) {
			continue
		}
		users := []string{text}
		if first, second, ok := conversation.SplitChat(text); ok && strings.EqualFold(name, "chat") {
			users = []string{first, second}
		}
		for i, user := range users {
			// The act will meet the same failure, and report it.
			kept, ok, _ := people.Nameless(ctx, store, user)
			if users[i] = kept; !ok {
				users[i] = digest(user)
			}
		}
		fields[name] = strings.Join(users, ",")
	}
}
