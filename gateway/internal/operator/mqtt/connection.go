package mqtt

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/autopaho"
	"github.com/eclipse/paho.golang/paho"
)

const (
	// keepAliveSeconds is for the broker, which gives up on a gateway after one and a half times that.
	keepAliveSeconds = 20
	// maxIncoming has room for a file.put in base64. The broker drops larger messages.
	maxIncoming = 2 << 20
	// packetOverhead covers the header and the properties of a message.
	packetOverhead = 256
	maxRetryDelay  = 10 * time.Second
	// farewellTime is how long a stop or a reload waits for a broker that does not read.
	farewellTime = 2 * time.Second
	// ownerProperty marks a retained message with the prefix of the gateway that may clear it.
	ownerProperty = "nodegate"
)

type message = paho.Publish

var (
	errTooLarge = errors.New("the message is larger than the broker takes")
	errRefused  = errors.New("the broker does not allow it")
	errLost     = errors.New("the connection was lost; if that repeats, see whether another gateway has the same mqtt.prefix")
)

// connection is the way to one broker, which comes back by itself when it is lost.
type connection struct {
	topics
	to     dialing
	broker *url.URL
	health *health
	pulse  pulse
	// up is raised for each new connection.
	up signal
	// manager is nil while there is no connection.
	manager   atomic.Pointer[autopaho.ConnectionManager]
	maxPacket atomic.Int64
}

func newConnection(to dialing, broker *url.URL, health *health) *connection {
	return &connection{topics: newTopics(to.prefix), to: to, broker: broker, health: health, up: newSignal()}
}

// open starts connecting. Receive must not wait. Once ctx has ended, there is farewellTime
// for last messages and for hangUp, which returns when nothing of the connection runs.
func (c *connection) open(ctx context.Context, receive func(*message)) (hangUp func(), err error) {
	address := *c.broker
	address.User = nil
	passwordInURL, _ := c.broker.User.Password()
	encryption := &tls.Config{MinVersion: tls.VersionTLS12}
	hasTried := false
	manager, err := autopaho.NewConnection(context.WithoutCancel(ctx), autopaho.ClientConfig{
		ServerUrls:      []*url.URL{&address},
		TlsCfg:          encryption,
		KeepAlive:       keepAliveSeconds,
		ConnectUsername: cmp.Or(c.to.username, c.broker.User.Username()),
		ConnectPassword: []byte(cmp.Or(c.to.password, passwordInURL)),
		WillMessage:     &paho.WillMessage{Topic: c.under(levelStatus), Payload: []byte(offline), Retain: true},
		ReconnectBackoff: func(failures int) time.Duration {
			if !hasTried {
				hasTried = true
				return 0
			}
			return min(time.Duration(1+failures)*time.Second, maxRetryDelay)
		},
		ConnectPacketBuilder: func(connect *paho.Connect, _ *url.URL) (_ *paho.Connect, err error) {
			connect.CleanStart = true
			// Paho queues as many incoming messages as ReceiveMaximum says.
			connect.Properties = &paho.ConnectProperties{
				MaximumPacketSize: new(uint32(maxIncoming)), ReceiveMaximum: new(uint16(16)), RequestProblemInfo: true,
			}
			encryption.RootCAs, err = loadCA(c.to.caPath) // For each attempt, so that a corrected file counts.
			return connect, err
		},
		OnConnectionUp: c.connected,
		OnConnectionDown: func() bool {
			c.manager.Store(nil)
			if ctx.Err() == nil {
				c.health.fail(c.causeOfLoss())
			}
			return true
		},
		OnConnectError: func(err error) { c.health.fail(explainConnect(err)) },
		ClientConfig: paho.ClientConfig{
			ClientID:    c.id,
			PingHandler: &c.pulse,
			OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(received paho.PublishReceived) (bool, error) {
				receive(received.Packet)
				return true, nil
			}},
		},
	})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() {
		select {
		case <-time.After(farewellTime):
			c.pulse.cut()
		case <-manager.Done():
		}
	})
	return func() { _ = manager.Disconnect(context.WithoutCancel(ctx)) }, nil // It fails only with its context.
}

func (c *connection) connected(manager *autopaho.ConnectionManager, welcome *paho.Connack) {
	c.maxPacket.Store(math.MaxInt32)
	if welcome.Properties != nil && welcome.Properties.MaximumPacketSize != nil {
		c.maxPacket.Store(int64(*welcome.Properties.MaximumPacketSize))
	}
	c.manager.Store(manager)
	c.up.raise()
}

func (c *connection) causeOfLoss() error {
	if waited, _ := c.pulse.ask(); waited > maxSilence {
		return errSilent
	}
	return errLost
}

// loadCA returns nil, which means the system's certificates, for no path.
func loadCA(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("mqtt.caPath: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("mqtt.caPath: %s holds no certificate in PEM", path)
	}
	return pool, nil
}

// send waits until the message is written, and above QoS 0 until it is acknowledged.
func (c *connection) send(ctx context.Context, m *message) error {
	manager := c.manager.Load()
	if manager == nil {
		return autopaho.ConnectionDownError
	}
	size := packetOverhead + len(m.Topic) + len(m.Payload)
	if m.Properties != nil {
		size += len(m.Properties.CorrelationData)
	}
	if int64(size) > c.maxPacket.Load() || len(m.Topic) > math.MaxUint16 { // The broker would hang up.
		return errTooLarge
	}
	answer, err := manager.Publish(ctx, m)
	return refusalOr(err, answer != nil)
}

func (c *connection) subscribe(ctx context.Context, subscriptions ...paho.SubscribeOptions) error {
	manager := c.manager.Load()
	if manager == nil {
		return autopaho.ConnectionDownError
	}
	answer, err := manager.Subscribe(ctx, &paho.Subscribe{Subscriptions: subscriptions})
	return refusalOr(err, answer != nil)
}

// refusalOr marks an error that comes from the broker's answer or its stated limits.
func refusalOr(err error, answered bool) error {
	if err != nil && answered || errors.Is(err, paho.ErrInvalidArguments) {
		return fmt.Errorf("%w (%.200q)", errRefused, err.Error())
	}
	return err
}

// retained returns a message that the broker keeps. An empty one clears its topic.
func (c *connection) retained(topic, payload string) *message {
	owner := paho.UserProperties{{Key: ownerProperty, Value: c.prefix}}
	return &message{Topic: topic, Payload: []byte(payload), Retain: true, Properties: &paho.PublishProperties{User: owner}}
}

// isOwnRetained tells our messages from the user's, and from those of a gateway whose prefix lies under ours.
func (c *connection) isOwnRetained(m *message) bool {
	return m.Retain && m.Properties != nil && m.Properties.User.Get(ownerProperty) == c.prefix
}
