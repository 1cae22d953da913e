//go:build linux || darwin

package flow

import (
	"net"

	"golang.org/x/sys/unix"
)

const maxUnsent = 128 << 10

// LimitUnsent keeps the kernel from queueing megabytes for a peer that does not
// read. That memory counts against a container's cap, and filling it takes time
// from the others. Bytes in flight are not limited, so a distant peer loses no speed.
func LimitUnsent(socket net.Conn) {
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		// Where this fails, the kernel's own limit holds.
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) })
	}
}
