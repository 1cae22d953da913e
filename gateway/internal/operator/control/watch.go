package control

import (
	"bytes"
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/readings"
	"github.com/nodegate/nodegate/pairing"
)

// A watcher compares the gateway with what it has last sent, rather than follow events
// that each part would have to remember to raise. So it cannot miss a change, and one whose
// client is slow only skips states. Nodes never change in place, so comparing one costs
// two pointers.
const (
	lookInterval   = 250 * time.Millisecond
	statusInterval = 2 * time.Second // The status reads config.json.
	beatInterval   = 2 * time.Second
	// restFactor keeps a watcher of very many nodes to a small part of a core.
	restFactor = 20

	nodesPerChange    = 256
	readingsPerChange = 16 // nodes
	maxWatchedValue   = 1 << 10
)

// decisions lets watchers show an operator's change at once.
type decisions struct {
	mu   sync.Mutex
	made chan struct{}
}

func (d *decisions) next() <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.made == nil {
		d.made = make(chan struct{})
	}
	return d.made
}

func (d *decisions) announce() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.made != nil {
		close(d.made)
		d.made = nil
	}
}

// stateWatcher is one state.watch.
type stateWatcher struct {
	*Control
	caller access.Principal
	reply  func(api.StateChange) error

	lastSent, lastStatus time.Time
	sending              time.Duration // of this look
	lists                api.StateChange
	policy               *fleet.Policy
	nodes                map[string]*watched // by Serial
	looks                int
	readingsMark         uint64
	seed                 maphash.Seed
}

// watched is what was last sent of a node.
type watched struct {
	node     *pairing.Node
	link     *fleet.Link
	readings uint64 // a hash, or 0 for none
	look     int    // the last that found it
}

func (c *Control) watchState(ctx context.Context, caller access.Principal, _ api.None, reply func(api.StateChange) error) error {
	if err := c.makeRoom(ctx, caller, nodesPerChange+c.Registry.Count()/16); err != nil {
		return err
	}
	w := &stateWatcher{Control: c, caller: caller, reply: reply, nodes: map[string]*watched{}, seed: maphash.MakeSeed()}
	for {
		decided, began := c.decisions.next(), time.Now()
		if err := w.look(ctx); err != nil {
			return err
		}
		rest := min(restFactor*(time.Since(began)-w.sending), beatInterval)
		if w.looks == 1 {
			rest = 0
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-decided:
			time.Sleep(min(rest, lookInterval))
		case <-time.After(max(rest, lookInterval)):
		}
	}
}

func (w *stateWatcher) look(ctx context.Context) error {
	w.looks++
	w.sending = 0
	changed, err := w.sendNodes()
	if err == nil {
		err = w.sendReadings(changed)
	}
	if err != nil {
		return err
	}
	change, differs := w.changedLists(ctx)
	change.Whole = w.looks == 1
	if differs || time.Since(w.lastSent) >= beatInterval {
		return w.send(change)
	}
	return nil
}

func (w *stateWatcher) send(change api.StateChange) error {
	began := time.Now()
	err := w.reply(change)
	w.lastSent = time.Now()
	w.sending += w.lastSent.Sub(began)
	return err
}

// sendNodes returns the Serials of the nodes that have changed.
func (w *stateWatcher) sendNodes() (serials []string, _ error) {
	policy := w.Fleet.Policy()
	var gone []string
	for _, node := range w.Registry.Nodes() {
		known, link := w.nodes[node.Serial], w.Fleet.LinkOf(node)
		if known != nil && known.node.NodeID != node.NodeID { // Another device continues it.
			gone, known = append(gone, known.node.NodeID), nil
		}
		if known == nil {
			known = new(watched)
			w.nodes[node.Serial] = known
		}
		if known.node != node || known.link != link || policy != w.policy {
			serials = append(serials, node.Serial)
		}
		known.node, known.link, known.look = node, link, w.looks
	}
	w.policy = policy
	for serial, known := range w.nodes {
		if known.look != w.looks {
			gone = append(gone, known.node.NodeID)
			delete(w.nodes, serial)
		}
	}

	change := api.StateChange{Gone: gone} // These go first, since an id may have a new owner.
	for some := range slices.Chunk(serials, nodesPerChange) {
		for _, serial := range some {
			change.Nodes = append(change.Nodes, w.steadyView(w.nodes[serial]))
		}
		if err := w.send(change); err != nil {
			return nil, err
		}
		change = api.StateChange{}
	}
	if change.Gone != nil {
		return nil, w.send(change)
	}
	return serials, nil
}

