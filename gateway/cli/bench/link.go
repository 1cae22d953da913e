package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodegate/nodegate/gateway/control/api"
)

const (
	linkRate      = 10_000_000 // bits a second, each way
	linkRoundTrip = 50 * time.Millisecond
	// linkPayload is what the headers of TCP and IP leave of linkRate.
	linkPayload = linkRate * 1448 / 1500

	nearAddress  = "10.77.0.1"
	nearAddress6 = "fd77::1"
	farAddress   = "10.77.0.2"
)

var errNoSlowLink = errors.New(`the slow link needs Linux, root and a network namespace of its own, which "make bench" makes`)

// link measures nodes that are not on loopback.
func (b *bench) link(ctx context.Context) error {
	link, err := openSlowLink(ctx)
	if errors.Is(err, errNoSlowLink) {
		fmt.Fprintln(os.Stderr, "skipped:", err)
		return nil
	}
	if err != nil {
		return err
	}
	defer link.Close()
	if err := b.copiesOverLink(ctx); err != nil {
		return err
	}
	return b.reconnectsByAddress(ctx)
}

func withHost(address, host string) string {
	_, port, _ := net.SplitHostPort(address) // It is a server's.
	return net.JoinHostPort(host, port)
}

// reconnectsByAddress times what the gateway does for a hello only if that is from a LAN.
func (b *bench) reconnectsByAddress(ctx context.Context) error {
	home, err := b.newHome(ctx, b.nodes)
	if err != nil {
		return err
	}
	home.bind = "lan"
	for _, from := range []struct{ name, host string }{{"loopback", "127.0.0.1"}, {"a LAN's IPv4 address", nearAddress}, {"a LAN's IPv6 address", nearAddress6}} {
		err := inTurn(ctx, b.rounds, []peer{home.peer()}, func(p peer, s *server) error {
			nodes, took, err := storm(ctx, p, withHost(s.address, from.host), b.nodes, stormWidth)
			closeAll(nodes)
			b.report.addTime(ours, fmt.Sprintf("%d nodes reconnect from %s", b.nodes, from.name), took)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// copiesOverLink copies a file each way, and meanwhile times small invokes on the same node.
func (b *bench) copiesOverLink(ctx context.Context) error {
	const size = 12 << 20
	home, err := b.newHome(ctx, 0)
	if err != nil {
		return err
	}
	source, target := filepath.Join(b.scratch, "link", "source"), filepath.Join(b.scratch, "link", "target")
	if err := errors.Join(os.Mkdir(filepath.Dir(source), 0o700), writeDurably(source, rand.Reader, size)); err != nil {
		return err
	}
	home.bind = "lan"
	fleet := &hostFleet{gatewayHome: home}
	if fleet.gateway, err = home.start(ctx); err != nil {
		return err
	}
	defer fleet.stop()
	fleet.gateway.address = withHost(fleet.gateway.address, farAddress)
	if err := fleet.addHosts(ctx, b.nodegate, 1, []string{"device.info", "file.get", "file.put"}, []string{"--allow-files", filepath.Dir(source)}); err != nil {
		return err
	}
	operator := api.Local(home.home.Socket())
	defer operator.Close()
	timeInvokes := func(label string, keepOn func() bool) error {
		times, err := timeEach(keepOn, func() error {
			return only(api.Invoke.Call(ctx, operator, api.InvokeParams{Node: nodeID(0), Command: "device.info"}))
		})
		b.report.addTime(ours, label+", median", median(times))
		b.report.addTime(ours, label+", worst", slices.Max(times))
		return err
	}
	if err := timeInvokes("slow link: a small invoke alone", during(b.duration)); err != nil {
		return err
	}

	remote := nodeID(0) + ":"
	for range b.rounds {
		for _, way := range []struct{ name, from, to string }{{"to", source, remote + target}, {"from", remote + source, target}} {
			copying, copied := context.WithCancel(ctx)
			var invoking errgroup.Group
			invoking.Go(func() error {
				return timeInvokes("slow link: a small invoke during a copy "+way.name+" the node", func() bool { return copying.Err() == nil })
			})
			began := time.Now()
			err := fleet.cli(ctx, "nodes", "cp", way.from, way.to)()
			b.report.add(ours, "slow link: the share of it that a copy "+way.name+" the node fills", "%", 100*8*size/time.Since(began).Seconds()/linkPayload)
			copied()
			if err := errors.Join(err, invoking.Wait(), removeCopy(target, size)); err != nil {
				return err
			}
		}
	}
	return nil
}
