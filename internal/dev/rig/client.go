package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

var httpClient = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// call returns the body of a 200 reply.
func call(ctx context.Context, method, url string, headers map[string]string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %s: %s", url, response.Status, reply)
	}
	return reply, err
}

// Get returns the body of a 200 reply from a path, with a bearer token if one is given.
func (n Node) Get(ctx context.Context, path, token string) ([]byte, error) {
	headers := map[string]string{}
	if token != "" {
		headers["Authorization"] = "Bearer " + token
	}
	return call(ctx, http.MethodGet, n.URL()+path, headers, nil)
}

// Stage returns the state of ingest or the sink, and its reason, from the health probe.
func (n Node) Stage(ctx context.Context, name string) (state, reason string, err error) {
	reply, err := n.Get(ctx, "/api/health/detail", "")
	var detail struct {
		Sync struct {
			Stages []struct{ Name, State, Reason string }
		}
	}
	if json.Unmarshal(reply, &detail) == nil {
		for _, stage := range detail.Sync.Stages {
			if stage.Name == name {
				return stage.State, stage.Reason, nil
			}
		}
	}
	return "", "", fmt.Errorf("the health probe shows no stage %s: %w", name, err)
}

// Request is the body of a fetch or a search. A nil ConvLine asks for all lines.
type Request struct {
	ConvType   *int32 `json:"convType,omitempty"`
	ConvTarget string `json:"convTarget,omitempty"`
	ConvLine   *int32 `json:"convLine"`
	StartMid   int64  `json:"startMid,omitempty"`
	Limit      int    `json:"limit,omitempty"`
	Keyword    string `json:"keyword,omitempty"`
}

// Page is the data of a reply.
type Page struct {
	Messages     []Message
	HasMore      bool
	NextStartMid int64
}

// Message is one message of a page.
type Message struct {
	Mid                                 int64
	ConvType, ConvLine, ContentType     int32
	ConvTarget, SenderID, SearchableKey string
	Payload                             struct {
		SearchableContent, Content, RemoteMediaURL, Extra string
		BinaryContent                                     []byte
	}
}

// Fetch asks for a page as the apps do, or searches if the request has a keyword.
func (n Node) Fetch(ctx context.Context, authCode string, request Request) (Page, error) {
	path := "/api/messages/fetch"
	if request.Keyword != "" {
		path = "/api/messages/search"
	}
	body, err := json.Marshal(request)
	if err != nil {
		return Page{}, err
	}
	reply, err := call(ctx, http.MethodPost, n.URL()+path, map[string]string{"authCode": authCode, "Content-Type": "application/json"}, body)
	if err != nil {
		return Page{}, err
	}
	var envelope struct {
		Code    int
		Message string
		Data    Page
	}
	if err = json.Unmarshal(reply, &envelope); err == nil && envelope.Code != 0 {
		err = fmt.Errorf("code %d: %s", envelope.Code, envelope.Message)
	}
	return envelope.Data, err
}

// FetchAll scrolls back through every page.
func (n Node) FetchAll(ctx context.Context, authCode string, request Request) ([]Message, error) {
	return n.scroll(ctx, func() string { return authCode }, request)
}

// scroll asks for a code before each page, since a long history outlasts one.
func (n Node) scroll(ctx context.Context, authCode func() string, request Request) (messages []Message, err error) {
	for {
		page, err := n.Fetch(ctx, authCode(), request)
		messages = append(messages, page.Messages...)
		if err != nil || !page.HasMore {
			return messages, err
		}
		request.StartMid = page.NextStartMid
	}
}
