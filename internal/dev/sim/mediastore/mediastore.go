// Package mediastore simulates Wildfire's built-in media store, as version 1.2.4 behaves: it asks
// for no authentication, ignores Range, sends no ETag or Last-Modified, puts names into URLs
// unescaped, and cannot serve a name with a plus sign.
package mediastore

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"path"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Wildfire's media types.
const (
	General = 0
	Image   = 1
	Voice   = 2
	Video   = 3
	File    = 4
	Sticker = 7
)

// Server keeps uploads in memory. A sample follows from its URL, so those take no room.
type Server struct {
	// Down makes it drop every connection, as in an outage.
	Down atomic.Bool
	// Requests counts all that reached it.
	Requests atomic.Int64

	origin string
	http   *http.Server
	mu     sync.Mutex
	files  map[string][]byte
}

// Start serves on a free port of loopback.
func Start() (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{origin: "http://" + listener.Addr().String(), files: map[string][]byte{}}
	s.http = &http.Server{Handler: http.HandlerFunc(s.serve), ReadHeaderTimeout: time.Minute}
	go func() { _ = s.http.Serve(listener) }()
	return s, nil
}

// Close ends the store for good.
func (s *Server) Close() { _ = s.http.Close() }

// Prefix is the value for media_from.
func (s *Server) Prefix() string { return s.origin + "/fs/" }

// Upload stores a file and returns its URL. One of the same name in the same second is overwritten.
func (s *Server) Upload(mediaType int32, name string, content []byte) string {
	if path.Ext(name) == "" {
		name += ".octetstream"
	}
	at := pathNow(mediaType, name)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files[at] = content
	return s.origin + at
}

func pathNow(mediaType int32, name string) string {
	return fmt.Sprintf("/fs/%d/%s/%s", mediaType, time.Now().Format("2006/01/02/15/04/05"), name)
}

// distinctSamples is few enough that a long run sends some files twice.
const distinctSamples = 1000

var samplePath = regexp.MustCompile(`^/fs/(\d)/[\d/]+/sample-(\d+)-`)

// Sample returns the URL of a real small file of a media type.
func (s *Server) Sample(r *rand.Rand, mediaType int32, name string) string {
	return s.origin + pathNow(mediaType, fmt.Sprintf("sample-%d-%s", r.Uint32(), name))
}

// Content returns what a URL holds, or nil.
func (s *Server) Content(url string) []byte {
	at := strings.TrimPrefix(url, s.origin)
	s.mu.Lock()
	content, known := s.files[at]
	s.mu.Unlock()
	parts := samplePath.FindStringSubmatch(at)
	if known || parts == nil {
		return content
	}
	seed, _ := strconv.ParseUint(parts[2], 10, 64)
	switch seed %= distinctSamples; parts[1][0] - '0' {
	case Image, Sticker:
		return Picture(seed)
	case Voice:
		return Tone(seed)
	case Video:
		return Clip(seed)
	default:
		return Document(seed)
	}
}

// Drop deletes a file, as an operator does who clears the store.
func (s *Server) Drop(url string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files[strings.TrimPrefix(url, s.origin)] = nil
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.Requests.Add(1)
	if s.Down.Load() {
		panic(http.ErrAbortHandler)
	}
	content := s.Content(strings.ReplaceAll(r.URL.Path, "+", " "))
	if content == nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(content)))
	_, _ = w.Write(content)
}
