// Package query is the HTTP API that serves the archive to Wildfire's apps.
package query

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"wfarchive/internal/archive"
	"wfarchive/internal/im"
	"wfarchive/internal/localcache"
	"wfarchive/internal/media"
	"wfarchive/internal/media/link"
	"wfarchive/internal/web"
	"wfarchive/query/cache"
	"wfarchive/query/download"
	"wfarchive/query/history"
	"wfarchive/query/wire"
)

const (
	defaultUserRate    = 200
	defaultConcurrency = 32
	// Android gives up after 10 s.
	defaultTimeout = 8 * time.Second
)

//go:embed openapi.yaml
var openAPI []byte

// Options configures the API. Each zero value is a safe default.
type Options struct {
	Archive *archive.Archive
	// RedisURL names the cache that all nodes share. It implies LocalCache.
	RedisURL string
	// LocalCache keeps what was read in this process.
	LocalCache bool
	// IMURL and IMSecret name the IM server's admin API. Without it, user endpoints refuse.
	IMURL, IMSecret string
	// Chatrooms lets every user read every chatroom.
	Chatrooms bool
	// Files, if set, are served by link. With PublicURL, the archive's address as the apps reach it, replies hold such links.
	Files     *media.Library
	PublicURL string
	// UserRate is the requests a second that one user may make of this node. Negative means no limit.
	UserRate float64
	// Concurrency is how many requests may read the archive at once.
	Concurrency int
	// Timeout is the deadline of a request.
	Timeout time.Duration
}

type service struct {
	im      *im.Client
	feed    *cache.Feed
	history *history.Store
	replies *localcache.Cache[replyKey, *cachedReply]
	rates   *userRates
	slots   *slots
	timeout time.Duration

	files     *media.Library
	publicURL string
}

// New mounts the API on app. Its background work ends with ctx.
func New(ctx context.Context, app *web.App, options Options) (err error) {
	if options.Concurrency < 0 || options.Timeout < 0 {
		return errors.New("the concurrency and the timeout of queries must be positive")
	}
	s := &service{
		rates:   newUserRates(cmp.Or(options.UserRate, defaultUserRate)),
		slots:   newSlots(cmp.Or(options.Concurrency, defaultConcurrency)),
		timeout: cmp.Or(options.Timeout, defaultTimeout),
	}
	if options.IMURL != "" {
		if s.im, err = im.New(options.IMURL, options.IMSecret); err != nil {
			return err
		}
	}
	var shared *cache.Shared
	if options.RedisURL != "" {
		if shared, err = cache.NewShared(ctx, options.RedisURL); err != nil {
			return err
		}
	}
	cached := options.LocalCache || shared != nil
	if cached {
		s.replies = cache.NewLocal[replyKey, *cachedReply](maxReplyBytes)
	}
	s.feed = cache.Follow(ctx, options.Archive)
	s.history = history.New(history.Options{
		Archive: options.Archive, Feed: s.feed, IM: s.im, Cached: cached, Shared: shared, Chatrooms: options.Chatrooms,
	})
	if cached {
		s.feed.OnRemoval(ctx, s.timeout, func(view *cache.View) error {
			s.replies.InvalidateAll()
			return s.history.Forget(ctx, view)
		})
	}

	for path, answer := range map[string]endpoint{
		"/api/messages/fetch":        messages{}.answer,
		"/api/messages/search":       messages{search: true}.answer,
		"/api/group-messages/fetch":  messages{group: true}.answer,
		"/api/group-messages/search": messages{group: true, search: true}.answer,
		"/api/conversations/list":    conversations,
	} {
		app.Router.Post(path, func(c *fiber.Ctx) error { return s.serve(c, path, answer) })
	}
	if s.files = options.Files; s.files != nil {
		s.publicURL = strings.TrimRight(options.PublicURL, "/")
		download.Gate{Library: s.files, Route: link.UserRoute, Admit: s.admitDownload, Shows: s.showsFile}.Mount(ctx, app)
	}
	return app.Describe("/api/openapi.json", openAPI)
}

const (
	maxReplyBytes = 32 << 20
	// maxCachedReply keeps one huge page from pushing all others out.
	maxCachedReply = 1 << 20
	// A request waits for its turn for this fraction of its time.
	waitFraction = 4
)

var (
	replyTally = cache.NewTally("reply")
	answers    = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "wfarchive_cache_requests_total",
		Help: "Requests answered for users: hit if the cache alone answered, miss if ClickHouse was read.",
	}, []string{"result"})
	hits, misses = answers.WithLabelValues("hit"), answers.WithLabelValues("miss")
)

// endpoint answers one user's request with the envelope's data.
type endpoint func(reading *history.Reading, user string, request *fields, render renderer) (any, error)

// renderer gives messages the form that the apps read.
type renderer func([]history.Message) ([]wire.Message, error)

// replyKey holds a request as it was sent, so that a hit needs no parsing.
type replyKey struct{ path, user, body string }

type cachedReply struct {
	encoded []byte
	basis   history.Basis
	keySize int
}

func (r *cachedReply) Size() int   { return r.keySize + cap(r.encoded) }
func (r *cachedReply) Empty() bool { return false }

func (s *service) serve(c *fiber.Ctx, path string, answer endpoint) error {
	arrived := time.Now()
	user, err := s.authenticate(c)
	if err != nil {
		return err
	}
	if err := s.rates.allow(user); err != nil {
		return err
	}
	if mediaType, _, _ := strings.Cut(c.Get(fiber.HeaderContentType), ";"); !strings.EqualFold(strings.TrimSpace(mediaType), fiber.MIMEApplicationJSON) {
		return web.Fail(fiber.StatusUnsupportedMediaType, "send Content-Type: application/json")
	}
	// The raw body: decompressing it would get around the limit on its size.
	key := replyKey{path, user, string(c.BodyRaw())}
	if encoded := s.recall(key); encoded != nil {
		return web.Send(c, encoded)
	}
	ctx, cancel := context.WithDeadline(context.Background(), arrived.Add(s.timeout))
	defer cancel()
	encoded, err := s.compute(ctx, key, answer)
	if err != nil {
		return explain(ctx, err)
	}
	return web.Send(c, encoded)
}

func (s *service) recall(key replyKey) []byte {
	if s.replies == nil {
		return nil
	}
	reply, found := s.replies.GetIfPresent(key)
	if view := s.feed.Current(); !found || view == nil || !reply.basis.Holds(view) {
		replyTally.Miss.Inc()
		return nil
	}
	replyTally.Local.Inc()
	hits.Inc()
	return reply.encoded
}

func (s *service) compute(ctx context.Context, key replyKey, answer endpoint) ([]byte, error) {
	request, err := parseFields(key.body)
	if err != nil {
		return nil, err
	}
	free, err := s.slots.take(ctx, key.user, strings.HasSuffix(key.path, "/search"), s.timeout/waitFraction)
	if err != nil {
		return nil, web.Unavailable("the server is busy: try again", nil)
	}
	defer free()
	reading, err := s.history.Read(ctx, key.user)
	if err != nil {
		return nil, err
	}
	data, err := answer(reading, key.user, request, func(found []history.Message) ([]wire.Message, error) {
		return s.render(ctx, reading, key.user, found)
	})
	if err != nil {
		return nil, err
	}
	encoded, err := web.Encode(data)
	if err != nil {
		return nil, err
	}
	if reading.Queries.Load() == 0 {
		hits.Inc()
	} else {
		misses.Inc()
	}
	if reading.Basis.Traceable && len(encoded) <= maxCachedReply {
		s.replies.Set(key, &cachedReply{encoded, reading.Basis, len(key.user) + len(key.body)})
	}
	return encoded, nil
}

// explain turns a failure of a server behind the API into a 503, which a
// client cannot mistake for a refusal or for the end of history.
func explain(ctx context.Context, err error) error {
	if refusal, ok := errors.AsType[*web.Error](err); ok {
		return refusal
	}
	if _, ok := errors.AsType[*im.Error](err); ok {
		return web.Unavailable("the IM server does not answer", err)
	}
	return web.ArchiveOutage(ctx, err)
}
