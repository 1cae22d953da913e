// Package bench loads the real gateway, its peers and a bare echo
// server in turn, and prints medians and ratios. Rates vary between runs, so
// only the ratios of one run mean much.
package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// bench is one run's settings and findings.
type bench struct {
	nodes    int
	rounds   int
	duration time.Duration
	idleTime time.Duration
	resultMB int
	hosts    int
	copyMiB  int
	readings int
	nodegate string
	small    string
	nats     string
	openClaw string
	scratch  string
	report   report
}

// A suite measures one area. Each starts its own servers.
type suite struct {
	name string
	run  func(*bench, context.Context) error
}

var suites = []suite{
	{"bridge", (*bench).comparePeers},
	{"storm", (*bench).storms},
	{"tls", (*bench).compareTLS},
	{"mosquitto", (*bench).compareMosquitto},
	{"results", (*bench).largeResults},
	{"chat", (*bench).chat},
	{"sockets", (*bench).sockets},
	{"invokes", (*bench).invokes},
	{"run", (*bench).runs},
	{"each", (*bench).each},
	{"cp", (*bench).copies},
	{"link", (*bench).link},
	{"events", (*bench).plainReadings},
	{"reports", (*bench).acknowledgedReadings},
	{"history", (*bench).history},
	{"rule", (*bench).rule},
	{"openclaw", (*bench).openClawNodes},
	{"small", (*bench).smallNode},
	{"years", (*bench).years},
	{"wide", (*bench).wide},
	{"import", (*bench).imports},
	{"features", (*bench).features},
}

// Run measures what the program's arguments ask for, and prints the report.
func Run() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var names []string
	for _, s := range suites {
		names = append(names, s.name)
	}
	var b bench
	flag.IntVar(&b.nodes, "nodes", 10_000, "how many nodes to connect")
	flag.IntVar(&b.rounds, "rounds", 3, "how often to measure each thing")
	flag.DurationVar(&b.duration, "duration", time.Second, "how long to measure each rate")
	flag.DurationVar(&b.idleTime, "idle", 0, "how long to measure the processor time of idle nodes; pings repeat every 30s")
	flag.IntVar(&b.resultMB, "result-mb", 100, "the size of the large result")
	flag.IntVar(&b.hosts, "hosts", 100, "how many real node hosts to start")
	flag.IntVar(&b.copyMiB, "copy-mib", 1000, "the size of the file to copy")
	flag.IntVar(&b.readings, "readings", 1_000_000, "how many readings to send as plain events")
	flag.StringVar(&b.nodegate, "nodegate", filepath.Join(filepath.Dir(self), "nodegate"), "the gateway's binary")
	flag.StringVar(&b.small, "nodegate-node", filepath.Join(filepath.Dir(self), "nodegate-node"), "the small node's binary")
	flag.StringVar(&b.nats, "nats", "", "the binary of nats-server, to compare with")
	flag.StringVar(&b.openClaw, "openclaw", "", "the `folder` in which \"make openclaw\" has installed OpenClaw, to compare with")
	only := flag.String("only", strings.Join(names, ","), "the suites to run")
	var elsewhere remote
	flag.StringVar(&elsewhere.address, "gateway", "", "load the gateway at this `host:port` instead, which must be your own")
	flag.StringVar(&elsewhere.control, "control", "", "that gateway's control `URL`")
	flag.StringVar(&elsewhere.tokenFile, "token-file", "", "a `file` with a JWT that has the scope admin there")
	flag.StringVar(&elsewhere.pin, "tls-fingerprint", "", "the `SHA-256` of its control port's certificate")
	echo := flag.String("echo", "", "be the echo server, on this `address`")
	flag.Parse()
	if *echo != "" {
		return serveEcho(*echo)
	}
	chosen := strings.Split(*only, ",")
	if i := slices.IndexFunc(chosen, func(name string) bool { return !slices.Contains(names, name) }); i >= 0 {
		return fmt.Errorf("there is no suite %q: use %s", chosen[i], strings.Join(names, ", "))
	}
	if b.nodes < 1 || b.hosts < 1 || b.readings < 1 || b.rounds < 1 {
		return errors.New("-nodes, -hosts, -readings and -rounds must be at least 1")
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if b.scratch, err = os.MkdirTemp("", "nodegate-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)
	defer b.report.print(os.Stdout)
	if elsewhere.address != "" {
		return b.loadRemote(ctx, elsewhere)
	}
	for _, s := range suites {
		if !slices.Contains(chosen, s.name) {
			continue
		}
		fmt.Fprintln(os.Stderr, "measuring:", s.name)
		if err := s.run(&b, ctx); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}
