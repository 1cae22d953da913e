package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"time"
)

// firingsPerNode stays within the 60 a minute that a rule allows each node.
const firingsPerNode = 10

// rule times the way from one node's reading to the invoke that a rule sends to another.
func (b *bench) rule(ctx context.Context) error {
	home, err := b.newHome(ctx, busyNodes+1)
	if err != nil {
		return err
	}
	const settings = `{rules: [{name: "warm", on: "*:temperature", if: "value.celsius > 10",
		do: [{invoke: "%s:device.info", params: {from: "{{node}}", celsius: "{{value.celsius}}"}}]}]}`
	if err := os.WriteFile(home.home.ConfigFile(), fmt.Appendf(nil, settings, nodeID(busyNodes)), 0o600); err != nil {
		return err
	}
	const label = "from a reading to its rule's invoke at another node"
	// Each round has a fresh gateway, so no node gets near the rule's limit.
	return inTurn(ctx, b.rounds, []peer{home.peer()}, func(p peer, s *server) error {
		nodes, _, err := storm(ctx, p, s.address, busyNodes+1, stormWidth)
		if err != nil {
			return err
		}
		defer closeAll(nodes)
		sensors, target := newSensors(0), nodes[busyNodes]
		var times []time.Duration
		for i := range busyNodes * firingsPerNode {
			took, err := timeFiring(nodes[i%busyNodes], target, sensors.temperature())
			if err != nil {
				return err
			}
			times = append(times, took)
			time.Sleep(5 * time.Millisecond) // Each reading finds the gateway at rest, as in a house.
		}
		b.report.addTime(ours, label+", median", median(times))
		return nil
	})
}

func timeFiring(reporter, target *node, s sample) (time.Duration, error) {
	event := string(appendEvent(nil, s))
	began := time.Now()
	if err := target.SetReadDeadline(began.Add(10 * time.Second)); err != nil {
		return 0, err
	}
	if _, err := io.WriteString(reporter, event); err != nil {
		return 0, err
	}
	invoke, err := target.readLine()
	if err != nil {
		return 0, fmt.Errorf("the rule sent no invoke: %w", err)
	}
	took := time.Since(began)
	if !bytes.HasPrefix(invoke, []byte(`{"type":"invoke"`)) {
		return 0, fmt.Errorf("got %.200q, want an invoke", invoke)
	}
	return took, only(target.Write(appendAnswer(nil, invoke)))
}
