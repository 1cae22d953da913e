package api

// Code is the machine-readable part of an Error.
type Code string

// The codes. docs/control-plane.md says what each means.
const (
	CodeInvalidRequest   Code = "INVALID_REQUEST"
	CodeDuplicateID      Code = "DUPLICATE_ID"
	CodeTooLarge         Code = "TOO_LARGE"
	CodeUnauthorized     Code = "UNAUTHORIZED"
	CodeTokenExpired     Code = "TOKEN_EXPIRED"
	CodeForbidden        Code = "FORBIDDEN"
	CodeDeviceNotTrusted Code = "DEVICE_NOT_TRUSTED"
	CodeDeviceRevoked    Code = "DEVICE_REVOKED"
	CodeUnavailable      Code = "UNAVAILABLE"
	CodeAborted          Code = "ABORTED"
)

// Error is a refusal or a failure that the gateway has answered with.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Details of a failed invoke have a fixed word in "reason". If that is
	// "node-error", "nodeError" has the node's own code and message.
	Details map[string]any `json:"details,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Failure is the body of an operation that failed, and the last line of a
// stream that did.
type Failure struct {
	Error *Error `json:"error"`
}
