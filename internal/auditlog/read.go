package auditlog

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
)

const (
	defaultLimit = 50
	maxLimit     = 500
)

// errFilter is a Filter that is wrong in itself.
var errFilter = fault.Refusef("limit must be from 1 to 500, and cursor the `next` of an earlier page")

// Filter asks for one page of the log. Whatever is unset selects all.
type Filter struct {
	Actor string    `json:"actor,omitempty"`
	From  time.Time `json:"from,omitzero"`
	To    time.Time `json:"to,omitzero"`
	// Actions are the only ones to give, and Except those to leave out.
	Actions []string `json:"actions,omitempty"`
	Except  []string `json:"except,omitempty"`
	// User and Group are ids that a request named.
	User  string `json:"user,omitempty"`
	Group string `json:"group,omitempty"`
	// Words finds the searches for just this text, by its digest.
	Words string `json:"words,omitempty"`
	// Cursor is the Next of the page before.
	Cursor string `json:"cursor,omitempty"`
	Limit  int    `json:"limit,omitempty"`
}

// Page holds entries, newest first. Each Detail is a json.RawMessage.
type Page struct {
	Entries []Entry `json:"entries"`
	// Users and Groups give today's name for each id in the entries that has one.
	Users  map[string]string `json:"users,omitempty"`
	Groups map[string]string `json:"groups,omitempty"`
	// Next is left out on the last page.
	Next string `json:"next,omitempty"`
}

// Read returns one page of the log.
func Read(ctx context.Context, store *archive.Archive, filter Filter) (Page, error) {
	filter.Limit = cmp.Or(filter.Limit, defaultLimit)
	where, args := "true", []any{}
	add := func(set bool, condition string, values ...any) {
		if set {
			where += " AND " + condition
			args = append(args, values...)
		}
	}
	micros, lastID, _ := strings.Cut(filter.Cursor, "-")
	lastAt, err := strconv.ParseInt(micros, 10, 64)
	if filter.Limit < 1 || filter.Limit > maxLimit || filter.Cursor != "" && err != nil {
		return Page{}, errFilter
	}
	add(filter.Actor != "", "actor = ?", filter.Actor)
	add(!filter.From.IsZero(), "toUnixTimestamp64Micro(at) >= ?", filter.From.UnixMicro())
	add(!filter.To.IsZero(), "toUnixTimestamp64Micro(at) < ?", filter.To.UnixMicro())
	add(len(filter.Actions) > 0, "has(?, action)", filter.Actions)
	add(len(filter.Except) > 0, "NOT has(?, action)", filter.Except)
	add(filter.User != "", `hasAny(?, arrayConcat(splitByChar(',', JSONExtractString(detail, 'chat')),
		[JSONExtractString(detail, 'user'), JSONExtractString(detail, 'sender')]))`, spellings(filter.User))
	add(filter.Group != "", "has(?, JSONExtractString(detail, 'group'))", spellings(filter.Group))
	add(filter.Words != "", "position(detail, ?) > 0", digest(filter.Words))
	add(filter.Cursor != "", "(toUnixTimestamp64Micro(at), id) < (?, ?)", lastAt, lastID)

	page, cursor := Page{Entries: []Entry{}}, ""
	err = store.Each(ctx, func(row clickhouse.Rows) error {
		if len(page.Entries) == filter.Limit {
			page.Next = cursor
			return nil
		}
		var entry Entry
		var id, detail string
		err := row.Scan(&id, &entry.At, &entry.Actor, &entry.Origin, &entry.Action, &detail)
		entry.Detail, cursor = json.RawMessage(detail), fmt.Sprintf("%d-%s", entry.At.UnixMicro(), id)
		page.Entries = append(page.Entries, entry)
		return err
	}, "SELECT id, at, actor, origin, action, detail FROM audit_log WHERE "+where+" ORDER BY at DESC, id DESC LIMIT ?", append(args, filter.Limit+1)...)
	if err == nil {
		err = page.addNames(ctx, store)
	}
	if err != nil {
		return Page{}, fmt.Errorf("read the audit log: %w", err)
	}
	return page, nil
}

// spellings are the ways in which a request can give an id.
func spellings(id string) []string {
	id = strings.TrimPrefix(id, "id:")
	return []string{id, "id:" + id}
}
