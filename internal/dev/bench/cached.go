package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"wfarchive/internal/dev/bench/result"
	"wfarchive/internal/dev/rig"
)

const (
	hotPages, hotClients = 100, 16
	hotTime              = 2 * time.Second

	cacheReaders, cacheClients = 2000, 8
	cacheRequestsASecond       = 1000
	cacheSkew                  = 1.1
	cacheWarmUp, cacheTime     = 40 * time.Second, 5 * time.Second
)

// hammer has clients repeat an action for a time, and returns the actions a second.
func hammer(clients int, duration time.Duration, action func(client int) error) (float64, error) {
	var running errgroup.Group
	var done atomic.Int64
	began := time.Now()
	for client := range clients {
		running.Go(func() error {
			for ; time.Since(began) < duration; done.Add(1) {
				if err := action(client); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := running.Wait()
	return float64(done.Load()) / time.Since(began).Seconds(), err
}

func (l *lab) measureHot(ctx context.Context) ([]result.Figure, error) {
	a, err := l.referenceArchive(ctx)
	if err != nil {
		return nil, err
	}
	query, err := l.startCachedQuery(ctx, l.newInstall(ctx, a.URL()))
	if err != nil {
		return nil, err
	}
	probes := a.Probes[:l.scaled(hotPages, 10)]
	calls, replies := make([]call, len(probes)), make([][]byte, len(probes))
	for i, p := range probes {
		calls[i] = l.pageCall(query.URL(), p.User, p.newestPage())
		calls[i].authCode = l.im.AuthCodeValidFor(p.User, time.Hour)
		if page, err := calls[i].page(ctx); err != nil || len(page.mids) == 0 {
			return nil, errors.Join(err, fmt.Errorf("%+v got no page", p))
		}
		err := calls[i].do(ctx, func(body []byte) error {
			replies[i] = bytes.Clone(body)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	expect := func(c call, want []byte) error {
		return c.do(ctx, func(body []byte) error {
			if !bytes.Equal(body, want) {
				return fmt.Errorf("%s changed its reply", c.url)
			}
			return nil
		})
	}
	ping, pong := call{url: query.URL() + "/api/health/ping"}, []byte("pong")
	var rates [3]result.Series
	for range l.Repeats {
		for i, action := range []func(int) error{
			func(int) error { return expect(ping, pong) },
			func(int) error {
				n := rand.N(len(calls))
				return expect(calls[n], replies[n])
			},
			func(int) error {
				n := rand.N(len(calls))
				fresh := calls[n]
				fresh.authCode = l.im.AuthCode(probes[n].User)
				return expect(fresh, replies[n])
			},
		} {
			rate, err := hammer(hotClients, l.scaledTime(hotTime), action)
			if err != nil {
				return nil, err
			}
			rates[i] = append(rates[i], rate)
		}
	}
	const unit, against = "requests/s", "our own /api/health/ping"
	return []result.Figure{
		{Name: "Hot pages, reusing an authCode", Unit: unit, Ours: rates[1], Against: against, Theirs: rates[0], AtLeast: 0.4},
		{Name: "Hot pages, with fresh authCodes", Unit: unit, Ours: rates[2], Against: against, Theirs: rates[0]},
	}, nil
}

// measureCache has readers open a conversation, chosen by Zipf's law, and then
// scroll one page further back as long as a coin says so.
func (l *lab) measureCache(ctx context.Context) ([]result.Figure, error) {
	a, err := l.referenceArchive(ctx)
	if err != nil {
		return nil, err
	}
	live, err := l.startLive(ctx, a.URL(), l.scaled(backgroundRate, 100), nil)
	if err != nil {
		return nil, err
	}
	query, err := l.startCachedQuery(ctx, live.Install)
	if err != nil {
		return nil, err
	}
	readers := a.Probes[:l.scaled(cacheReaders, 20)]
	pace := rate.NewLimiter(rate.Limit(l.scaled(cacheRequestsASecond, 50)), cacheClients)
	var coins [cacheClients]*rand.Rand
	for client := range coins {
		coins[client] = rand.New(rand.NewPCG(l.Seed, uint64(client)))
	}
	visit := func(client int) error {
		coin := coins[client]
		reader := readers[rand.NewZipf(coin, cacheSkew, 1, uint64(len(readers)-1)).Uint64()]
		for request := reader.newestPage(); ; {
			if err := pace.Wait(ctx); err != nil {
				return err
			}
			page, err := l.fetch(ctx, query.URL(), reader.User, request)
			if err != nil || len(page.mids) == 0 {
				return errors.Join(err, fmt.Errorf("%+v got no page", reader))
			}
			if request.StartMid = page.next; !page.hasMore || coin.IntN(2) == 0 {
				return nil
			}
		}
	}
	if _, err := hammer(cacheClients, l.scaledTime(cacheWarmUp), visit); err != nil {
		return nil, err
	}
	var reached result.Series
	hitRates, err := l.repeat("cache hits, %", func(int) (float64, error) {
		before, beforeErr := cacheAnswers(ctx, query)
		began := time.Now()
		_, err := hammer(cacheClients, l.scaledTime(cacheTime), visit)
		after, afterErr := cacheAnswers(ctx, query)
		hits, misses := after["hit"]-before["hit"], after["miss"]-before["miss"]
		reached = append(reached, (hits+misses)/time.Since(began).Seconds())
		return 100 * hits / (hits + misses), errors.Join(beforeErr, err, afterErr)
	})
	if err == nil {
		err = live.finish(ctx)
	}
	return []result.Figure{
		{Name: "Cache hit rate, skewed reads with live writes", Unit: "%", Ours: hitRates, AtLeast: 92},
		{Name: "Reads behind the cache hit rate", Unit: "requests/s", Ours: reached},
	}, err
}

// cacheAnswers returns how many requests were a "hit" and a "miss".
func cacheAnswers(ctx context.Context, query rig.Node) (map[string]float64, error) {
	text, err := query.Get(ctx, "/metrics", "")
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	answers := map[string]float64{}
	for _, metric := range families["wfarchive_cache_requests_total"].GetMetric() {
		answers[metric.GetLabel()[0].GetValue()] = metric.GetCounter().GetValue()
	}
	return answers, err
}
