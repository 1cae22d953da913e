package mqtt

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/readings"
	"github.com/nodegate/nodegate/pairing"
)

func (p *publisher) takeChanges(ctx context.Context) {
	var nodes []*pairing.Node
	for id := range p.inbox.takeChanges() {
		if d := p.devices[p.serialOf[id]]; d != nil {
			nodes = append(nodes, d.node)
		}
		if node := p.Registry.Node(id); node != nil {
			nodes = append(nodes, node)
		}
	}
	p.refresh(ctx, nodes)
}

func (p *publisher) reviewAll(ctx context.Context) {
	var nodes []*pairing.Node
	for _, d := range p.devices {
		d.needsReading = true
		nodes = append(nodes, d.node)
	}
	for _, node := range p.Registry.Nodes() {
		if p.devices[node.Serial] == nil {
			nodes = append(nodes, node)
		}
	}
	p.refresh(ctx, nodes)
}

// reviewUntold shows only the devices that have changed without the link being told, since
// announcing all would keep an idle gateway busy. A level can depend on another node's name.
func (p *publisher) reviewUntold(ctx context.Context) {
	changed := p.reread(p.devices, p.settings.Load())
	var nodes []*pairing.Node
	for _, d := range p.devices {
		if changed[d] || d.level != levelOf(p.Registry, d.node) {
			nodes = append(nodes, d.node)
		}
	}
	p.refresh(ctx, nodes)
}

// refresh brings the devices of some pairings up to date, and shows them.
func (p *publisher) refresh(ctx context.Context, nodes []*pairing.Node) {
	s := p.settings.Load()
	reviewed, unread := map[string]*device{}, map[string]*device{}
	bySerial := sync.OnceValue(p.nodesBySerial)
	for _, earlier := range nodes {
		serial, node := earlier.Serial, earlier.Current()
		if node == nil { // It is revoked, or replaced by a device with another id.
			node = bySerial()[serial]
		}
		if d := p.devices[serial]; d != nil && p.serialOf[d.node.NodeID] == serial {
			delete(p.serialOf, d.node.NodeID)
		}
		if node == nil || !s.covers(node) {
			p.remove(ctx, serial)
			delete(reviewed, serial)
			continue
		}
		d := p.review(node, s)
		reviewed[serial] = d
		if d.needsReading {
			unread[serial] = d
		}
	}
	p.conn.health.countDevices(len(p.devices))
	p.reread(unread, s)
	for _, d := range reviewed {
		p.show(ctx, d)
	}
}

func (p *publisher) nodesBySerial() map[string]*pairing.Node {
	nodes := map[string]*pairing.Node{}
	for _, node := range p.Registry.Nodes() {
		nodes[node.Serial] = node
	}
	return nodes
}

func (p *publisher) remove(ctx context.Context, serial string) {
	if p.devices[serial] != nil {
		delete(p.devices, serial)
		p.mirror.match(ctx, serial, nil)
		p.saveSoon()
	}
}

// review makes or updates the device of a node.
func (p *publisher) review(node *pairing.Node, s *settings) *device {
	d := p.devices[node.Serial]
	if d == nil {
		d = newDevice(node)
		d.recall(p.remembered[node.Serial])
		p.devices[node.Serial] = d
	}
	d.needsReading = d.needsReading || !sameNames(d.node, node)
	p.serialOf[node.NodeID] = node.Serial
	d.node, d.level, d.online = node, levelOf(p.Registry, node), p.Fleet.LinkOf(node) != nil
	d.commands = nil
	for _, name := range p.Fleet.Invokable(node) {
		if len(d.commands) < maxCommands && len(name) <= maxCommandName && s.broker.Invoking(node, name).IsAllowed(node, name) {
			d.commands = append(d.commands, commands.On(node, name))
		}
	}

	return d
}

// sameNames reports whether the same patterns cover two versions of a node.
func sameNames(a, b *pairing.Node) bool {
	return a.NodeID == b.NodeID && a.Alias == b.Alias && slices.Equal(a.Tags, b.Tags)
}

// reread takes in the newest stored readings of devices, by serial, and forgets those that
// are erased or no longer covered. It returns the devices that this has changed.
func (p *publisher) reread(devices map[string]*device, s *settings) (changed map[*device]bool) {
	if len(devices) == 0 {
		return nil
	}
	changed = map[*device]bool{}
	owner := "" // Each question waits for the disk, so several devices share one about all.
	if len(devices) == 1 {
		owner = slices.Collect(maps.Keys(devices))[0]
	}
	began, stored := time.Now(), map[*series]bool{}
	err := p.Readings.EachLatest(owner, func(serial string, row readings.Row) error {
		d := devices[serial]
		if d == nil || !s.publish.Cover(d.node.AnswersTo, row.Name) {
			return nil
		}
		// One that is known came through the inbox, and so will its successors.
		if known := d.series[row.Name]; known == nil || known.at.IsZero() {
			p.apply(d, row.Name, row.Value, time.UnixMilli(row.At))
			changed[d] = true
		}
		stored[d.series[row.Name]] = true
		return nil
	})
	if err == nil { // While the store fails, what it lacks was not erased.
		_, err = p.Readings.Status()
	}
	for _, d := range devices {
		d.needsReading = false
		forgotten := d.forget(func(name string, known *series) bool {
			isErased := err == nil && !stored[known] && known.at.Before(began) && !s.unstored.Cover(d.node.AnswersTo, name)
			return isErased || !s.publish.Cover(d.node.AnswersTo, name)
		})
		if forgotten {
			changed[d] = true
			p.saveSoon()
		}
	}
	return changed
}
