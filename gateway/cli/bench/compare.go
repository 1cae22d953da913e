package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/procfs"
)

const (
	// stormWidth is how many dials are in flight. Far more overflow the
	// kernel's accept queue, and then its 1 s retry is what gets measured.
	stormWidth = 1000
	// settleTime comes before memory is read, for every server alike.
	settleTime = 8 * time.Second
	busyNodes  = 50
)

// peers returns the servers to compare.
func (b *bench) peers(ctx context.Context, secure bool) ([]peer, error) {
	home, err := b.newHome(ctx, b.nodes)
	if err != nil {
		return nil, err
	}
	peers := []peer{home.peer()}
	peers[0].tls = secure
	if b.nats != "" {
		p, err := b.natsPeer(secure)
		if err != nil {
			return nil, err
		}
		peers = append(peers, p)
	}
	if !secure {
		peers = append(peers, echoPeer(peers[0]))
	}
	return peers, nil
}

// inTurn measures each peer on a fresh server, round after round.
func inTurn(ctx context.Context, rounds int, peers []peer, measure func(peer, *server) error) error {
	for range rounds {
		for _, p := range peers {
			s, err := p.start(ctx)
			if err != nil {
				return err
			}
			err = measure(p, s)
			if s.stop(); err != nil {
				return fmt.Errorf("%s: %w", p.name, err)
			}
		}
	}
	return nil
}

func (b *bench) comparePeers(ctx context.Context) error {
	peers, err := b.peers(ctx, false)
	if err != nil {
		return err
	}
	if err := inTurn(ctx, b.rounds, peers, func(p peer, s *server) error { return b.measureFleet(ctx, p, s, "") }); err != nil {
		return err
	}
	return inTurn(ctx, b.rounds, peers, func(p peer, s *server) error { return b.measureRoundTrips(ctx, p, s.address, "") })
}

// storms lets all nodes dial in the same instant. A dial that finds the kernel's accept
// queue full is repeated only after 1 s, so those are counted too.
func (b *bench) storms(ctx context.Context) error {
	peers, err := b.peers(ctx, false)
	if err != nil {
		return err
	}
	label := fmt.Sprintf("%d nodes dial in the same instant", b.nodes)
	return inTurn(ctx, b.rounds, peers, func(p peer, s *server) error {
		before := acceptQueueOverflows()
		nodes, took, err := storm(ctx, p, s.address, b.nodes, b.nodes)
		closeAll(nodes)
		b.report.addTime(p.name, label, took)
		b.report.add(p.name, label+": found the accept queue full", "dials", acceptQueueOverflows()-before)

		return err
	})
}

// acceptQueueOverflows returns Linux's count for this network namespace. Other systems give 0.
func acceptQueueOverflows() float64 {
	self, err := procfs.Self()
	if err != nil {
		return 0
	}
	counts, err := self.Netstat()
	if err != nil || counts.ListenOverflows == nil {
		return 0
	}
	return *counts.ListenOverflows
}

func (b *bench) compareTLS(ctx context.Context) error {
	peers, err := b.peers(ctx, true)
	if err != nil {
		return err
	}
	return inTurn(ctx, b.rounds, peers, func(p peer, s *server) error {
		if err := b.measureFleet(ctx, p, s, "TLS: "); err != nil {
			return err
		}
		time.Sleep(3 * time.Second) // Until it has seen them all go.
		return b.measureRoundTrips(ctx, p, s.address, "TLS: ")
	})
}

// measureFleet counts all memory above that of an empty server, so that what
// the gateway keeps of a paired node counts too.
func (b *bench) measureFleet(ctx context.Context, p peer, s *server, label string) error {
	empty, err := b.emptyMemory(ctx, p, s, label)
	if err != nil {
		return err
	}
	nodes, took, err := storm(ctx, p, s.address, b.nodes, stormWidth)
	if err != nil {
		return err
	}
	defer closeAll(nodes)
	b.report.addTime(p.name, fmt.Sprintf("%s%d nodes reconnect", label, b.nodes), took)
	if err := idle(nodes, settleTime); err != nil {
		return err
	}
	b.report.add(p.name, label+"resident memory per idle node", "KiB", (s.memory("VmRSS")-empty)/float64(b.nodes))
	if b.idleTime > 0 && label == "" {
		b.measureIdleCPU(p, s, fmt.Sprintf("processor time with %d idle nodes", b.nodes), func() { err = idle(nodes, b.idleTime) })
	}
	for i := 0; i < 3 && p.broadcast.send != "" && err == nil; i++ {
		took, err = fanOut(p, nodes)
		b.report.addTime(p.name, fmt.Sprintf("%sone event to %d nodes", label, b.nodes), took)
	}
	return err
}

// measureIdleCPU reports the server's share of a core during wait, which must
// last idleTime.
func (b *bench) measureIdleCPU(p peer, s *server, label string, wait func()) {
	before := s.cpuTime()
	wait()
	b.report.add(p.name, label, "% of a core", 100*float64(s.cpuTime()-before)/float64(b.idleTime))
}

func (b *bench) emptyMemory(ctx context.Context, p peer, s *server, label string) (float64, error) {
	if p.name == ours {
		home, err := b.newHome(ctx, 0)
		if err != nil {
			return 0, err
		}
		if s, err = home.start(ctx); err != nil {
			return 0, err
		}
		defer s.stop()
	}
	time.Sleep(500 * time.Millisecond)
	if !p.tls {
		b.report.addTime(p.name, label+"no nodes: time to listen", s.startup)
		b.report.add(p.name, label+"no nodes: resident memory", "MiB", s.memory("VmRSS")/1024)
		b.report.add(p.name, label+"no nodes: of that, not pages of files", "MiB", s.memory("RssAnon")/1024)
	}
	if b.idleTime > 0 && label == "" && p.name == ours {
		b.measureIdleCPU(p, s, "no nodes: processor time", func() { time.Sleep(b.idleTime) })
	}
	return s.memory("VmRSS"), nil
}

func (b *bench) measureRoundTrips(ctx context.Context, p peer, address, label string) error {
	nodes, _, err := storm(ctx, p, address, min(busyNodes, b.nodes), stormWidth)
	if err != nil {
		return err
	}
	defer closeAll(nodes)
	pings, err := timeEach(during(b.duration), func() error { return nodes[0].do(p.ping) })
	if err != nil {
		return err
	}
	b.report.add(p.name, label+"ping round trip, median", "µs", float64(median(pings))/float64(time.Microsecond))
	for _, depth := range []int{1, 32} {
		perSecond, err := rate(p, nodes, depth, b.duration)
		if err != nil {
			return err
		}
		b.report.add(p.name, fmt.Sprintf("%ssmall RPCs, %d nodes with %d in flight", label, len(nodes), depth), "1/s", perSecond)
	}
	return nil
}
