package web

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"
	"go.yaml.in/yaml/v3"

	"wfarchive/internal/fault"
)

// Policy says how long a request may take, and what its caller is told of a failure.
type Policy struct {
	Timeout time.Duration
	// Explain words an error that is neither an *Error nor a *fault.Refusal.
	Explain func(ctx context.Context, err error) error
}

// Outage explains every failure with one message.
func Outage(message string) func(context.Context, error) error {
	return func(_ context.Context, err error) error { return Unavailable(message, err) }
}

// ArchiveOutage tells a read that ran out of time from one that failed.
func ArchiveOutage(ctx context.Context, err error) error {
	if deadline, bounded := ctx.Deadline(); bounded && time.Now().After(deadline) {
		return Unavailable("the query took too long: try again, or narrow it", err)
	}
	return Unavailable("the archive does not answer", err)
}

// Handle makes a route of a function, with JSON in and out. Work in flight ends with ctx.
func Handle[In, Out any](ctx context.Context, policy Policy, answer func(context.Context, In) (Out, error)) fiber.Handler {
	return func(c *fiber.Ctx) error {
		out, err := Call(ctx, c, policy, answer)
		if err != nil {
			return err
		}
		return Reply(c, out)
	}
}

// Get is Handle for a route with no input.
func Get[Out any](ctx context.Context, policy Policy, answer func(context.Context) (Out, error)) fiber.Handler {
	return Handle(ctx, policy, func(ctx context.Context, _ struct{}) (Out, error) { return answer(ctx) })
}

// Call is Handle for a route that writes its own reply.
func Call[In, Out any](ctx context.Context, c *fiber.Ctx, policy Policy, answer func(context.Context, In) (Out, error)) (out Out, err error) {
	var in In
	if c.Method() == fiber.MethodPost {
		if in, err = Decode[In](c.Body()); err != nil {
			return out, err
		}
	}
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, callerKey{}, caller(c)), policy.Timeout)
	defer cancel()
	out, err = answer(ctx, in)
	if _, worded := errors.AsType[*Error](err); worded || err == nil {
		return out, err
	}
	if refusal, refused := errors.AsType[*fault.Refusal](err); refused {
		failure := Fail(fiber.StatusBadRequest, "%s", err)
		failure.Reason, failure.Data = refusal.Code, refusal.Data
		return out, failure
	}
	return out, policy.Explain(ctx, err)
}

// Decode refuses an unknown field, since a misspelt filter would select everything.
// An input with a CheckJSON method may refuse the body first.
func Decode[In any](body []byte) (in In, err error) {
	if checker, ok := any(in).(interface{ CheckJSON([]byte) error }); ok {
		if err := checker.CheckJSON(body); err != nil {
			return in, Fail(fiber.StatusBadRequest, "the request body is wrong: %v", err)
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&in)
	if err == nil || errors.Is(err, io.EOF) {
		return in, nil
	}
	reason := strings.TrimPrefix(err.Error(), "json: ")
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		reason = wrong.Field[strings.LastIndex(wrong.Field, ".")+1:] + " has the wrong type"
	} else if _, ok := errors.AsType[*time.ParseError](err); ok {
		reason = "write a time with its zone, such as 2025-03-15T12:00:00+08:00"
	}
	return in, Fail(fiber.StatusBadRequest, "%s", reason)
}

// Describe serves an OpenAPI description, which is written in YAML, as JSON.
func (a *App) Describe(path string, description []byte) error {
	var parsed any
	if err := yaml.Unmarshal(description, &parsed); err != nil {
		return err
	}
	encoded, err := json.Marshal(parsed)
	a.Router.Get(path, func(c *fiber.Ctx) error { return Send(c, encoded) })
	return err
}

type envelope struct {
	Code      int    `json:"code"`
	Message   string `json:"message"`
	Reason    string `json:"reason,omitempty"`
	Data      any    `json:"data"`
	RequestID string `json:"requestId,omitempty"`
}

// Error is a refusal that the caller may read.
type Error struct {
	// Status is the HTTP status, and Code the envelope's.
	Status, Code int
	Message      string
	// Reason and Data are the code and the data of a fault.Refusal.
	Reason string
	Data   any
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
	encoded, err := json.Marshal(envelope{Code: refusal.Code, Message: refusal.Message, Reason: refusal.Reason, Data: refusal.Data, RequestID: id})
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
