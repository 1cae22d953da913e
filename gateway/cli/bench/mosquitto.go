package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// compareMosquitto does the work of the suite "bridge" beside an MQTT broker.
func (b *bench) compareMosquitto(ctx context.Context) error {
	const label = "beside Mosquitto: "
	program := findBroker()
	if program == "" {
		skip(mosquitto, "Debian has it in mosquitto")
		return nil
	}
	home, err := b.newHome(ctx, b.nodes)
	if err != nil {
		return err
	}
	settings := filepath.Join(b.scratch, "mosquitto.conf")
	if err := os.WriteFile(settings, []byte("allow_anonymous true\nset_tcp_nodelay true\nlog_type error\n"), 0o600); err != nil {
		return err
	}
	peers := []peer{home.peer(), mosquittoPeer(program, settings)}
	if err := inTurn(ctx, b.rounds, peers, func(p peer, s *server) error { return b.measureFleet(ctx, p, s, label) }); err != nil {
		return err
	}
	return inTurn(ctx, b.rounds, peers, func(p peer, s *server) error { return b.measureRoundTrips(ctx, p, s.address, label) })
}

// mosquittoPeer speaks MQTT 3.1.1 at QoS 0. It checks no password, and routes the bytes
// that we parse.
func mosquittoPeer(program, settings string) peer {
	const (
		connect, publish, subscribe = 0x10, 0x30, 0x82
		// These are the protocol's level, the flag for a clean session, and no keepalive.
		connectOptions        = "\x04\x02\x00\x00"
		packetID, atMostOnce  = "\x00\x01", "\x00"
		connected, subscribed = "\x20\x02\x00\x00", "\x90\x04" + packetID + atMostOnce + atMostOnce
		ping, pong            = "\xc0\x00", "\xd0\x00"
	)
	// All of these are shorter than 128 bytes, so one byte holds their length.
	text := func(s string) string { return fmt.Sprintf("\x00%c%s", len(s), s) }
	packet := func(kind byte, body string) string {
		return string([]byte{kind}) + fmt.Sprintf("%c%s", len(body), body)
	}
	routed := func(topic string) exchange {
		message := packet(publish, text(topic)+smallRequest)
		return exchange{message, []string{message}}
	}
	return peer{
		name: mosquitto, binary: true,
		start: func(ctx context.Context) (*server, error) {
			return start(ctx, nil, program, "-c", settings, "-p", "PORT")
		},
		hello: func(node int) exchange {
			topics := text("all") + atMostOnce + text(fmt.Sprint("n", node)) + atMostOnce
			send := packet(connect, text("MQTT")+connectOptions+text(nodeID(node))) + packet(subscribe, packetID+topics)
			return exchange{send, []string{connected, subscribed}}
		},
		ping:      exchange{ping, []string{pong}},
		request:   func(node int) exchange { return routed(fmt.Sprint("n", node)) },
		broadcast: routed("all"),
	}
}
