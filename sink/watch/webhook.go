package watch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/arrival"
	"wfarchive/schema"
)

const (
	noticesPerCall = 100
	callTimeout    = 10 * time.Second
	// rememberFor outlasts the second reading of an arrival.
	rememberFor = 10 * time.Minute
)

// Webhook is an address that hears of flagged messages. It may hold a secret, so no error quotes it.
type Webhook struct {
	address string
	client  *http.Client
}

// NewWebhook checks an address.
func NewWebhook(address string) (*Webhook, error) {
	address = strings.TrimSpace(address)
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, errors.New("watch_webhook must be an address such as https://host/path")
	}
	// A redirect would turn the call into a GET with no news, which may well succeed.
	refuseRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Webhook{address, &http.Client{Timeout: callTimeout, CheckRedirect: refuseRedirect}}, nil
}

// notice names a message as the auditors' API does. A watch word is a part of its text, and is left out.
type notice struct {
	Mid        int64     `json:"mid,string"`
	MessageDt  time.Time `json:"messageDt"`
	SenderID   string    `json:"senderId"`
	ConvType   int32     `json:"convType"`
	ConvTarget string    `json:"convTarget"`
}

func (w *Webhook) call(ctx context.Context, bodies []*schema.Body) error {
	notices := make([]notice, len(bodies))
	for i, b := range bodies {
		notices[i] = notice{b.Mid, schema.MidTime(b.Mid).UTC(), b.Sender, b.ConvType, b.ConvTarget}
	}
	news, err := json.Marshal(map[string]any{"flagged": notices})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.address, bytes.NewReader(news))
	if err != nil {
		return errors.Unwrap(err)
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := w.client.Do(request)
	if err != nil {
		return fmt.Errorf("call watch_webhook: %w", errors.Unwrap(err))
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("watch_webhook answered with status %d", reply.StatusCode)
	}
	return nil
}

// notifier follows arrivals apart from the watcher, so a webhook that is down holds up no flag and misses none.
type notifier struct {
	Settings
	store    *archive.Archive
	follower arrival.Follower
	// told spares the webhook repeats, but for those after a restart.
	told map[news]time.Time
	// refused is the call that failed last. Until it goes through, nothing is read again.
	refused []hit
}

// news tells a message's hits apart, so that an edit which adds a word counts.
type news struct {
	mid   int64
	words string
}

func (h hit) news() news { return news{h.body.Mid, strings.Join(h.words, "\n")} }

func newNotifier(store *archive.Archive, s Settings) *notifier {
	n := &notifier{Settings: s, store: store, told: map[news]time.Time{}}
	n.follower = arrival.Follower{Archive: store, Key: "watch_webhook", SkipHistory: true, Read: func(ctx context.Context, condition string) error {
		return scan(ctx, store, s.Words.list.Load(), condition, func(hits []hit) error { return n.tell(ctx, hits) })
	}}
	return n
}

func (n *notifier) step(ctx context.Context) error {
	if n.Words.list.Load() == nil {
		return nil
	}
	if n.refused != nil {
		if err := n.tellOnce(ctx, n.refused); err != nil {
			return err
		}
	}
	if err := n.follower.Step(ctx, ""); err != nil {
		return err
	}
	maps.DeleteFunc(n.told, func(_ news, at time.Time) bool { return time.Since(at) > rememberFor })
	return nil
}

func (n *notifier) tell(ctx context.Context, hits []hit) error {
	listed := map[news]bool{}
	hits = slices.DeleteFunc(hits, func(h hit) bool {
		_, told := n.told[h.news()]
		repeat := told || listed[h.news()]
		listed[h.news()] = true
		return repeat
	})
	// Whoever hears of a message may ask for it at once, ahead of the watcher.
	if err := saveFlags(ctx, n.store, hits); err != nil {
		return err
	}
	for some := range slices.Chunk(hits, noticesPerCall) {
		if err := n.tellOnce(ctx, some); err != nil {
			n.refused = some
			return err
		}
	}
	return nil
}

func (n *notifier) tellOnce(ctx context.Context, hits []hit) error {
	inForce, err := n.store.Rules(ctx)
	if err != nil {
		return err
	}
	bodies := make([]*schema.Body, len(hits))
	for i, h := range hits {
		bodies[i] = h.body
	}
	if bodies, err = n.store.WithoutRemoved(ctx, inForce, bodies); err == nil && len(bodies) > 0 {
		err = n.Webhook.call(ctx, bodies)
	}
	if err != nil {
		return err
	}
	n.refused = nil
	for _, h := range hits {
		n.told[h.news()] = time.Now()
	}
	return nil
}
