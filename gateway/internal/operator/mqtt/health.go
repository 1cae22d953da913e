package mqtt

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/autopaho"
	"github.com/eclipse/paho.golang/packets"
	"go.uber.org/zap"
)

const (
	// steadyTime is how long a connection must last before its causes of failure are news again.
	steadyTime = time.Minute
	// maxWarnings bounds the log of one outage, whose cause may be worded anew each time.
	maxWarnings = 4
)

// health is how the connection fares, for the log and the status.
type health struct {
	log *zap.Logger
	// broker has only the scheme and the host, since the rest of a URL may be secret.
	broker string

	mu        sync.Mutex
	problem   error
	upSince   time.Time // zero while it is down
	warned    map[string]bool
	announced bool // whether the log's last word is that it is connected
	devices   int
}

func newHealth(log *zap.Logger, broker *url.URL) *health {
	return &health{log: log, broker: broker.Scheme + "://" + broker.Host, warned: map[string]bool{}}
}

func (h *health) succeed() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.problem, h.upSince = nil, time.Now()
	if !h.announced {
		h.announced = true
		h.log.Info("mqtt: connected to " + h.broker)
	}
}

// fail warns once of each cause.
func (h *health) fail(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.upSince.IsZero() && time.Since(h.upSince) > steadyTime {
		clear(h.warned)
	}
	h.problem, h.upSince = fmt.Errorf("%s: %w", h.broker, cause), time.Time{}
	kind := fmt.Sprintf("%.60s", cause) // The rest may hold the time.
	if !h.warned[kind] && len(h.warned) < maxWarnings {
		h.warned[kind], h.announced = true, false
		h.log.Warn(fmt.Sprintf("mqtt: %v; the gateway keeps trying", h.problem))
	}
}

func (h *health) countDevices(count int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.devices = count
}

func (h *health) status() (string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.problem != nil:
		return "", h.problem
	case h.upSince.IsZero():
		return "connecting to " + h.broker, nil
	case h.devices == 0:
		return "connected to " + h.broker + ", but mqtt.publish and mqtt.mayCall cover no node", nil
	}
	return fmt.Sprintf("connected to %s; nodes shown: %d", h.broker, h.devices), nil
}

// explainConnect words an error of autopaho's OnConnectError, which holds the whole URL.
func explainConnect(err error) error {
	if refusal, ok := errors.AsType[*autopaho.ConnackError](err); ok {
		switch refusal.ReasonCode {
		case packets.ConnackBadUsernameOrPassword, packets.ConnackNotAuthorized:
			return errors.New("the broker refused the login: check mqtt.username and mqtt.password")
		default:
			return fmt.Errorf("the broker, which must speak MQTT 5, refused the connection with the code %#x", refusal.ReasonCode)
		}
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the broker's certificate is not trusted (%w): check the host in mqtt.url, and name a private CA in mqtt.caPath", untrusted.Err)
	}
	if inner := errors.Unwrap(err); inner != nil {
		err = inner
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return fmt.Errorf("cannot connect: %w", failed.Err)
	} else if ok || errors.Is(err, io.EOF) {
		return errors.New("the server hung up: check the scheme and the port in mqtt.url, and that the broker speaks MQTT 5")
	}
	return fmt.Errorf("cannot connect: %w", err)
}
