package mqtt

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho/log"
)

const (
	pingInterval = 2 * time.Second
	// maxLag is the longest that a command may have been on its way from the broker.
	maxLag = 5 * time.Second
	// drainTime lets a broker that has stalled pass on what its other clients sent meanwhile.
	drainTime = time.Second
	// maxSilence is when a connection is given up.
	maxSilence = 20 * time.Second
)

var errSilent = errors.New("the broker has stopped answering")

// pulse is a paho.Pinger that also knows whether messages are arriving promptly. A message
// has no time in it, but one that follows the answer to a ping left the broker after that
// ping was sent. So a stall of the broker, the network or the gateway itself shows.
type pulse struct {
	mu   sync.Mutex
	conn net.Conn
	// asked is when the unanswered ping was sent, and zero if there is none.
	asked time.Time
	// confirmed is when the last answered ping was sent.
	confirmed    time.Time
	drainedAfter time.Time
}

// since counts the time for which the machine has slept too.
func since(t time.Time) time.Duration { return max(time.Since(t), time.Since(t.Round(0))) }

// isPrompt reports whether a message that arrives now has left the broker within maxLag.
func (p *pulse) isPrompt() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return since(p.confirmed) <= maxLag && !time.Now().Before(p.drainedAfter)
}

// Run implements paho.Pinger.
func (p *pulse) Run(ctx context.Context, conn net.Conn, _ uint16) error {
	p.mu.Lock()
	p.conn, p.asked = conn, time.Time{}
	p.mu.Unlock()
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for {
		switch waited, isDue := p.ask(); {
		case isDue:
			// The write may wait behind another, and ends with the connection.
			go func() { _, _ = packets.NewControlPacket(packets.PINGREQ).WriteTo(conn) }()
		case waited > maxSilence:
			return errSilent
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
}

// ask notes a new ping, or else says how long the last has been unanswered.
func (p *pulse) ask() (waited time.Duration, isDue bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.asked.IsZero() {
		return time.Since(p.asked), false
	}
	p.asked = time.Now()
	return 0, true
}

// PingResp implements paho.Pinger.
func (p *pulse) PingResp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.asked.IsZero() {
		return
	}
	if !p.confirmed.IsZero() && since(p.confirmed) > maxLag {
		p.drainedAfter = time.Now().Add(drainTime)
	}
	p.confirmed, p.asked = p.asked, time.Time{}
}

// cut closes the present connection, which ends any write that waits for the broker.
func (p *pulse) cut() {
	p.mu.Lock()
	conn := p.conn
	p.mu.Unlock()
	if conn != nil {
		_ = conn.Close() // It may be closed already.
	}
}

// Other traffic says nothing of how long a message takes, so the rest of paho.Pinger is empty.

func (*pulse) PacketSent()         {}
func (*pulse) PacketReceived()     {}
func (*pulse) SetDebug(log.Logger) {}
