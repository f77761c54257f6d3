package auditlog

import (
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
	// Cursor is the Next of the page before.
	Cursor string `json:"cursor,omitempty"`
	Limit  int    `json:"limit,omitempty"`
}

// Page holds entries, newest first. Each Detail is a json.RawMessage.
type Page struct {
	Entries []Entry `json:"entries"`
	// Next is left out on the last page.
	Next string `json:"next,omitempty"`
}

// Read returns one page of the log.
func Read(ctx context.Context, store *archive.Archive, filter Filter) (Page, error) {
	if filter.Limit == 0 {
		filter.Limit = defaultLimit
	}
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
	if err != nil {
		return Page{}, fmt.Errorf("read the audit log: %w", err)
	}
	return page, nil
}
