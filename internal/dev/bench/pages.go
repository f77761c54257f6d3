package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"wfarchive/internal/dev/bench/original"
	"wfarchive/internal/dev/bench/result"
	"wfarchive/internal/dev/rig"
	"wfarchive/internal/im"
)

const (
	asShipped = "the original as shipped (reconstruction)"
	asTuned   = "the original, tuned (reconstruction)"

	requestsARepeat = 90
	warmUpRequests  = 5

	scrollConversations, scrollPages, scrollClients = 60, 10, 4
)

func (l *lab) measureDisk(ctx context.Context) ([]result.Figure, error) {
	a, err := l.referenceArchive(ctx)
	if err != nil {
		return nil, err
	}
	stored, err := l.openArchive(ctx, a.URL())
	if err != nil {
		return nil, err
	}
	var ours, shipped, tuned float64
	err = stored.QueryRow(ctx, `SELECT sumIf(bytes_on_disk, database = currentDatabase()) / 1e6,
		sumIf(bytes_on_disk, database = ?) / 1e6, sumIf(bytes_on_disk, database = ?) / 1e6 FROM system.parts WHERE active`,
		original.Shipped.Name, original.Tuned.Name).Scan(&ours, &shipped, &tuned)
	const name = "Disk, indexes included"
	return []result.Figure{
		{Name: name, Unit: "MB", Ours: result.Series{ours}, Against: asShipped, Theirs: result.Series{shipped}, Inverse: true, AtLeast: 8},
		{Name: name, Unit: "MB", Ours: result.Series{ours}, Against: asTuned, Theirs: result.Series{tuned}, Inverse: true},
		{Name: "Disk for a message with its timeline rows", Unit: "bytes", Ours: result.Series{ours * 1e6 / float64(a.Tally.Messages)}},
	}, err
}

// serveOriginal returns the address of the original's API, on an archive's server.
func (l *lab) serveOriginal(a loaded, layout original.Layout) (url string, err error) {
	people, err := im.New(l.im.URL, l.im.Secret)
	if err != nil {
		return "", err
	}
	tables, err := original.Connect(databaseURL(a.Server, layout.Name), layout)
	if err != nil {
		return "", err
	}
	l.closeLater(tables.Close)
	server := httptest.NewServer(tables.Handler(people))
	l.cleanups = append(l.cleanups, server.Close)
	return server.URL, nil
}

// startUncachedQuery starts a lone query node with no Redis, which caches nothing.
func (l *lab) startUncachedQuery(ctx context.Context, a loaded) (rig.Node, error) {
	return l.start(ctx, l.newInstall(ctx, a.URL()), "query")
}

// timePages returns each repeat's median milliseconds on each server. The
// servers take each request in turn, must agree, and get no request twice.
func (l *lab) timePages(ctx context.Context, probes []probe, requests int, ask func(probe) rig.Request, urls ...string) ([]result.Series, error) {
	each := l.scaled(requests, 3)
	if len(probes) < warmUpRequests+each*l.Repeats {
		return nil, errors.New("too few messages to ask for: lower the repeats, or give text in Chinese, Japanese or Korean")
	}
	medians, times := make([]result.Series, len(urls)), make([]result.Series, len(urls))
	for n, p := range probes[:warmUpRequests+each*l.Repeats] {
		request := ask(p)
		var first []int64
		for i, url := range urls {
			page, err := l.fetch(ctx, url, p.User, request)
			switch {
			case err != nil:
				return nil, err
			case len(page.mids) == 0 || request.StartMid > 0 && page.mids[0] != p.Mid:
				return nil, fmt.Errorf("%+v got %v", p, page.mids)
			case i == 0:
				first = page.mids
			case !slices.Equal(page.mids, first):
				return nil, fmt.Errorf("%+v got %v from one server and %v from another", p, first, page.mids)
			}
			if n >= warmUpRequests {
				times[i] = append(times[i], milliseconds(page.took))
			}
			if len(times[i]) == each {
				medians[i], times[i] = append(medians[i], times[i].Median()), nil
			}
		}
	}
	return medians, nil
}

func withKeywords(probes []probe) []probe {
	return slices.DeleteFunc(slices.Clone(probes), func(p probe) bool { return p.Keyword == "" })
}

// measurePages is judged on a million messages, the size that its targets are set for.
func (l *lab) measurePages(ctx context.Context) ([]result.Figure, error) {
	a, err := l.archiveBesideOriginal(ctx, millionMessages, original.Shipped)
	if err != nil {
		return nil, err
	}
	return l.comparePages(ctx, a, original.Shipped)
}