// steadyView leaves out all that could change without the node or its link being replaced.
func (w *stateWatcher) steadyView(known *watched) api.Node {
	view := w.nodeView(known.node)
	view.RoundTripMs, view.Receiving, view.CommandInfo = 0, 0, nil
	view.Connected, view.ConnectedAt, view.LastSeen = false, 0, millis(known.node.LastSeen)
	if known.link != nil {
		view.Connected, view.ConnectedAt, view.LastSeen = true, millis(known.link.Since), 0
	}
	view.Dangerous = dangerousOn(known.node)
	return view
}

// sendReadings also looks at the nodes that have changed, since a name or a tag decides
// which readings the caller may see.
func (w *stateWatcher) sendReadings(changed []string) error {
	view, err := w.caller.Readings()
	if err != nil {
		return err
	}
	owners, all, mark := w.Readings.Changed(w.readingsMark)
	w.readingsMark = mark
	if all {
		owners = slices.Collect(maps.Keys(w.nodes))
	}
	if all && w.looks > 1 {
		if err := w.send(api.StateChange{Erased: true}); err != nil {
			return err
		}
	}
	owners = append(owners, changed...)
	slices.Sort(owners)
	owners = slices.DeleteFunc(slices.Compact(owners), func(serial string) bool { return w.nodes[serial] == nil })
	for some := range slices.Chunk(owners, readingsPerChange) {
		change, err := w.changedReadings(view, some)
		if err == nil && change.Readings != nil {
			err = w.send(change)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *stateWatcher) changedReadings(view access.ReadingView, owners []string) (change api.StateChange, _ error) {
	found := map[string][]api.LatestReading{}
	err := w.Readings.EachStoredLatest(owners, func(owner string, row readings.Row) error {
		if view.Shows(w.nodes[owner].node, row.Name) {
			found[owner] = append(found[owner], latestView(row))
		}
		return nil
	})
	for _, owner := range owners {
		known, latest, hash := w.nodes[owner], found[owner], uint64(0)
		slices.SortFunc(latest, func(a, b api.LatestReading) int { return strings.Compare(a.Name, b.Name) })
		if latest != nil {
			hash = maphash.Bytes(w.seed, peerjson.MustMarshal(latest))
		}
		if hash != known.readings {
			known.readings = hash
			change.Readings = append(change.Readings, api.NodeReadings{NodeID: known.node.NodeID, Latest: latest})
		}
	}
	return change, err
}

func latestView(row readings.Row) api.LatestReading {
	latest := api.LatestReading{Name: row.Name, AtMs: row.At, Value: row.Value}
	if len(row.Value) > maxWatchedValue {
		latest.Value, latest.Cut = peerjson.MustMarshal(strings.ToValidUTF8(string(row.Value[:maxWatchedValue]), "")), true
	}
	return latest
}

// changedLists returns the short lists that differ from those last sent.
func (w *stateWatcher) changedLists(ctx context.Context) (change api.StateChange, differs bool) {
	compare := func(sent, into *jsontext.Value, now jsontext.Value) {
		if !bytes.Equal(*sent, now) {
			*sent, *into, differs = now, now, true
		}
	}
	if time.Since(w.lastStatus) >= statusInterval {
		w.lastStatus = time.Now()
		compare(&w.lists.Status, &change.Status, listed(ctx, w.caller, w.status))
	}
	compare(&w.lists.Pending, &change.Pending, listed(ctx, w.caller, w.steadyPending))
	compare(&w.lists.Invites, &change.Invites, listed(ctx, w.caller, w.listInvites))
	compare(&w.lists.Blocks, &change.Blocks, listed(ctx, w.caller, w.listBlocks))
	compare(&w.lists.Devices, &change.Devices, listed(ctx, w.caller, w.listDevices))
	compare(&w.lists.Rules, &change.Rules, listed(ctx, w.caller, w.listRules))
	return change, differs
}

// listed returns the result of an operation that cannot fail, with its maps in order.
func listed[R any](ctx context.Context, caller access.Principal, list func(context.Context, access.Principal, api.None) (R, error)) jsontext.Value {
	result, _ := list(ctx, caller, api.None{})
	text, _ := json.Marshal(result, peerjson.Lenient, json.Deterministic(true))
	return text
}
