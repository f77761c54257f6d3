// Package query is the HTTP API that serves the archive to Wildfire's apps.
package query

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/maypok86/otter/v2"

	"wfarchive/internal/archive"
	"wfarchive/internal/im"
	"wfarchive/internal/web"
	"wfarchive/query/cache"
	"wfarchive/query/history"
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
	replies *otter.Cache[replyKey, *cachedReply]
	rates   *userRates
	slots   *slots
	timeout time.Duration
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
	return app.Describe("/api/openapi.json", openAPI)
}
