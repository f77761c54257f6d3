package query_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/dev/sim/imapi"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/internal/ledger"
	"wfarchive/internal/monitor"
	"wfarchive/internal/web"
	"wfarchive/query"
	"wfarchive/query/admin"
	"wfarchive/query/wire"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

const (
	fetch, search           = "/api/messages/fetch", "/api/messages/search"
	groupFetch, groupSearch = "/api/group-messages/fetch", "/api/group-messages/search"
	listPath                = "/api/conversations/list"
	adminToken              = "token-of-the-operator"
	// promised is the time within which every node shows a write.
	promised = time.Second
)

type object = map[string]any

var spring = time.Date(2025, 3, 15, 4, 0, 0, 0, time.UTC)

// nth returns the mid of a message sent n seconds into the tests' history.
func nth(n int) int64 { return wildfiretest.NewMid(spring.Add(time.Duration(n)*time.Second), 1, 1) }

// site is an archive and its IM server. Events collect in pending until flush.
type site struct {
	t       testing.TB
	url     string
	archive *archive.Archive
	im      *imapi.Server
	pending schema.Batch
	version uint64
	codes   sync.Map
}

func newSite(t testing.TB) *site {
	// Without log_queries, system.processes does not show what a statement is.
	s := &site{t: t, url: testenv.ClickHouse(t) + "?log_queries=1", im: imapi.Start("im-secret"), version: 1000}
	t.Cleanup(s.im.Close)
	s.archive = openArchive(t, s.url)
	return s
}

