//go:build !linux && !darwin

package flow

import "net"

// LimitUnsent does nothing, since this system cannot limit unsent bytes apart from
// those in flight.
func LimitUnsent(net.Conn) {}
