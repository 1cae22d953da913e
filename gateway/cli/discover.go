package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/gateway/control/api"
)

// beacon has the legacy shape. All but Answers is the advertiser's own claim.
type beacon struct {
	InstanceName string            `json:"instanceName"`
	Domain       string            `json:"domain"`
	DisplayName  string            `json:"displayName"`
	Host         string            `json:"host"`
	Port         uint16            `json:"port"`
	BridgePort   uint16            `json:"bridgePort"`
	LANHost      string            `json:"lanHost,omitempty"`
	TailnetDNS   string            `json:"tailnetDns,omitempty"`
	TLS          bool              `json:"bridgeTls"`
	Fingerprint  string            `json:"bridgeTlsFingerprintSha256,omitempty"`
	Verified     bool              `json:"fingerprintVerified"`
	Text         map[string]string `json:"txt"`
	Addresses    []string          `json:"addresses"`
	Answers      bool              `json:"answers"`
}

func (c *cli) discoverCommand() *cobra.Command {
	timeoutMs, server := int64(2000), ""
	cmd := command("discover", "List the gateways on the LAN and in the wide area", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		if server != "" {
			server = discovery.WithPort(server, 53)
		}
		beacons := c.browse(ctx, server, time.Duration(timeoutMs)*time.Millisecond)
		result := map[string]any{"timeoutMs": timeoutMs, "domains": []string{"local.", discovery.Domain}, "count": len(beacons), "beacons": beacons}
		return c.print(result, func() {
			if len(beacons) == 0 {
				c.remark("No gateway found. One with a loopback bind does not advertise, and mDNS does not cross routers.")
				return
			}
			var rows [][]string
			for _, b := range beacons {
				answers := "no answer"
				if b.Answers {
					answers = "answers"
				}
				rows = append(rows, []string{b.InstanceName, b.Domain, cmp.Or(b.Addresses...), answers, b.TailnetDNS, cmp.Or(labelled("unverified ", b.Fingerprint), "no TLS")})
			}
			c.table([]string{"NAME", "DOMAIN", "ADDRESS", "STATE", "TAILNET", "FINGERPRINT"}, rows)
		})
	})
	cmd.Example = `  nodegate discover
  nodegate discover --dns 100.101.102.103 --timeout 5s`
	cmd.Flags().Var(millis{&timeoutMs}, "timeout", "how long to listen")
	cmd.Flags().StringVar(&server, "dns", "", "the DNS `server` to ask for the wide area (default the system's)")
	return cmd
}

func (c *cli) browse(ctx context.Context, server string, wait time.Duration) (beacons []beacon) {
	var near, far []discovery.Beacon
	var nearErr, farErr error
	var browsing sync.WaitGroup
	browsing.Go(func() { near, nearErr = discovery.BrowseLAN(ctx, wait) })
	browsing.Go(func() { far, farErr = discovery.BrowseWideArea(ctx, server, wait) })
	browsing.Wait()
	if nearErr != nil {
		c.remark("The LAN was not searched: %v.", nearErr)
	}
	if farErr != nil {
		c.remark("The wide area was not searched: %v.", farErr)
	}
	found := slices.Concat(near, far)
	for i, answering := range discovery.Probe(ctx, found) {
		b := found[i]
		addresses := b.Addresses()
		if first := slices.Index(addresses, answering); first > 0 {
			addresses[0], addresses[first] = answering, addresses[0]
		}
		beacons = append(beacons, beacon{
			InstanceName: b.Instance, Domain: b.Domain, DisplayName: b.Name(), Host: b.Host, Port: b.Port, BridgePort: b.Port,
			LANHost: b.Text["lanHost"], TailnetDNS: b.Text["tailnetDns"], TLS: b.Fingerprint() != "", Fingerprint: b.Fingerprint(),
			Text: b.Text, Addresses: addresses, Answers: answering != "",
		})
	}
	return beacons
}

func (c *cli) dnsCommand() *cobra.Command {
	var zone bool
	setup := command("setup", "Print the steps that make the gateway discoverable in a tailnet", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		area, err := call(ctx, c, api.GetWideArea, api.None{})
		if err != nil {
			return err
		}
		if zone && area.Zone == "" {
			return errors.New(`the bridge has no tailnet address: set bridge.bind to "tailnet" or "tsnet", and see "nodegate status"`)
		}
		return c.print(area, func() {
			if zone {
				fmt.Fprint(c.Stdout, area.Zone) // Zone files are ASCII.
			} else {
				c.printDNSSteps(area)
			}
		})
	})
	setup.Example = `  nodegate dns setup
  nodegate dns setup --zone > nodegate.zone`
	setup.Flags().BoolVar(&zone, "zone", false, "print the records as a zone file, for a DNS server of your own")
	return group("dns", "Wide-area discovery", setup)
}

func (c *cli) printDNSSteps(area api.WideArea) {
	server, domain := "THE-GATEWAY'S-TAILNET-ADDRESS", strings.TrimSuffix(area.Domain, ".")
	var steps []string
	if len(area.Servers) > 0 {
		server = area.Servers[0].String()
	} else {
		steps = append(steps, `Put the bridge in a tailnet: add "tailnet" or "tsnet" to bridge.bind, and restart.`)
	}
	if !area.Enabled {
		file := c.home.ConfigFile()
		if c.remote.url != "" {
			file = "the gateway's config.json"
		}
		steps = append(steps, "Set discovery.wideArea.enabled to true in "+file+", and restart.")
	}
	steps = append(steps,
		fmt.Sprintf("In Tailscale's admin console, under DNS, add the custom nameserver %s, restricted to the domain %s.", server, domain),
		fmt.Sprintf(`Check from another machine with "nodegate discover", or: dig @%s PTR _clawdbot-bridge._tcp.%s`, server, domain))
	for i, step := range steps {
		c.printf("%d. %s", i+1, step)
	}
}