func openArchive(t testing.TB, url string) *archive.Archive {
	store, err := migrate.Open(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

// chat is a message as it was sent.
type chat struct {
	mid            int64
	kind, line     int32
	from, to, text string
	// readers are given a timeline row each. A private chat's are its two users.
	readers                   []string
	super, directed, homeless bool
	recipient                 string
	contentType, expire       int32
}

func (c chat) home() schema.Conversation { return schema.ConversationOf(c.from, c.kind, c.to, c.line) }

func (c chat) owners() []string {
	switch {
	case c.super:
		return []string{""}
	case c.readers == nil && c.kind == wildfire.Private:
		return []string{c.from, c.to}
	default:
		return c.readers
	}
}

func (s *site) next() uint64 { s.version++; return s.version }

func (s *site) putBody(c chat, content *wildfire.MessageContent, deletedAt int64) {
	body := &schema.Body{
		Mid: c.mid, Version: s.next(), ConvType: c.kind, ConvTarget: c.to, ConvLine: c.line,
		Sender: c.from, Recipient: c.recipient, DeletedAt: deletedAt,
	}
	if content != nil {
		data, err := content.MarshalVT()
		require.NoError(s.t, err)
		body.Data, body.SearchableKey = data, content.SearchableContent
	}
	if c.homeless {
		body.ConvTarget = ""
	}
	body.Normalize()
	s.pending.Bodies = append(s.pending.Bodies, body)
}

func (s *site) putText(c chat) {
	s.putBody(c, &wildfire.MessageContent{Type: max(c.contentType, 1), SearchableContent: c.text, ExpireDuration: c.expire}, 0)
}

func (s *site) putRows(c chat, contentType int32, deletedAt int64, owners ...string) {
	for _, owner := range owners {
		row := &schema.Delivery{
			Mid: c.mid, Version: s.next(), ConvType: c.kind, ConvTarget: c.home().Target, ConvLine: c.line,
			User: owner, SuperGroup: owner == "", ContentType: contentType, Directed: c.directed, DeletedAt: deletedAt,
		}
		row.Normalize()
		s.pending.Deliveries = append(s.pending.Deliveries, row)
	}
}

func (s *site) send(chats ...chat) {
	for _, c := range chats {
		s.putText(c)
		s.putRows(c, 1, 0, c.owners()...)
	}
}

func (s *site) putPlaceholder(c chat) {
	extra, err := json.Marshal(object{"s": c.from, "ts": 1, "t": 1, "sc": c.text})
	require.NoError(s.t, err)
	s.putBody(c, nil, 1)
	s.putBody(c, &wildfire.MessageContent{Type: wildfire.RecallType, Content: c.from, Extra: string(extra)}, 0)
}

func (s *site) recall(c chat) {
	s.putPlaceholder(c)
	s.putRows(c, wildfire.RecallType, 0, c.owners()...)
}

// flush writes rows and bodies apart, so that homeless bodies stay so.
func (s *site) flush() {
	require.NoError(s.t, s.archive.Write(s.t.Context(), &schema.Batch{Deliveries: s.pending.Deliveries}))
	require.NoError(s.t, s.archive.Write(s.t.Context(), &schema.Batch{Bodies: s.pending.Bodies}))
	s.pending = schema.Batch{}
}

func (s *site) code(user string) string {
	code, _ := s.codes.LoadOrStore(user, s.im.AuthCodeValidFor(user, time.Hour))
	return code.(string)
}

type syncBuffer struct {
	sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.Lock()
	defer b.Unlock()
	return b.text.String()
}

// node is a running query node. Every reply is checked against the description that it serves.
type node struct {
	*site
	url  string
	spec *openapi3.T
	log  *syncBuffer
}

func (s *site) node(options query.Options) *node {
	n := &node{site: s, log: new(syncBuffer)}
	level := zerolog.DebugLevel
	if _, timed := s.t.(*testing.B); timed {
		level = zerolog.InfoLevel
	}
	ctx, stop := context.WithCancel(zerolog.New(n.log).Level(level).WithContext(s.t.Context()))
	if options.Archive == nil {
		options.Archive = s.archive
	}
	if options.Timeout == 0 {
		// Only the test of the deadline may depend on how busy the machine is.
		options.Timeout = time.Minute
	}
	if options.IMSecret == "" {
		options.IMURL, options.IMSecret = s.im.URL, s.im.Secret
	}
	app, err := web.New(ctx, web.Options{Listen: "127.0.0.1:0", AdminToken: adminToken, Ping: options.Archive.Ping, Record: auditlog.Requests(options.Archive)})
	require.NoError(s.t, err)
	app.ReportHealth((&monitor.Monitor{Archive: options.Archive, Timeout: time.Minute}).Health)
	require.NoError(s.t, query.New(ctx, app, options))
	require.NoError(s.t, admin.Mount(ctx, app, admin.Options{Ledger: ledger.Service{Archive: options.Archive}, Timeout: options.Timeout}))
	served := make(chan error)
	go func() { served <- app.Serve(ctx) }()
	s.t.Cleanup(func() {
		http.DefaultClient.CloseIdleConnections()
		stop()
		require.NoError(s.t, <-served)
	})
	n.url = app.URL()
	spec, err := openapi3.NewLoader().LoadFromData(n.do(http.MethodGet, "/api/openapi.json", "").body)
	require.NoError(s.t, err)
	require.NoError(s.t, spec.Validate(ctx))
	n.spec = spec
	return n
}

type reply struct {
	status  int
	header  http.Header
	body    []byte
	Code    int
	Message string
	Data    struct {
		Messages             []wire.Message
		Conversations        []struct{ LastMessage wire.Message }
		HasMore, HasPrevious bool
		NextStartMid         int64
		NextStartMidStr      string
	}
}

func (r reply) mids() []int64 {
	mids := []int64{}
	for _, message := range r.Data.Messages {
		mids = append(mids, message.Mid)
	}
	return mids
}

func (n *node) do(method, path, body string, headers ...string) reply {
	request, err := http.NewRequestWithContext(n.t.Context(), method, n.url+path, strings.NewReader(body))
	require.NoError(n.t, err)
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(n.t, err)
	defer response.Body.Close()
	r := reply{status: response.StatusCode, header: response.Header}
	r.body, err = io.ReadAll(response.Body)
	require.NoError(n.t, err)
	if strings.HasPrefix(r.header.Get("Content-Type"), "application/json") {
		require.NoError(n.t, json.Unmarshal(r.body, &r))
	}
	if n.spec != nil && n.spec.Paths.Value(path) != nil {
		route := &routers.Route{Spec: n.spec, Operation: n.spec.Paths.Value(path).GetOperation(method)}
		require.NoError(n.t, openapi3filter.ValidateResponse(n.t.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, Route: route},
			Status:                 r.status, Header: r.header, Body: io.NopCloser(bytes.NewReader(r.body)),
			Options: &openapi3filter.Options{IncludeResponseStatus: true},
		}))
	}
	return r
}

// post sends a string as it is, and anything else as JSON.
func (n *node) post(user, path string, request any) reply {
	body, isText := request.(string)
	if !isText {
		encoded, err := json.Marshal(request)
		require.NoError(n.t, err)
		body = string(encoded)
	}
	return n.do(http.MethodPost, path, body, "authCode", n.code(user))
}

func (n *node) page(user, path string, request any) reply {
	r := n.post(user, path, request)
	require.Equal(n.t, [2]int{http.StatusOK, 0}, [2]int{r.status, r.Code}, "%s\n%s", r.body, n.log)
	return r
}

// down lists the mids of the messages from high down to low.
func down(high, low int) []int64 {
	mids := []int64{}
	for n := high; n >= low; n-- {
		mids = append(mids, nth(n))
	}
	return mids
}

// talk sends the messages low to high between alice and a peer.
func (s *site) talk(peer string, low, high int) {
	for n := low; n <= high; n++ {
		s.send(chat{mid: nth(n), from: "alice", to: peer, text: "hello"})
	}
}
