// Package imapi simulates the part of Wildfire's admin API that an archive
// calls: who an authCode belongs to, and who is in a group.
package imapi

import (
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// The paths served.
const (
	PathUserInfo   = "/admin/user/app_get_user_info"
	PathMember     = "/admin/group/member/get"
	PathMembers    = "/admin/group/member/list"
	PathGroupInfo  = "/admin/group/get_info"
	PathUserGroups = "/admin/group/of_user"
)

// Wildfire's reply codes.
const (
	codeOK           = 0
	codeBadAuthCode  = 6
	codeNotSigned    = 239
	codeSignExpired  = 243
	codeBadSignature = 244
	codeRateLimited  = 250
	codeBadParameter = 251
	codeNotFound     = 253
)

var codeText = map[int]string{
	codeOK:           "success",
	codeBadAuthCode:  "token error",
	codeNotSigned:    "api not signed or sign parameter not completion",
	codeSignExpired:  "sign expired",
	codeBadSignature: "auth failure",
	codeRateLimited:  "over frequency",
	codeBadParameter: "Invalid parameter",
	codeNotFound:     "not exist",
}

const signatureLifetime = 2 * time.Hour

// Mode is how the server treats every call.
type Mode int32

const (
	// Up answers normally.
	Up Mode = iota
	// Down drops each connection without a reply.
	Down
	// Stalled holds each call until the caller gives up, or the server closes.
	Stalled
	// RateLimited answers each call with code 250.
	RateLimited
)

// Server is a running admin API. Its methods are safe for concurrent use.
type Server struct {
	URL    string
	Secret string

	http   *httptest.Server
	routes map[string]*route
	mode   atomic.Int32
	issued atomic.Int64

	mu     sync.RWMutex
	groups map[string]*groupState
}

type route struct {
	answer func(request) (code int, result any)
	calls  atomic.Int64
}

type request struct {
	AuthCode string `json:"authCode"`
	GroupID  string `json:"groupId"`
	MemberID string `json:"memberId"`
	UserID   string `json:"userId"`
}

// Start serves the API on a free loopback port until Close.
func Start(secret string) *Server {
	s := &Server{Secret: secret, groups: map[string]*groupState{}}
	s.routes = map[string]*route{
		PathUserInfo:   {answer: s.userInfo},
		PathMember:     {answer: s.member},
		PathMembers:    {answer: s.members},
		PathGroupInfo:  {answer: s.groupInfo},
		PathUserGroups: {answer: s.userGroups},
	}
	mux := http.NewServeMux()
	for path, r := range s.routes {
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, req *http.Request) { s.serve(r, w, req) })
	}
	s.http = httptest.NewServer(mux)
	s.URL = s.http.URL
	return s
}

// Close stops the server.
func (s *Server) Close() {
	s.http.CloseClientConnections()
	s.http.Close()
}

// SetMode starts or ends a fault.
func (s *Server) SetMode(m Mode) { s.mode.Store(int32(m)) }

// Calls counts the requests that reached one of the paths, refused ones included.
func (s *Server) Calls(path string) int { return int(s.routes[path].calls.Load()) }

func (s *Server) serve(r *route, w http.ResponseWriter, req *http.Request) {
	r.calls.Add(1)
	var in request
	malformed := json.NewDecoder(req.Body).Decode(&in) != nil

	code, result := s.checkSignature(req.Header), any(nil)
	switch mode := Mode(s.mode.Load()); {
	case mode == Down:
		panic(http.ErrAbortHandler)
	case mode == Stalled:
		<-req.Context().Done()
		panic(http.ErrAbortHandler)
	case mode == RateLimited:
		code = codeRateLimited
	case code == codeOK && malformed:
		code = codeBadParameter
	case code == codeOK:
		code, result = r.answer(in)
	}
	if code == http.StatusInternalServerError {
		w.WriteHeader(code)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(struct {
		Code   int    `json:"code"`
		Msg    string `json:"msg"`
		Result any    `json:"result,omitempty"`
	}{code, codeText[code], result})
}

func (s *Server) checkSignature(h http.Header) int {
	nonce, timestamp, given := h.Get("nonce"), h.Get("timestamp"), h.Get("sign")
	ms, err := strconv.ParseInt(timestamp, 10, 64)
	switch {
	case nonce == "" || given == "" || err != nil:
		return codeNotSigned
	case time.Since(time.UnixMilli(ms)) > signatureLifetime:
		return codeSignExpired
	case given != sign(nonce, s.Secret, timestamp):
		return codeBadSignature
	}
	return codeOK
}

func sign(nonce, secret, timestamp string) string {
	return fmt.Sprintf("%x", sha1.Sum([]byte(nonce+"|"+secret+"|"+timestamp)))
}