func (l *lab) measureSmallPages(ctx context.Context) (figures []result.Figure, err error) {
	a, err := l.referenceArchive(ctx)
	if err == nil {
		figures, err = l.comparePages(ctx, a, original.Shipped, original.Tuned)
	}
	for i := range figures {
		figures[i].Name, figures[i].AtLeast = figures[i].Name+", 200,000 messages", 0
	}
	return figures, err
}

func (l *lab) comparePages(ctx context.Context, a loaded, layouts ...original.Layout) (figures []result.Figure, err error) {
	query, err := l.startUncachedQuery(ctx, a)
	if err != nil {
		return nil, err
	}
	urls := []string{query.URL()}
	for _, layout := range layouts {
		url, err := l.serveOriginal(a, layout)
		if err != nil {
			return nil, err
		}
		urls = append(urls, url)
	}
	for _, kind := range []struct {
		name    string
		probes  []probe
		ask     func(probe) rig.Request
		atLeast float64
	}{
		{"Uncached fetch in a conversation", a.Probes, probe.pageAt, 6},
		{"Uncached search in a conversation", withKeywords(a.Probes), probe.search, 6},
		{"Uncached fetch across conversations", a.Probes, probe.pageAcross, 3},
		{"Uncached search across conversations", withKeywords(a.Probes), probe.searchAcross, 3},
	} {
		times, err := l.timePages(ctx, kind.probes, requestsARepeat, kind.ask, urls...)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", strings.ToLower(kind.name), err)
		}
		for i, against := range []string{asShipped, asTuned}[:len(layouts)] {
			figures = append(figures, result.Figure{
				Name: kind.name, Unit: "ms", Ours: times[0], Against: against, Theirs: times[1+i], Inverse: true, AtLeast: kind.atLeast,
			})
		}
	}
	return figures, nil
}

// measureScroll has one reader for each conversation, so that nobody gains from another's pages.
func (l *lab) measureScroll(ctx context.Context) ([]result.Figure, error) {
	a, err := l.referenceArchive(ctx)
	if err != nil {
		return nil, err
	}
	tuned, err := l.serveOriginal(a, original.Tuned)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(a.Probes, func(a, b probe) int {
		return cmp.Or(cmp.Compare(b.Depth, a.Depth), cmp.Compare(a.conversation().Target, b.conversation().Target))
	})
	readers := slices.CompactFunc(a.Probes, func(a, b probe) bool { return a.conversation() == b.conversation() })
	timed := l.scaled(scrollConversations, scrollClients)
	readers, warmUp := readers[:timed], readers[timed:timed+scrollClients]

	figure := result.Figure{Name: "Scrolling back 10 pages from a cold cache", Unit: "pages/s", Against: asTuned, AtLeast: 3}
	figure.Ours, err = l.repeat("scrolling, pages/s", func(int) (float64, error) {
		query, err := l.startCachedQuery(ctx, l.newInstall(ctx, a.URL()))
		if err != nil {
			return 0, err
		}
		var rates [2]float64
		var read [2][][]int64
		for i, url := range []string{query.URL(), tuned} {
			// Other conversations open the connections, and leave the timed ones cold.
			if _, _, err := l.scroll(ctx, url, warmUp); err != nil {
				return 0, err
			}
			if rates[i], read[i], err = l.scroll(ctx, url, readers); err != nil {
				return 0, err
			}
		}
		if !slices.EqualFunc(read[0], read[1], slices.Equal) {
			return 0, errors.New("the original shows other messages")
		}
		figure.Theirs = append(figure.Theirs, rates[1])
		return rates[0], nil
	})
	return []result.Figure{figure}, err
}

// scroll returns pages a second, and the mids that each reader got.
func (l *lab) scroll(ctx context.Context, url string, readers []probe) (rate float64, read [][]int64, err error) {
	var clients errgroup.Group
	clients.SetLimit(scrollClients)
	read, began, pages := make([][]int64, len(readers)), time.Now(), 0
	for i, reader := range readers {
		depth := min(scrollPages, (reader.Depth+pageSize-1)/pageSize)
		pages += depth
		clients.Go(func() error {
			request := reader.newestPage()
			for range depth {
				page, err := l.fetch(ctx, url, reader.User, request)
				if err != nil || len(page.mids) == 0 {
					return errors.Join(err, fmt.Errorf("%+v got no page below %d", reader, request.StartMid))
				}
				read[i], request.StartMid = append(read[i], page.mids...), page.next
			}
			return nil
		})
	}
	err = clients.Wait()
	return float64(pages) / time.Since(began).Seconds(), read, err
}
