package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/gofiber/fiber/v2"
)

type envelope struct {
	Code      int    `json:"code"`
	Message   string `json:"message"`
	Data      any    `json:"data"`
	RequestID string `json:"requestId,omitempty"`
}

// Error is a refusal that the caller may read.
type Error struct {
	// Status is the HTTP status, and Code the envelope's.
	Status, Code int
	Message      string
	// RetryAfter is in seconds.
	RetryAfter int
	// Cause is logged, and never sent.
	Cause error
}

func (e *Error) Error() string { return e.Message }

// Fail builds a refusal whose code is its HTTP status.
func Fail(status int, format string, args ...any) *Error {
	return &Error{Status: status, Code: status, Message: fmt.Sprintf(format, args...)}
}

// Unavailable builds the 503 for a fault that may pass.
func Unavailable(message string, cause error) *Error {
	const status = fiber.StatusServiceUnavailable
	return &Error{Status: status, Code: status, Message: message, RetryAfter: 1, Cause: cause}
}

// Encode wraps data in the envelope of a success.
func Encode(data any) ([]byte, error) { return json.Marshal(envelope{Message: "success", Data: data}) }

// Send replies with JSON that nobody changes afterwards.
func Send(c *fiber.Ctx, encoded []byte) error {
	c.Response().Header.SetContentType(fiber.MIMEApplicationJSONCharsetUTF8)
	c.Response().Header.Set(fiber.HeaderCacheControl, "no-store")
	c.Response().SetBodyRaw(encoded)
	return nil
}

// Reply sends data in the envelope of a success.
func Reply(c *fiber.Ctx, data any) error {
	encoded, err := Encode(data)
	if err != nil {
		return err
	}
	return Send(c, encoded)
}

func (a *App) replyError(c *fiber.Ctx, err error) error {
	refusal, id := asRefusal(err), requestID(c)
	if refusal.Cause != nil {
		a.log.Warn().Str("request_id", id).Str("route", c.Route().Path).Err(refusal.Cause).Msg(refusal.Message)
	}
	if refusal.RetryAfter > 0 {
		c.Set(fiber.HeaderRetryAfter, strconv.Itoa(refusal.RetryAfter))
	}
	encoded, err := json.Marshal(envelope{Code: refusal.Code, Message: refusal.Message, RequestID: id})
	if err != nil {
		return err
	}
	return Send(c.Status(refusal.Status), encoded)
}

func asRefusal(err error) *Error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	known, ok := errors.AsType[*fiber.Error](err)
	switch {
	case !ok:
		refusal := Fail(fiber.StatusInternalServerError, "internal error")
		refusal.Cause = err
		return refusal
	case known.Code == fiber.StatusRequestEntityTooLarge:
		return Fail(known.Code, "the request body is over %d KiB", MaxBody>>10)
	default:
		// Fiber's own text may quote the request.
		return Fail(known.Code, "%s", fiber.NewError(known.Code).Message)
	}
}
