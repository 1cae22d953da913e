package pairing

import (
	"errors"
	"fmt"
)

// Why a node is not let in.
var (
	ErrNoNodeID      = errors.New("nodeId required")
	ErrNotPaired     = errors.New("it is not paired")
	ErrTokenMissing  = errors.New("it is paired but sent no token")
	ErrTokenUnknown  = errors.New("its token is unknown")
	ErrTokenDead     = errors.New("its token was revoked or replaced")
	ErrTLSRequired   = errors.New("it paired over TLS and came back in plaintext")
	ErrHeld          = errors.New("it was rejected before")
	ErrInviteUnknown = errors.New(`the invite is unknown here: copy the whole join URL, or make a new one with "nodegate nodes invite" on the gateway`)
)

// Why a request ends without a token.
var (
	ErrRejected   = errors.New("pairing rejected")
	ErrExpired    = errors.New("pairing expired")
	ErrCrowdedOut = errors.New("too many pairing requests")
)

// InvalidError is a mistake in what the operator asked for. Any other error of
// a change comes from the Store.
type InvalidError struct{ Reason string }

func (e *InvalidError) Error() string { return e.Reason }

// UnstoredError says that a right has been taken away, and that the Store does not
// have that yet.
type UnstoredError struct{ Cause error }

func (e *UnstoredError) Error() string {
	return fmt.Sprintf("it has taken effect, but could not be stored (%v). The gateway keeps trying, and a restart before then undoes it", e.Cause)
}

func (e *UnstoredError) Unwrap() error { return e.Cause }

func invalid(format string, args ...any) error {
	return &InvalidError{fmt.Sprintf(format, args...)}
}
