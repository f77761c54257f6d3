package query

import (
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gofiber/fiber/v2"

	"wfarchive/internal/web"
	"wfarchive/query/history"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// maxText is the longest keyword or id, in characters.
const maxText = 256

// fields reads a request as leniently as the apps expect: unknown fields are
// ignored and any scalar may be quoted. It keeps the first problem in err,
// which names the field and never quotes its value.
type fields struct {
	values map[string]json.RawMessage
	err    error
}

func parseFields(body string) (*fields, error) {
	f := new(fields)
	if json.Unmarshal([]byte(strings.TrimPrefix(body, "\ufeff")), &f.values) != nil || f.values == nil {
		return nil, web.Fail(fiber.StatusBadRequest, "the request body must be one JSON object")
	}
	return f, nil
}

func (f *fields) reject(format string, args ...any) {
	if f.err == nil {
		f.err = web.Fail(fiber.StatusBadRequest, format, args...)
	}
}

func (f *fields) omitted(name string) bool { return f.values[name] == nil }

// text returns a scalar without its quotes, and "" for null.
func (f *fields) text(name string) string {
	raw := f.values[name]
	text := string(raw)
	switch {
	case text == "" || text == "null":
		return ""
	case raw[0] == '{' || raw[0] == '[' || raw[0] == '"' && json.Unmarshal(raw, &text) != nil:
		f.reject("%s must be a single value", name)
	case utf8.RuneCountInString(text) > maxText:
		f.reject("%s is longer than %d characters", name, maxText)
	}
	return text
}

// integer caps what is beyond int64, as JavaScript's form of the largest mid is.
func (f *fields) integer(name string) (value int64, given bool) {
	text := f.text(name)
	if text == "" {
		return 0, false
	}
	value, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		f.reject("%s must be a whole number", name)
	}
	return value, true
}

func (f *fields) int32(name string) *int32 {
	value, given := f.integer(name)
	if !given {
		return nil
	}
	if value < math.MinInt32 || value > math.MaxInt32 {
		f.reject("%s must fit in 32 bits", name)
	}
	return new(int32(value))
}

func (f *fields) boolean(name string) bool {
	text := f.text(name)
	value, err := strconv.ParseBool(text)
	if err != nil && text != "" {
		f.reject("%s must be true or false", name)
	}
	return value
}

func (f *fields) time(name string) (value time.Time, given bool) {
	text := f.text(name)
	if text == "" {
		return time.Time{}, false
	}
	if millis, err := strconv.ParseInt(text, 10, 64); err == nil {
		return time.UnixMilli(max(millis, 0)), true
	}
	value, err := time.Parse(time.RFC3339, text)
	if err != nil {
		f.reject("%s must be Unix milliseconds, or a time with its zone such as 2025-03-15T12:00:00+08:00", name)
	}
	return value, true
}

const (
	defaultLimit = 20
	maxLimit     = 100
)

func (f *fields) scope(user string) history.Scope {
	scope := history.Scope{Type: f.int32("convType"), Line: f.int32("convLine"), Target: f.text("convTarget")}
	if f.omitted("convLine") && scope.Target != "" {
		scope.Line = new(int32(0))
	}
	// A private chat may be named as Wildfire stores it, by both its users.
	if first, second, paired := strings.Cut(scope.Target, "|"); paired && scope.Type != nil && *scope.Type == wildfire.Private {
		switch {
		case first == user && second != "":
			scope.Target = second
		case second == user && first != "":
			scope.Target = first
		}
	}
	return scope
}

func (f *fields) limit() int {
	limit, given := f.integer("limit")
	if !given {
		return defaultLimit
	}
	if limit < 1 || limit > maxLimit {
		f.reject("limit must be from 1 to %d", maxLimit)
	}
	return int(limit)
}

// cursor returns startMid, or 0 if it sets no bound.
func (f *fields) cursor() int64 {
	mid, _ := f.integer("startMid")
	return max(mid, 0)
}

func (f *fields) query(user string, search bool) history.Query {
	q := history.Query{
		Scope:      f.scope(user),
		Filter:     history.Filter{ContentType: f.int32("contentType"), Sender: f.text("senderId")},
		Mids:       schema.MidRange{To: math.MaxInt64},
		Descending: f.omitted("before") || f.boolean("before"),
		Limit:      f.limit(),
	}
	if search {
		keyword := f.text("keyword")
		if strings.TrimSpace(keyword) == "" {
			f.reject("keyword must not be blank")
		}
		q.Keyword = keyword
	}
	if start, given := f.time("startTime"); given {
		q.Mids.From = schema.FirstMid(start)
	}
	if end, given := f.time("endTime"); given {
		q.Mids.To = schema.FirstMid(end)
	}
	switch cursor := f.cursor(); {
	case cursor == 0:
	case q.Descending:
		q.Mids.To = min(q.Mids.To, cursor)
	default:
		q.Mids.From = max(q.Mids.From, min(cursor, math.MaxInt64-1)+1)
	}
	return q
}

// anchor returns the mid to centre the page on, if the request names one.
func (f *fields) anchor() (mid int64, given bool) {
	mid, _ = f.integer("aroundMid")
	byMid := mid > 0
	at, byTime := f.time("aroundTime")
	if byMid && byTime || (byMid || byTime) && f.cursor() > 0 {
		f.reject("give only one of startMid, aroundMid and aroundTime")
	}
	if byTime {
		mid = schema.FirstMid(at)
	}
	return min(mid, math.MaxInt64-1), byMid || byTime
}
