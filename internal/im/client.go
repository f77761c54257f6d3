// Package im asks Wildfire's admin API who a caller is and which groups they are in.
package im

import (
	"bytes"
	"context"
	"crypto/sha1" //nolint:gosec // Wildfire signs admin calls with SHA-1.
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"wfarchive/internal/serverurl"
)

const (
	callTimeout = 3 * time.Second
	// All admin callers share the IM server's rate limit.
	maxConnections = 32
	maxReply       = 4 << 20
)

// Wildfire's reply codes.
const (
	codeBadAuthCode  = 6
	codeSignExpired  = 243
	codeBadSignature = 244
	codeRateLimited  = 250
	codeBadParameter = 251
	codeNotFound     = 253
)

// Error means that the IM server gave no usable answer, which says nothing about the caller.
type Error struct {
	Path string
	// Status is the HTTP status and Code is Wildfire's. Each is 0 if none came.
	Status, Code int
	Cause        error
}

func (e *Error) Error() string {
	var problem string
	switch {
	case e.Cause != nil:
		problem = e.Cause.Error()
	case e.Code == codeBadSignature:
		problem = "the secret is wrong: set WFARCHIVE_IM_SECRET to the IM server's http.admin.secret_key"
	case e.Code == codeSignExpired:
		problem = "the clocks differ by hours: set the clock of this host or of the IM server"
	case e.RateLimited():
		problem = "too many calls: raise the IM server's http.admin.rate_limit"
	default:
		problem = fmt.Sprintf("HTTP status %d, code %d", e.Status, e.Code)
	}
	return "IM admin API " + e.Path + ": " + problem
}

func (e *Error) Unwrap() error { return e.Cause }

// RateLimited reports whether the IM server was too busy to look at the call.
func (e *Error) RateLimited() bool { return e.Code == codeRateLimited }

// Client calls the admin API, and remembers each answer for less than 30 s.
// It is safe for concurrent use.
type Client struct {
	base   *url.URL
	secret string
	http   *http.Client

	gate       *gate
	users      *memo[string, string]
	members    *memo[membership, *member]
	groups     *memo[string, *group]
	userGroups *memo[string, []string]
}

// New prepares a client, and calls nothing.
func New(adminURL, secret string) (*Client, error) {
	base, params, err := serverurl.Parse(adminURL)
	if err != nil {
		return nil, fmt.Errorf("bad IM admin URL: %w", err)
	}
	if base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("bad IM admin URL: write WFARCHIVE_IM_ADMIN_URL as http://host:18080")
	}
	if secret == "" {
		return nil, errors.New("the IM admin API needs its secret: set WFARCHIVE_IM_SECRET to the IM server's http.admin.secret_key")
	}
	secure, err := serverurl.TLSConfig(params)
	if err != nil {
		return nil, fmt.Errorf("bad IM admin URL: %w", err)
	}
	if secure != nil && base.Scheme != "https" {
		return nil, errors.New("bad IM admin URL: its tls parameters need https://")
	}
	base.RawQuery = params.Encode()
	c := &Client{base: base, secret: secret, gate: newGate(), http: &http.Client{
		Timeout:   callTimeout,
		Transport: &http.Transport{MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: maxConnections, IdleConnTimeout: time.Minute, TLSClientConfig: secure},
		// A signature opens the whole admin API, so it goes to no other address.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	c.users, c.members = newMemo(c.askUserAtGate), newMemo(c.askMember)
	c.groups, c.userGroups = newMemo(c.askGroup), newMemo(c.askUserGroups)
	return c, nil
}

// call returns nil, and no error, when the IM server answers that there is no such thing.
func call[T any](ctx context.Context, c *Client, path string, arguments map[string]string) (*T, error) {
	response, err := c.post(ctx, path, arguments)
	if err != nil {
		return nil, &Error{Path: path, Cause: err}
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, &Error{Path: path, Status: response.StatusCode}
	}
	var reply struct {
		Code   *int
		Result *T
	}
	text, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err != nil {
		return nil, &Error{Path: path, Cause: err}
	}
	if json.Unmarshal(text, &reply) != nil || reply.Code == nil {
		return nil, &Error{Path: path, Cause: errors.New("the reply is not Wildfire's: point WFARCHIVE_IM_ADMIN_URL at the admin port")}
	}
	switch *reply.Code {
	case 0:
		return reply.Result, nil
	case codeBadAuthCode, codeBadParameter, codeNotFound:
		return nil, nil
	default:
		return nil, &Error{Path: path, Status: response.StatusCode, Code: *reply.Code}
	}
}

func (c *Client) post(ctx context.Context, path string, arguments map[string]string) (*http.Response, error) {
	body, err := json.Marshal(arguments)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.base.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	nonce, timestamp := strconv.Itoa(int(rand.Int32())), strconv.FormatInt(time.Now().UnixMilli(), 10)
	sign := sha1.Sum([]byte(nonce + "|" + c.secret + "|" + timestamp)) //nolint:gosec // As above.
	request.Header = http.Header{
		"Content-Type": {"application/json; charset=utf-8"},
		"nonce":        {nonce}, "timestamp": {timestamp}, "sign": {hex.EncodeToString(sign[:])},
		// Every call only reads. This unsent entry lets net/http repeat one that met a closed idle connection.
		"Idempotency-Key": nil,
	}
	return c.http.Do(request)
}
