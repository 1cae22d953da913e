package api

import (
	"errors"
	"strings"
)

// IsUnknownOperation reports whether a call failed because the gateway lacks the
// operation, as one of another version may. Only the refusal's words tell that.
func IsUnknownOperation(err error) bool {
	refusal, refused := errors.AsType[*Error](err)
	return refused && strings.HasPrefix(refusal.Message, "there is no operation ")
}
