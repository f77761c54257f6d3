package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/dev/bench/result"
	"wfarchive/internal/dev/rig"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

const (
	absentWord = "龘靐齉爩"
	// A repeat of one endpoint ends at this many requests, or after this long.
	endpointRequests, endpointTime = 10, time.Second
)

type fields map[string]any

func (f fields) and(name string, value any) fields {
	f = maps.Clone(f)
	f[name] = value
	return f
}

// endpoint is one line of the wide run. With no body it is a GET with the admin token.
type endpoint struct {
	name, path string
	// user is the probe's, unless set.
	user string
	body fields
	// empty says that the reply must hold no messages.
	empty bool
}

// endpoints lists the requests for one probe, whose mid also serves as a random moment.
func endpoints(p probe) []endpoint {
	const (
		fetch, search           = "/api/messages/fetch", "/api/messages/search"
		groupFetch, groupSearch = "/api/group-messages/fetch", "/api/group-messages/search"
		list                    = "/api/conversations/list"
	)
	all, chat := fields{}, fields{"convType": p.Type, "convTarget": p.Target}
	group, super := fields{"convType": wildfire.Group, "convTarget": bigGroup}, fields{"convTarget": bigSuperGroup}
	return []endpoint{
		{name: "Newest page of a conversation", path: fetch, body: chat},
		{name: "Old page of a conversation", path: fetch, body: chat.and("startMid", p.Mid+1)},
		{name: "Page around a message", path: fetch, body: chat.and("aroundMid", p.Mid)},
		{name: "Page across conversations", path: fetch, body: all},
		{name: "Search in a conversation", path: search, body: chat.and("keyword", p.Keyword)},
		{name: "Search across conversations", path: search, body: all.and("keyword", p.Keyword)},
		{name: "Search across conversations, no match", path: search, body: all.and("keyword", absentWord), empty: true},
		{name: "List of conversations", path: list, body: all},

		{name: "5,000 conversations: page across", path: fetch, user: sociableUser, body: all},
		{name: "5,000 conversations: list", path: list, user: sociableUser, body: all},
		{name: "5,000 conversations: search", path: search, user: sociableUser, body: all.and("keyword", commonWord)},
		{name: "5,000 conversations: search, no match", path: search, user: sociableUser, body: all.and("keyword", absentWord), empty: true},

		{name: "Big group: newest page", path: fetch, user: groupReader, body: group},
		{name: "Big group: page around a date", path: fetch, user: groupReader, body: group.and("aroundTime", schema.MidTime(p.Mid))},
		{name: "Big group: search", path: search, user: groupReader, body: group.and("keyword", commonWord)},
		{name: "Big group: search, no match", path: search, user: groupReader, body: group.and("keyword", absentWord), empty: true},
		{name: "Big group: a sender who never wrote", path: fetch, user: groupReader, body: group.and("senderId", sociableUser), empty: true},
		{name: "Big super group: newest page", path: groupFetch, user: groupReader, body: super},
		{name: "Big super group: search", path: groupSearch, user: groupReader, body: super.and("keyword", commonWord)},
		{name: "Big super group: search, no match", path: groupSearch, user: groupReader, body: super.and("keyword", absentWord), empty: true},

		{name: "Admin status", path: "/api/admin/status"},
		{name: "Admin progress", path: "/api/admin/progress"},
		{name: "Health detail", path: "/api/health/detail"},
		{name: "Metrics", path: "/metrics"},
	}
}

func (l *lab) timeEndpoint(ctx context.Context, install rig.Install, url string, e endpoint, user string) (time.Duration, error) {
	if e.body == nil {
		began := time.Now()
		err := call{url: url + e.path, adminToken: install.Settings["ADMIN_TOKEN"]}.do(ctx, func([]byte) error { return nil })
		return time.Since(began), err
	}
	body, err := json.Marshal(e.body)
	if err != nil {
		return 0, err
	}
	page, err := call{url: url + e.path, authCode: l.im.AuthCode(cmp.Or(e.user, user)), body: body}.page(ctx)
	if err == nil && e.empty != (len(page.mids) == 0) {
		err = fmt.Errorf("the reply holds %d entries", len(page.mids))
	}
	return page.took, err
}

// measureEndpoints reads with no cache. Each line sets the large archive against the small one.
func (l *lab) measureEndpoints(ctx context.Context) (figures []result.Figure, err error) {
	var sizes [len(wideSizes)][]result.Figure
	for size, divisor := range wideSizes {
		release := l.scope()
		a, err := l.wideArchive(ctx, divisor)
		if err != nil {
			return nil, err
		}
		if sizes[size], err = l.timeEndpoints(ctx, a); err != nil {
			return nil, err
		}
		release()
	}
	return largeAgainstSmall(sizes), nil
}

func (l *lab) timeEndpoints(ctx context.Context, a loaded) ([]result.Figure, error) {
	install := l.newInstall(ctx, a.URL())
	query, err := l.start(ctx, install, "query")
	if err != nil {
		return nil, err
	}
	probes := slices.DeleteFunc(withKeywords(a.Probes), func(p probe) bool { return p.User == groupReader || p.User == sociableUser })
	if len(probes) == 0 {
		return nil, errors.New("no message to search for: give text in Chinese, Japanese or Korean")
	}
	figures := []result.Figure{
		{Name: "Timeline rows", Unit: "rows", Ours: result.Series{float64(a.Tally.Deliveries)}},
		{Name: "Load through the sink", Unit: rowsASecond, Ours: result.Series{a.LoadRate}},
	}
	asked := 0
	for line, e := range endpoints(probe{}) {
		medians, err := l.repeat(strings.ToLower(e.name)+", ms", func(int) (float64, error) {
			var times result.Series
			for began := time.Now(); len(times) < l.scaled(endpointRequests, 2) && time.Since(began) < endpointTime; asked++ {
				p := probes[asked%len(probes)]
				took, err := l.timeEndpoint(ctx, install, query.URL(), endpoints(p)[line], p.User)
				if err != nil {
					return 0, err
				}
				times = append(times, milliseconds(took))
			}
			return times.Median(), nil
		})
		if err != nil {
			return nil, err
		}
		figures = append(figures, result.Figure{Name: e.name, Unit: "ms", Ours: medians})
	}
	return figures, nil
}

// largeAgainstSmall leaves alone a figure that has a target of its own.
func largeAgainstSmall(sizes [len(wideSizes)][]result.Figure) []result.Figure {
	small, large := sizes[0], sizes[1]
	for i := range large {
		if large[i].AtMost == 0 {
			large[i].Against, large[i].Theirs = smallArchive, small[i].Ours
		}
	}
	return large
}
