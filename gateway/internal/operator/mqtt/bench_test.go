//go:build mosquitto

package mqtt_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// listen returns a client, and the payloads that it gets under a filter.
func (b *broker) listen(filter string) (*paho.Client, <-chan []byte) {
	conn, err := net.Dial("tcp", "127.0.0.1:"+b.port)
	Check(b.t, err)
	payloads := make(chan []byte, 4096)
	client := paho.NewClient(paho.ClientConfig{Conn: conn})
	client.AddOnPublishReceived(func(received paho.PublishReceived) (bool, error) {
		select {
		case payloads <- received.Packet.Payload:
		default: // Nobody reads them any more, and waiting would hold up Disconnect.
		}
		return true, nil
	})
	_, err = client.Connect(b.t.Context(), &paho.Connect{CleanStart: true})
	Check(b.t, err)
	b.t.Cleanup(func() { _ = client.Disconnect(&paho.Disconnect{}) })
	_, err = client.Subscribe(b.t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, RetainHandling: 2}}})
	Check(b.t, err)
	return client, payloads
}

func benchSetup(b *testing.B) (*broker, *Gateway) {
	broker := newBroker(b, "max_queued_messages 100000")
	g := start(b, Object{"url": broker.url(), "publish": "*:*", "mayCall": "*:*"})
	awaitStatus(g, true, "connected to")
	return broker, g
}

// BenchmarkMosquittoInvoke is from publishing a command until its result has arrived.
func BenchmarkMosquittoInvoke(b *testing.B) {
	for _, size := range []int{16, 1 << 20} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			broker, g := benchSetup(b)
			node, result := g.Connect("pi", "work"), JSON(strings.Repeat("x", size))
			client, results := broker.listen("nodegate/pi/result/work")
			for b.Loop() {
				_, err := client.Publish(b.Context(), &paho.Publish{Topic: "nodegate/pi/invoke/work", Payload: []byte("{}")})
				Check(b, err)
				node.Answer(awaitInvoke(node), result)
				Contains(b, string((<-results)[:10]), `"ok":true`)
			}
		})
	}
}

// BenchmarkMosquittoReading is from a node's write until a subscriber has the reading.
func BenchmarkMosquittoReading(b *testing.B) {
	for _, size := range []int{16, 16_000} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			broker, g := benchSetup(b)
			node, value := g.Connect("pi"), Object{"n": 1, "text": strings.Repeat("x", size)}
			_, values := broker.listen("nodegate/pi/reading/t")
			for b.Loop() {
				node.Emit("t", value)
				<-values
			}
		})
	}
}

// BenchmarkMosquittoDiscovery is from Home Assistant's start until it has 1,000 devices of five entities.
func BenchmarkMosquittoDiscovery(b *testing.B) {
	const nodes = 1000
	broker, g := benchSetup(b)
	_, values := broker.listen("nodegate/+/value/climate/tempC")
	for i := range nodes {
		g.Connect(fmt.Sprint("node", i), "light.on").Emit("climate", Object{"tempC": 21, "humidity": 40, "motion": true})
		<-values
	}
	client, devices := broker.listen("homeassistant/device/#")
	for b.Loop() {
		_, err := client.Publish(b.Context(), &paho.Publish{Topic: "homeassistant/status", Payload: []byte("online")})
		Check(b, err)
		for range nodes {
			<-devices
		}
	}
}
