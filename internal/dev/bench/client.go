package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/goccy/go-json"
	"github.com/valyala/fasthttp"

	"wfarchive/internal/dev/rig"
)

// The client shares its cores with the servers, so it must cost far less than they do.
var client = &fasthttp.Client{ReadTimeout: time.Minute}

// call is one request. With no body it is a GET.
type call struct {
	url, authCode, adminToken string
	body                      []byte
}

// do hands over the body of a 200 reply, which is valid until use returns.
func (c call) do(ctx context.Context, use func(body []byte) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	request, response := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
	defer fasthttp.ReleaseRequest(request)
	defer fasthttp.ReleaseResponse(response)
	request.SetRequestURI(c.url)
	if c.body != nil {
		request.Header.SetMethod(fasthttp.MethodPost)
		request.Header.SetContentType("application/json")
		request.SetBodyRaw(c.body)
	}
	if c.authCode != "" {
		request.Header.Set("authCode", c.authCode)
	}
	if c.adminToken != "" {
		request.Header.Set("Authorization", "Bearer "+c.adminToken)
	}
	if err := client.Do(request, response); err != nil {
		return err
	}
	if response.StatusCode() != fasthttp.StatusOK {
		return fmt.Errorf("%s answered %d: %.500s", c.url, response.StatusCode(), response.Body())
	}
	return use(response.Body())
}

// pageCall carries a fresh authCode, as every request of the apps does.
func (l *lab) pageCall(url, user string, request rig.Request) call {
	path := "/api/messages/fetch"
	if request.Keyword != "" {
		path = "/api/messages/search"
	}
	body, _ := json.Marshal(request) // Strings and numbers cannot fail.
	return call{url: url + path, authCode: l.im.AuthCode(user), body: body}
}

type page struct {
	// mids has one entry for each message or conversation.
	mids    []int64
	hasMore bool
	next    int64
	// took ends when the reply has arrived, before it is parsed.
	took time.Duration
}

func (c call) page(ctx context.Context) (p page, err error) {
	type message struct{ Mid int64 }
	var envelope struct {
		Code    int
		Message string
		Data    struct {
			Messages      []message
			Conversations []struct{ LastMessage message }
			HasMore       bool
			NextStartMid  int64
		}
	}
	began := time.Now()
	err = c.do(ctx, func(body []byte) error {
		p.took = time.Since(began)
		return json.Unmarshal(body, &envelope)
	})
	if err == nil && envelope.Code != 0 {
		err = fmt.Errorf("%s answered code %d: %s", c.url, envelope.Code, envelope.Message)
	}
	for _, message := range envelope.Data.Messages {
		p.mids = append(p.mids, message.Mid)
	}
	for _, conversation := range envelope.Data.Conversations {
		p.mids = append(p.mids, conversation.LastMessage.Mid)
	}
	p.hasMore, p.next = envelope.Data.HasMore, envelope.Data.NextStartMid
	return p, err
}

func (l *lab) fetch(ctx context.Context, url, user string, request rig.Request) (page, error) {
	return l.pageCall(url, user, request).page(ctx)
}
