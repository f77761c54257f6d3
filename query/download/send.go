package download

import (
	"io"
	"mime"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/valyala/fasthttp"

	"wfarchive/internal/media/store"
)

const (
	// stalled is how long a download may take no bytes.
	stalled = time.Minute
	// recheckInterval is how long a download runs on a right that it had.
	recheckInterval = 500 * time.Millisecond
)

// reply is one file on its way to one reader.
type reply struct {
	file store.File
	name string
	open func(offset int64) (io.ReadCloser, error)
	// allowed is asked again while the bytes flow.
	allowed func() error
}

func (r reply) send(c *fiber.Ctx) error {
	etag := `"` + r.file.SHA256.String() + `"`
	first, last, status := 0, int(r.file.Bytes)-1, fiber.StatusOK
	// Several ranges at once get the whole file, as HTTP allows.
	asked := c.Get(fiber.HeaderRange)
	if strings.HasPrefix(asked, "bytes=") && !strings.Contains(asked, ",") && c.Get(fiber.HeaderIfRange, etag) == etag {
		var err error
		first, last, err = fasthttp.ParseByteRange([]byte(asked), int(r.file.Bytes))
		if err != nil || first > last {
			c.Set(fiber.HeaderContentRange, "bytes */"+strconv.FormatInt(r.file.Bytes, 10))
			return fiber.ErrRequestedRangeNotSatisfiable
		}
		status = fiber.StatusPartialContent
	}
	body, err := r.open(int64(first))
	if err != nil {
		return err
	}
	if status == fiber.StatusPartialContent {
		c.Response().Header.SetContentRange(first, last, int(r.file.Bytes))
	}
	c.Set(fiber.HeaderETag, etag)
	r.describe(c)
	length := last - first + 1
	flow := &flow{Reader: io.LimitReader(body, int64(length)), Closer: body, conn: c.Context().Conn(), allowed: r.allowed, checked: time.Now()}
	c.Status(status).Response().SetBodyStream(flow, length)
	return nil
}

// describe keeps a sender's file from running in the console's origin, and out of caches that a recall cannot reach.
func (r reply) describe(c *fiber.Ctx) {
	mediaType, disposition := fiber.MIMEOctetStream, "attachment"
	if r.file.Playable() {
		mediaType, disposition = r.file.Type, "inline"
	}
	c.Set(fiber.HeaderContentType, mediaType)
	c.Set(fiber.HeaderContentDisposition, mime.FormatMediaType(disposition, map[string]string{"filename": r.name}))
	c.Set(fiber.HeaderXContentTypeOptions, "nosniff")
	c.Set(fiber.HeaderContentSecurityPolicy, "default-src 'none'; media-src 'self'; sandbox")
	c.Set(fiber.HeaderReferrerPolicy, "no-referrer")
	c.Set(fiber.HeaderCacheControl, "private, no-store")
	c.Set(fiber.HeaderAcceptRanges, "bytes")
}

// flow lifts the server's time limit on a reply for as long as bytes move and the reader keeps their right.
type flow struct {
	io.Reader
	io.Closer
	conn    net.Conn
	allowed func() error
	checked time.Time
}

func (f *flow) Read(into []byte) (int, error) {
	if time.Since(f.checked) > recheckInterval {
		if err := f.allowed(); err != nil {
			return 0, err
		}
		f.checked = time.Now()
	}
	if err := f.conn.SetWriteDeadline(time.Now().Add(stalled)); err != nil {
		return 0, err
	}
	return f.Reader.Read(into)
}
