package query

import (
	"math"
	"strings"

	"wfarchive/query/history"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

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
		q.Keyword = schema.Fold(keyword)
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
