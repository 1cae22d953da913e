package doctor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/fleet/methods"
	"github.com/nodegate/nodegate/gateway/internal/hint"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
	"github.com/nodegate/nodegate/pairing"
)

const (
	recent = time.Hour
	// A phone displaces its own connection once at each launch.
	displacements = 5
	mostFindings  = 10
)

func (d *doctor) checkNodes(ctx context.Context) {
	if d.runsOtherBuild {
		return
	}
	stored, events, err := d.history(ctx)
	if err != nil {
		d.find("nodes", Problem, "see the database's check", "%v", err)
		return
	}
	known := commands.Names()
	for _, node := range stored.Nodes {
		known = append(known, node.Commands...)
	}
	d.checkNames(pairing.Snapshot(stored))
	d.checkPatterns("bridge.commands.deny", d.settings.Bridge.Commands.Deny, known)
	d.checkPatterns("bridge.methods.deny", d.settings.Bridge.Methods.Deny, methods.Names())

	refused, displaced := map[string]audit.Event{}, map[string]int{}
	lastDisplaced := map[string]time.Time{}
	for _, e := range events {
		switch who := cmp.Or(e.NodeID, e.Address); {
		case e.Kind == audit.KindRefused && refusalFix(e) != "":
			refused[who] = e
		case e.Kind == audit.KindConnected:
			delete(refused, e.NodeID)
			delete(refused, e.Address)
		case e.Reason == fleet.Displaced.Reason:
			displaced[who]++
			lastDisplaced[who] = time.UnixMilli(e.TS)
		}
	}
	maps.DeleteFunc(displaced, func(_ string, times int) bool { return times < displacements })
	for _, who := range first(refused) {
		d.find("nodes", Warning, refusalFix(refused[who]), "%s", refused[who].Message)
	}
	for _, id := range first(displaced) {
		d.reportSharedToken(id, displaced[id], time.Since(lastDisplaced[id]))
	}
	if len(refused)+len(displaced) == 0 {
		d.find("nodes", OK, "", "none is being refused or displaced")
	}
}

// reportSharedToken finds a problem only while the displacing goes on. A copy
// that has merely been stopped may come back, so a warning stays.
func (d *doctor) reportSharedToken(id string, times int, sinceLast time.Duration) {
	verdict, fix := Problem, fleet.SharedTokenFix
	if sinceLast >= fleet.RivalPause {
		verdict, fix = Warning, "it has stopped; unless you have done so already: "+fix
	}
	d.find("nodes", verdict, fix, "%q has displaced its own connection %d times in the last hour, last %v ago: "+
		"two machines share its identity, as after cloning a disk", id, times, sinceLast.Round(time.Second))
}

func (d *doctor) checkNames(registry *pairing.Registry) {
	collisions := registry.Collisions()
	for _, collision := range collisions[:min(len(collisions), mostFindings)] {
		d.find("names", Warning, hint.Command("nodes rename", pairing.Query(collision.NodeID))+" NEW-NAME",
			"the node %.80q: %v", collision.NodeID, collision.Reason)
	}
	for _, warning := range access.Unmatched(registry, pattern.Rules(d.settings.Agent.MayCall)) {
		d.find("names", Warning, "rename or tag the node, or correct the pattern", "agent.mayCall: %s", warning)
	}
}

func first[V any](found map[string]V) []string {
	return slices.Sorted(maps.Keys(found))[:min(len(found), mostFindings)]
}

// refusalFix is empty for refusals that keep nobody from connecting.
func refusalFix(e audit.Event) string {
	return map[string]string{ //nolint:gosec // These are hints, not tokens.
		"bad-token":         `if it is yours, approve it: "nodegate nodes pending" lists it`,
		"no-token":          `let it pair again, and approve that: "nodegate nodes pending"`,
		"no-operator-token": `chat needs a setup code, and an approval does not help: "nodegate nodes invite --openclaw"`,
		"blocked":           hint.Command("nodes unblock", e.NodeID),
		"tls-required":      hint.Command("nodes grant --plaintext", e.NodeID),
		"tls-off":           "remove bridge.tls.enabled, so that TLS and plaintext share the port",
		"tls-only":          "remove bridge.tls.enabled, so that TLS and plaintext share the port",
		"tls-failed":        `restore the certificate that it has pinned; for the original gateway's, run "nodegate import"`,
		"http":              "for OpenClaw's apps, leave openclaw.enabled on; web pages and other programs that speak HTTP belong on the control port",
		"bad-connect":       `OpenClaw's protocols 3 and 4 are taken: update the app, or join again with "nodegate nodes invite --openclaw"`,
		"not-lan":           "if it is yours, connect it through a tailnet, or change bridge.bind",
	}[e.Reason]
}

func (d *doctor) checkPatterns(key string, patterns, names []string) {
	for _, glob := range patterns {
		if !slices.ContainsFunc(names, pattern.Globs{glob}.Matches) {
			d.find("config", Warning, "correct its spelling, or remove it", "the pattern %q in %s matches nothing that is known, so it denies nothing", glob, key)
		}
	}
}

// history returns the paired nodes, and the recent part of the audit trail.
func (d *doctor) history(ctx context.Context) (stored pairing.Change, events []audit.Event, _ error) {
	const limit = 4 * audit.Keep
	since := time.Now().Add(-recent).UnixMilli()
	if d.running == nil {
		return store.Inspect(d.home.Database(), audit.Filter{Since: since, Limit: limit})
	}
	nodes, nodesErr := api.ListNodes.Call(ctx, d.gateway, api.None{})
	trail, err := api.ListEvents.Call(ctx, d.gateway, api.EventsParams{SinceMs: since, Limit: new(limit)})
	for _, node := range nodes.Nodes {
		stored.Nodes = append(stored.Nodes, &pairing.Node{Declaration: pairing.Declaration(node.Declaration), Alias: node.Alias, Tags: node.Tags})
	}
	for _, e := range trail.Events {
		events = append(events, audit.Event{
			TS: e.TS, Kind: audit.Kind(e.Kind), NodeID: e.NodeID, Address: e.Address, Reason: e.Reason, Message: e.Message,
		})
	}
	return stored, events, cmp.Or(nodesErr, err)
}
