// Package fetch downloads the files that messages name. A URL is its sender's text,
// so no request goes anywhere but under the operator's prefixes.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/time/rate"
)

const (
	maxRedirects      = 5
	requestsPerSecond = 200
	// chunk is the most that one read takes, and so the burst of the rate limit.
	chunk = 32 << 10
)

// Limits bound the downloads. Each zero value is the default.
type Limits struct {
	// Bytes is the size of one file: 8 GiB, twice what Wildfire allows.
	Bytes int64
	// Silence is how long the store may send nothing: 30 seconds.
	Silence time.Duration
	// Time is how long the store may take over one file, waits for the rate limit apart: 6 hours.
	Time time.Duration
	// BytesPerSecond is shared by all downloads. There is no limit by default.
	BytesPerSecond float64
}

// Kind says what a failure means for the file.
type Kind int

const (
	// Outage is a failure of the store or the network, which says nothing of the file.
	Outage Kind = iota
	// Gone means that the store says it has no such file.
	Gone
	// Refused means that the store will not give the file, or that a limit forbids it.
	Refused
)

// Error never quotes the URL, which holds a file's name.
type Error struct {
	Kind   Kind
	Reason string
}

func (e *Error) Error() string { return e.Reason }

var (
	errOutside   = &Error{Refused, "it is not under media_from"}
	errRedirect  = &Error{Refused, "it redirects to a place that is not under media_from"}
	errRedirects = &Error{Refused, "it redirects too often"}
	errTooLarge  = &Error{Refused, "it is too large"}
	errTooSlow   = &Error{Outage, "the media store is too slow"}
)

// Fetcher is safe for concurrent use.
type Fetcher struct {
	Prefixes
	limits          Limits
	transport       *http.Transport
	requests, bytes *rate.Limiter
}

// New returns a Fetcher.
func New(from Prefixes, limits Limits) *Fetcher {
	limits.Bytes = cmp.Or(limits.Bytes, 8<<30)
	limits.Silence = cmp.Or(limits.Silence, 30*time.Second)
	limits.Time = cmp.Or(limits.Time, 6*time.Hour)
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = limits.Silence
	transport.MaxIdleConnsPerHost = 16
	return &Fetcher{
		Prefixes: from, limits: limits, transport: transport,
		requests: rate.NewLimiter(requestsPerSecond, requestsPerSecond),
		bytes:    rate.NewLimiter(cmp.Or(rate.Limit(limits.BytesPerSecond), rate.Inf), chunk),
	}
}

// Open begins a download. Its errors, and those of reading, are an *Error.
func (f *Fetcher) Open(ctx context.Context, text string) (io.ReadCloser, error) {
	failure := errOutside
	for i, address := range readings(text) {
		body, err := f.open(ctx, address)
		switch {
		case err == nil:
			return body, nil
		case err.Kind == Outage || i == 0 && err == errOutside:
			return nil, err
		case i == 0:
			failure = err
		}
	}
	return nil, failure
}

func (f *Fetcher) open(ctx context.Context, address *url.URL) (io.ReadCloser, *Error) {
	if f.over(address) == nil {
		return nil, errOutside
	}
	ctx, cancel := context.WithCancelCause(ctx)
	response, err := f.follow(ctx, address) //nolint:bodyclose // the download closes it
	if err != nil {
		cancel(nil)
		return nil, err
	}
	d := &download{fetcher: f, ctx: ctx, cancel: cancel, body: response.Body, bytesLeft: f.limits.Bytes, timeLeft: f.limits.Time}
	if err := f.judge(response); err != nil {
		_ = d.Close()
		return nil, err
	}
	return d, nil
}

// follow judges each redirect as it did the first address.
func (f *Fetcher) follow(ctx context.Context, address *url.URL) (*http.Response, *Error) {
	for range maxRedirects + 1 {
		if err := f.requests.Wait(ctx); err != nil {
			return nil, outage(err)
		}
		request := &http.Request{Method: http.MethodGet, URL: address, Header: http.Header{"User-Agent": {"wfarchive"}}}
		response, err := f.transport.RoundTrip(request.WithContext(ctx))
		if err != nil {
			return nil, outage(err)
		}
		next, err := response.Location()
		if response.StatusCode/100 != 3 || err != nil {
			return response, nil
		}
		_ = response.Body.Close()
		if address = normalise(next.String()); f.over(address) == nil {
			return nil, errRedirect
		}
	}
	return nil, errRedirects
}

func (f *Fetcher) judge(response *http.Response) *Error {
	status := response.StatusCode
	reason := fmt.Sprintf("the media store answered %d", status)
	switch {
	case status == http.StatusOK && response.ContentLength > f.limits.Bytes:
		return errTooLarge
	case status == http.StatusOK:
		return nil
	case status == http.StatusNotFound || status == http.StatusGone:
		return &Error{Gone, reason}
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		return &Error{Outage, reason}
	default:
		return &Error{Refused, reason}
	}
}

// outage leaves out the addresses of a connection, so that like failures read alike.
func outage(err error) *Error {
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		err = failed.Err
	}
	return &Error{Outage, err.Error()}
}

// download applies the limits while a file is read.
type download struct {
	fetcher   *Fetcher
	ctx       context.Context
	cancel    context.CancelCauseFunc
	body      io.ReadCloser
	bytesLeft int64
	timeLeft  time.Duration
}

func (d *download) Read(into []byte) (int, error) {
	began := time.Now()
	timer := time.AfterFunc(min(d.fetcher.limits.Silence, d.timeLeft), func() { d.cancel(errTooSlow) })
	n, err := d.body.Read(into[:min(len(into), chunk)])
	timer.Stop()
	d.timeLeft -= time.Since(began)
	d.bytesLeft -= int64(n)
	if d.bytesLeft < 0 {
		return 0, errTooLarge
	}
	if err != nil && err != io.EOF {
		return n, outage(cmp.Or(context.Cause(d.ctx), err))
	}
	if err := d.fetcher.bytes.WaitN(d.ctx, n); err != nil {
		return n, outage(cmp.Or(context.Cause(d.ctx), err))
	}
	return n, err
}

func (d *download) Close() error {
	defer d.cancel(nil)
	return d.body.Close()
}
