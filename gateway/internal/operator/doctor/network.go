package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/network/bind"
	"github.com/nodegate/nodegate/gateway/internal/network/tailnet"
)

var serviceFixes = map[string]string{
	config.BindTailnet: `start Tailscale and run "tailscale up"; the gateway follows by itself`,
	config.BindTsnet:   "open the login URL, or check tailnet.authKey and tailnet.controlUrl",
	"mdns":             `connect to a network with multicast, or give nodes the address ("nodegate nodes invite")`,
	"canvas":           "make the folder if it is missing, and else raise the system's limit on watched files",
	"pairing":          "free some space on the disk; the gateway then stores it by itself",
	"config":           `correct config.json if need be, and run "nodegate reload" or restart the gateway`,
	"mqtt":             `start the broker, or correct the mqtt settings and run "nodegate reload"`,
	"disk":             "free some space",
	"rules":            "free some space, or make the state folder writable",
	"agent":            `mend that, and try a turn with "nodegate chat"`,
}

func (d *doctor) checkServices(ctx context.Context) {
	for _, service := range d.running.Services {
		switch {
		case service.Name == "identity": // The check of the nodes finds the same in the audit trail.
		case !service.OK:
			d.find(service.Name, Problem, serviceFixes[service.Name], "%s", service.Detail)
		case service.Name == "rules":
			d.checkRules(ctx, service)
		case service.Name == "mdns":
			beacons, err := discovery.BrowseLAN(ctx, 1500*time.Millisecond)
			if err == nil && !slices.ContainsFunc(beacons, func(b discovery.Beacon) bool {
				return b.Port == d.running.Port && b.Fingerprint() == d.running.Fingerprint
			}) {
				err = errors.New("the gateway's own advert cannot be browsed")
			}
			d.judge("mdns", err, "let UDP port 5353 through the firewall", service.Detail)
		case service.Name != "agent": // It has a check of its own.
			d.find(service.Name, OK, "", "%s", service.Detail)
		}
	}
}

func (d *doctor) checkPorts() {
	ports := []bind.Options{
		{Section: "bridge", Bind: d.settings.Bridge.Bind, Port: d.settings.Bridge.Port},
		{Section: "control", Bind: d.settings.Control.Bind, Port: d.settings.Control.Port},
	}
	if d.settings.CanvasHost.Enabled {
		ports = append(ports, bind.Options{Section: "canvasHost", Bind: d.settings.Bridge.Bind, Port: d.settings.CanvasHost.Port})
	}
	for _, options := range ports {
		port, err := bind.Open(options)
		if d.judge(options.Section+".port", err, "free the port, or change "+options.Section+".port", fmt.Sprintf("%d is free", options.Port)) {
			defer port.Close() // Only at the end, so that two settings cannot name one port.
		}
	}
}

func (d *doctor) checkTailscale(ctx context.Context) {
	if !d.settings.Binds().Has(config.BindTailnet) {
		return
	}
	if state := tailnet.Host(string(d.settings.Tailnet.Socket), true, zap.NewNop()).Look(ctx); state.Problem != "" {
		d.find(config.BindTailnet, Problem, serviceFixes[config.BindTailnet], "%s", state.Problem)
	} else {
		d.find(config.BindTailnet, OK, "", "up at %v", state.Addrs)
	}
}
