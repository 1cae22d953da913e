package frames

import (
	"fmt"
)

// Code is the machine-readable part of an error.
type Code string

// The codes.
const (
	// CodeNotPaired and CodeUnauthorized are for credentials only: some
	// clients erase their token on either.
	CodeNotPaired    Code = "NOT_PAIRED"
	CodeUnauthorized Code = "UNAUTHORIZED"
	// CodeTLSRequired refuses a plaintext connection.
	CodeTLSRequired Code = "TLS_REQUIRED"
	// CodeInvalidRequest means that sending the same again cannot work.
	CodeInvalidRequest Code = "INVALID_REQUEST"
	// CodeForbidden means that the caller is known, and not allowed.
	CodeForbidden Code = "FORBIDDEN"
	// CodeUnavailable means that it may work later.
	CodeUnavailable Code = "UNAVAILABLE"
	// CodeAborted means that a command was stopped, or never started, as the gateway asked.
	CodeAborted Code = "ABORTED"
)

// Error is the member "error" of a res or an invoke-res.
type Error struct {
	Code    Code           `json:"code"`
	Message string         `json:"message"`
	Details map[string]any `json:"details,omitempty"`
}

// Errorf returns an Error with a formatted message.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }
