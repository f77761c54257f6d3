// Package auditlog records who read or changed the archive.
package auditlog

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/user"
	"regexp"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
)

// Entry is one act. It is written before the act, so it says what was asked
// for and not whether that succeeded.
type Entry struct {
	// At is ClickHouse's time, set when the entry is stored.
	At time.Time `json:"at"`
	// Actor is a token's name, or the operating system's user.
	Actor string `json:"actor"`
	// Origin is the caller's address, or the host that ran the command.
	Origin string `json:"origin"`
	Action string `json:"action"`
	// Detail is nil or encodes as a JSON object.
	Detail any `json:"detail"`
}

// Record stores an entry durably. If it fails, the caller must refuse the act.
func Record(ctx context.Context, store *archive.Archive, entry Entry) error {
	detail, err := encodeDetail(entry.Detail, func(fields map[string]any) { replaceNames(ctx, store, fields) })
	if err == nil {
		entry.At, err = clickhouse.One[time.Time](clickhouse.Polling(ctx), store, "SELECT now64(6)")
	}
	if err == nil {
		id := fmt.Sprintf("%016x", rand.Uint64())
		err = clickhouse.Insert(ctx, store, "audit_log", []Entry{entry},
			clickhouse.Col("id", func(Entry) string { return id }),
			clickhouse.Col("at", func(e Entry) time.Time { return e.At }),
			clickhouse.Col("actor", func(e Entry) string { return e.Actor }),
			clickhouse.Col("origin", func(e Entry) string { return e.Origin }),
			clickhouse.Col("action", func(e Entry) string { return e.Action }),
			clickhouse.Col("detail", func(Entry) []byte { return detail }))
	}
	if err != nil {
		return fmt.Errorf("refused, because the audit log cannot be written: %w", err)
	}
	return nil
}

func encodeDetail(detail any, censor func(fields map[string]any)) ([]byte, error) {
	encoded, err := json.Marshal(detail)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	var fields map[string]any
	if err := decoder.Decode(&fields); err != nil || fields == nil {
		return []byte("{}"), err
	}
	censor(fields)
	digestWords(fields)
	return json.Marshal(fields)
}

var searched = regexp.MustCompile(`(?i)word|quer`)

// digestWords keeps only the digest of a field named words or query, even if it is misnamed or misplaced.
// Words that were searched for may quote a message, and would outlive its erasure here.
func digestWords(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			digestWords(item)
		}
	case map[string]any:
		for name, field := range value {
			if searched.MatchString(name) && field != "" {
				value[name] = digest(field)
			} else {
				digestWords(field)
			}
		}
	}
}

func digest(value any) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(fmt.Append(nil, value))) }

// Func logs an act of whoever it stands for. Call it before acting, and do not act if it fails.
type Func func(ctx context.Context, command string, detail any) error

type behalfKey struct{}

// OnBehalf has Commands log the acts under a context as those of a caller of the API.
func OnBehalf(ctx context.Context, actor, origin string) context.Context {
	return context.WithValue(ctx, behalfKey{}, Entry{Actor: actor, Origin: origin})
}

// Commands logs acts as the commands of the operating system's user.
func Commands(store *archive.Archive) Func {
	return func(ctx context.Context, command string, detail any) error {
		entry, forCaller := ctx.Value(behalfKey{}).(Entry)
		entry.Action, entry.Detail = "wfarchive "+command, detail
		if forCaller {
			return Record(ctx, store, entry)
		}
		host, err := os.Hostname()
		if err != nil {
			return err
		}
		entry.Actor, entry.Origin = SystemActor(), host
		return Record(ctx, store, entry)
	}
}

// SystemUser names the operating system's user, or is empty.
func SystemUser() string {
	if account, err := user.Current(); err == nil {
		return account.Username
	}
	return ""
}

// Requests returns what the web server logs a request with.
func Requests(store *archive.Archive) func(ctx context.Context, actor, origin, action string, detail any) error {
	return func(ctx context.Context, actor, origin, action string, detail any) error {
		return Record(ctx, store, Entry{Actor: actor, Origin: origin, Action: action, Detail: detail})
	}
}
