package download

import (
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gofiber/fiber/v2"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/media/store"
	"wfarchive/internal/web"
)

func serve(t *testing.T, r reply) (url string) {
	app, err := web.New(t.Context(), web.Options{Listen: "127.0.0.1:0"})
	require.NoError(t, err)
	app.Router.Get("/file", r.send)
	served := make(chan error, 1)
	go func() { served <- app.Serve(t.Context()) }()
	t.Cleanup(func() { require.NoError(t, <-served) })
	return app.URL() + "/file"
}

func ask(t *testing.T, method, url string, headers ...string) *http.Response {
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	require.NoError(t, err)
	request.Close = true
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	return response
}

func TestADownloadEndsWithItsRight(t *testing.T) {
	var recalled atomic.Bool
	url := serve(t, reply{
		file: store.File{Bytes: 1 << 40}, name: "endless",
		open: func(int64) (io.ReadCloser, error) { return io.NopCloser(rand.NewChaCha8([32]byte{})), nil },
		allowed: func() error {
			if recalled.Load() {
				return errNotFound
			}
			return nil
		},
	})
	response := ask(t, http.MethodGet, url, "Range", "bytes=5000000000-")
	defer response.Body.Close()
	require.Equal(t, "bytes 5000000000-1099511627775/1099511627776", response.Header.Get("Content-Range"))
	_, err := io.CopyN(io.Discard, response.Body, 1<<20)
	require.NoError(t, err)
	recalled.Store(true)
	_, err = io.Copy(io.Discard, response.Body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func TestOddRequestsAndNames(t *testing.T) {
	const text = "<svg onload=alert(1)>"
	url := serve(t, reply{
		file: store.File{Bytes: int64(len(text)), Type: "image/svg+xml"}, name: "a\r\nSet-Cookie: \"b\".svg", allowed: func() error { return nil },
		open: func(offset int64) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text[offset:])), nil },
	})
	for _, c := range []struct {
		method, want string
		headers      []string
	}{
		{http.MethodHead, "", nil},
		{http.MethodGet, text, []string{"Range", "bytes=0-1,3-4"}},
		{http.MethodGet, text, []string{"Range", "bytes=0-1", "If-Range", `"another"`}},
	} {
		response := ask(t, c.method, url, c.headers...)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, c.want, string(body))
		require.EqualValues(t, len(text), response.ContentLength)
		require.Equal(t, fiber.MIMEOctetStream, response.Header.Get("Content-Type"))
		require.Empty(t, response.Header.Get("Set-Cookie"))
	}
}
