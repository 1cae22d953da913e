package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/eclipse/paho.golang/paho"
)

// broker is a client of Mosquitto, which gets discovery messages, readings and results.
type broker struct {
	*paho.Client
	received chan []byte
}

func findBroker() string { return findProgram("mosquitto", "/usr/sbin/mosquitto") }

// startBroker runs Mosquitto until ctx ends, and reloads the gateway with it and with further settings.
func (s *stage) startBroker(ctx context.Context, settings string) (*broker, error) {
	config := s.home.Path("mosquitto.conf")
	if err := os.WriteFile(config, []byte("allow_anonymous true\nmax_queued_messages 0\nset_tcp_nodelay true\n"), 0o600); err != nil {
		return nil, err
	}
	mosquitto, err := start(ctx, nil, findBroker(), "-c", config, "-p", "PORT")
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, mosquitto.stop)
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", mosquitto.address)
	if err != nil {
		return nil, err
	}
	b := &broker{Client: paho.NewClient(paho.ClientConfig{Conn: conn}), received: make(chan []byte, 1<<16)}
	b.AddOnPublishReceived(func(m paho.PublishReceived) (bool, error) {
		b.received <- m.Packet.Payload
		return true, nil
	})
	subscribe := func(topic string) error {
		return only(b.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: topic, RetainHandling: 2}}}))
	}
	settings = fmt.Sprintf(`{mqtt: {url: "mqtt://%s", publish: ["*:*"], mayCall: ["*:device.info"]}, %s}`, mosquitto.address, settings)
	return b, errors.Join(only(b.Connect(ctx, &paho.Connect{CleanStart: true})), subscribe("nodegate/status"),
		os.WriteFile(s.home.ConfigFile(), []byte(settings), 0o600), s.cli(ctx, "reload")(), only(b.await(1)),
		subscribe("homeassistant/device/#"), subscribe("nodegate/+/result/+"), subscribe("nodegate/+/reading/door"))
}

// await joins the next messages.
func (b *broker) await(messages int) (all []byte, _ error) {
	timeout := time.After(time.Minute)
	for range messages {
		select {
		case payload := <-b.received:
			all = append(all, payload...)
		case <-timeout:
			return nil, errors.New("a message did not come")
		}
	}
	return all, nil
}

// exchange returns the work of publishing a message and awaiting its answers.
func (b *broker) exchange(ctx context.Context, topic, payload string, answers int) func() ([]byte, error) {
	return func() ([]byte, error) {
		if _, err := b.Publish(ctx, &paho.Publish{Topic: topic, Payload: []byte(payload)}); err != nil {
			return nil, err
		}
		return b.await(answers)
	}
}
