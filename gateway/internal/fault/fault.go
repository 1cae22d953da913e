// Package fault is the failures that a caller is meant to read. Each has a code
// for programs and a message for people. A transport turns one into its own
// wire form, and nothing recognises one by its text.
package fault

import (
	"errors"
	"fmt"
)

// Code says what kind of failure it is. The spellings are those of the wire.
type Code string

// The codes.
const (
	// CodeInvalidRequest means that sending the same again cannot work.
	CodeInvalidRequest Code = "INVALID_REQUEST"
	// CodeUnauthorized means that the caller is not known.
	CodeUnauthorized Code = "UNAUTHORIZED"
	// CodeForbidden means that the caller is known, and not allowed.
	CodeForbidden Code = "FORBIDDEN"
	// CodeUnavailable means that it may work later.
	CodeUnavailable Code = "UNAVAILABLE"

	CodeTokenExpired     Code = "TOKEN_EXPIRED"
	CodeDeviceNotTrusted Code = "DEVICE_NOT_TRUSTED"
	CodeDeviceRevoked    Code = "DEVICE_REVOKED"
	CodeDuplicateID      Code = "DUPLICATE_ID"
	CodeTooLarge         Code = "TOO_LARGE"
	CodeAborted          Code = "ABORTED"
)

// Error is a failure with a code.
type Error struct {
	Code    Code
	Message string
	// Details are for programs. The one named "reason" is a fixed word.
	Details map[string]any
}

func (e *Error) Error() string { return e.Message }

// New returns an Error with a formatted message.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Invalid returns an Error with CodeInvalidRequest.
func Invalid(format string, args ...any) *Error { return New(CodeInvalidRequest, format, args...) }

// Forbidden returns an Error with CodeForbidden.
func Forbidden(format string, args ...any) *Error { return New(CodeForbidden, format, args...) }

// Unavailable returns an Error with CodeUnavailable.
func Unavailable(format string, args ...any) *Error { return New(CodeUnavailable, format, args...) }

// With sets a detail, and returns e.
func (e *Error) With(name string, value any) *Error {
	if e.Details == nil {
		e.Details = map[string]any{}
	}
	e.Details[name] = value
	return e
}

// Because sets the word for the cause, and returns e.
func (e *Error) Because(reason string) *Error { return e.With("reason", reason) }

// Reason returns the word for the cause, or "".
func (e *Error) Reason() string {
	reason, _ := e.Details["reason"].(string)
	return reason
}

// From returns the Error in err's chain, or else err's text as unavailable.
func From(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return Unavailable("%v", err)
}

// UnknownMethod refuses a request in OpenClaw's protocol. Its apps match this very text
// to tell that a gateway lacks a feature.
func UnknownMethod(name string) *Error { return Invalid("unknown method: %.200s", name) }
