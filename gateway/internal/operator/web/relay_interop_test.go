//go:build interop

package web_test

import (
	"net"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/gatewaytest/browser"
)

// relay stands between a browser and the control port.
type relay struct {
	g   *Gateway
	url string
	// While it is frozen, it takes connections and bytes, and passes nothing on.
	frozen atomic.Bool

	mu    sync.Mutex
	conns []net.Conn
}

func startRelay(g *Gateway) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(g.T, err)
	r, target := &relay{g: g, url: "http://" + listener.Addr().String()}, strings.TrimPrefix(g.Status.Control, "http://")
	var accepting, forwarding sync.WaitGroup
	accepting.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			r.mu.Lock()
			r.conns = append(r.conns, near, far)
			r.mu.Unlock()
			forwarding.Go(func() { r.forward(near, far) })
			forwarding.Go(func() { r.forward(far, near) })
		}
	})
	g.T.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		r.cut()
		forwarding.Wait()
	})
	return r
}

func (r *relay) forward(from, to net.Conn) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err == nil && !r.frozen.Load() {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

// cut closes the connections that there are now.
func (r *relay) cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, conn := range r.conns {
		_ = conn.Close()
	}
	r.conns = nil
}

func (r *relay) signIn() *browser.Tab {
	_, fragment, _ := strings.Cut(Do(r.g, api.ConsoleLink, api.LinkParams{}).URL, "#")
	tab := browser.Open(r.g.T, r.url+"/#"+fragment)
	tab.Sees("Waiting")
	return tab
}
