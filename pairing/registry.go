package pairing

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const sweepInterval = 2 * time.Second

// Store keeps a Registry's state.
type Store interface {
	// LoadPairing returns all that is stored, as one Change.
	LoadPairing() (Change, error)
	// SavePairing makes all of a Change durable, or none of it.
	SavePairing(Change) error
}

// Change is one transaction.
type Change struct {
	Nodes         []*Node
	DeleteNodes   []string
	Blocks        []Block
	DeleteBlocks  []Block
	Devices       []Device
	Retirements   []Retirement
	Invites       []Invite
	DeleteInvites []Invite
	// Adoptions, unless nil, replace the stored requests of KindAdopt. Other
	// requests come from nodes that will ask again.
	Adoptions []Request
	// Handovers apply, in order, to all that is stored under a node's id.
	Handovers []Handover

	// withdraws is set if it only takes rights away. Then it applies even if it
	// cannot be stored.
	withdraws bool
	answers   *request // the request that this change approves, if any
}

// Handover takes what is private to the id From. It goes to the id To, or out
// of every node's reach if To is empty.
type Handover struct{ From, To string }

// Observer hears what happens in a Registry. Its methods must not wait, nor
// change the Registry.
type Observer interface {
	// Requested announces a new request.
	Requested(Request)
	// Changed follows each change that the operator makes to a node.
	Changed(nodeID string)
	// Vacated follows Changed when a pairing under that id has begun or ended.
	Vacated(nodeID string)
}

type nobody struct{}

func (nobody) Requested(Request) {}
func (nobody) Changed(string)    {}
func (nobody) Vacated(string)    {}

// Registry is the pairing state of one gateway, safe for concurrent use. An
// operator's change is stored before it takes effect. What a hello changes is
// stored later, by Run, so that reconnecting never waits for the disk.
type Registry struct {
	store    Store
	observer Observer
	opened   time.Time

	// writing orders the writes to the store. It is taken before mu.
	writing sync.Mutex
	// unstored are changes that are in effect, oldest first. Guarded by writing.
	unstored []Change
	// storeFailure is why there are any, or nil.
	storeFailure atomic.Pointer[UnstoredError]

	// mu is never held during a write or a callback.
	mu             sync.RWMutex
	nodes          map[string]*Node
	byKey          map[string][]string            // the ids whose id or shown name has that nameKey
	byTag          map[string]map[string]struct{} // the ids of each tag's members
	retired        map[string][]Retirement        // by the nameKey of the id, and of the name
	unsaved        map[string]struct{}            // nodes that are newer here than in the store
	unsavedDevices map[string]struct{}
	requests       []*request // oldest first
	adoptions      bool       // the stored adoptions are out of date
	answered       []outcome  // the latest requests that ended
	blocks         map[blockKey]*Block
	devices        map[string]Device
	invites        map[TokenHash]Invite  // by the hash of the secret
	joining        map[string]*Applicant // by node id, the open connections of unheard nodes
}

// Open loads a Registry from store.
func Open(store Store) (*Registry, error) {
	stored, err := store.LoadPairing()
	if err != nil {
		return nil, err
	}
	r := Snapshot(stored)
	r.store = store
	return r, nil
}

// Snapshot returns a Registry of stored state that answers questions, and must
// not be asked to store a change.
func Snapshot(stored Change) *Registry {
	r := &Registry{
		observer:       nobody{},
		opened:         time.Now(),
		nodes:          make(map[string]*Node, len(stored.Nodes)),
		byKey:          make(map[string][]string, len(stored.Nodes)),
		byTag:          map[string]map[string]struct{}{},
		retired:        map[string][]Retirement{},
		unsaved:        map[string]struct{}{},
		unsavedDevices: map[string]struct{}{},
		blocks:         map[blockKey]*Block{},
		devices:        map[string]Device{},
		invites:        map[TokenHash]Invite{},
		joining:        map[string]*Applicant{},
	}
	for _, node := range stored.Nodes {
		if node.Serial == "" { // Format 1 had none.
			node.Serial = "id:" + node.NodeID
		}
	}
	r.apply(stored)
	for _, adoption := range stored.Adoptions {
		adoption.Declaration = adoption.normal()
		r.requests = append(r.requests, &request{Request: adoption})
	}
	return r
}

// Observe sets the Observer. Call it before the Registry is shared.
func (r *Registry) Observe(observer Observer) { r.observer = observer }

// Node returns the paired node with exactly that id, or nil.
func (r *Registry) Node(id string) *Node {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.nodes[id]
}

// set replaces a node, or removes it. The caller holds mu.
func (r *Registry) set(id string, node *Node) {
	old := r.nodes[id]
	if old != nil {
		old.outdated.Store(true)
	}
	r.index(old, node)
	r.indexTags(old, node)
	if node == nil {
		delete(r.nodes, id)
		return
	}
	node.registry, node.outdated = r, new(atomic.Bool)
	r.nodes[id] = node
}

// Count returns how many nodes are paired.
func (r *Registry) Count() int {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return len(r.nodes)
}

// Nodes returns all paired nodes, in no order.
func (r *Registry) Nodes() []*Node {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.AppendSeq(make([]*Node, 0, len(r.nodes)), maps.Values(r.nodes))
}

// Seen notes that a node was there just now.
func (r *Registry) Seen(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if old := r.nodes[id]; old != nil {
		node := *old
		node.LastSeen = time.Now()
		r.set(id, &node)
		r.unsaved[id] = struct{}{}
	}
}

// Run ends requests that expire and stores what hellos change, until ctx ends.
// It calls failed when storing begins to fail, and keeps trying.
func (r *Registry) Run(ctx context.Context, failed func(error)) {
	tick := time.NewTicker(sweepInterval)
	defer tick.Stop()
	for failing, last := false, false; !last; {
		select {
		case <-tick.C:
		case <-ctx.Done():
			last = true
		}
		err := r.sweep()
		if err != nil && !failing {
			failed(err)
		}
		failing = err != nil
	}
}

func (r *Registry) sweep() error {
	r.writing.Lock()
	defer r.writing.Unlock()
	r.expire()

	var change Change
	r.mu.Lock()
	unsaved := r.unsaved
	if len(unsaved) > 0 {
		r.unsaved = map[string]struct{}{}
	}
	for id := range unsaved {
		if node := r.nodes[id]; node != nil {
			change.Nodes = append(change.Nodes, node)
		}
	}
	for id := range r.unsavedDevices {
		change.Devices = append(change.Devices, r.devices[id])
	}
	clear(r.unsavedDevices)
	if r.adoptions {
		change.Adoptions, r.adoptions = r.adoptionsBut(nil), false
	}
	r.mu.Unlock()

	if change.Nodes == nil && change.Adoptions == nil && change.Devices == nil {
		return r.catchUp()
	}
	err := r.save(change)
	if err != nil {
		r.mu.Lock()
		for _, node := range change.Nodes {
			r.unsaved[node.NodeID] = struct{}{}
		}
		for _, device := range change.Devices {
			r.unsavedDevices[device.ID] = struct{}{}
		}
		r.adoptions = true
		r.mu.Unlock()
	}
	return err
}

// save stores a change, after those that are already in effect. The caller holds writing.
func (r *Registry) save(change Change) error {
	if err := r.catchUp(); err != nil {
		return err
	}
	return r.store.SavePairing(change)
}

func (r *Registry) catchUp() error {
	for len(r.unstored) > 0 {
		if err := r.store.SavePairing(r.unstored[0]); err != nil {
			return err
		}
		r.unstored = r.unstored[1:]
	}
	r.storeFailure.Store(nil)
	return nil
}

// Status fails while a withdrawal of rights is in effect and not stored.
func (r *Registry) Status() (string, error) {
	if failure := r.storeFailure.Load(); failure != nil {
		return "", fmt.Errorf("a revocation or a withdrawal is pending: %w", failure)
	}
	return "", nil
}

// commit stores a change, applies it, and tells the Observer. The change's nodes
// then belong to the Registry. After an UnstoredError it has been applied all
// the same. The caller holds writing.
func (r *Registry) commit(change Change) error {
	err := r.save(change)
	if err != nil && !change.withdraws {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	if err != nil {
		unstored := &UnstoredError{err}
		r.unstored = append(r.unstored, change)
		r.storeFailure.Store(unstored)
		err = unstored
	}
	r.mu.Lock()
	r.apply(change)
	for _, handover := range change.Handovers {
		r.renumberRivals(handover.From, change.answers)
	}
	r.mu.Unlock()

	for _, id := range change.DeleteNodes {
		r.observer.Changed(id)
	}
	for _, node := range change.Nodes {
		r.observer.Changed(node.NodeID)
	}
	for _, handover := range change.Handovers {
		r.observer.Vacated(handover.From)
	}
	return err
}

func (r *Registry) apply(change Change) {
	for _, node := range change.Nodes {
		id := node.NodeID
		// The node may have said hello while the change was being written.
		if live := r.nodes[id]; live != nil && live.Token == node.Token && !live.LastSeen.Equal(node.LastSeen) {
			node.Declaration, node.LastSeen, node.LastOrigin = live.Declaration, live.LastSeen, live.LastOrigin
			node.Ask, node.UnheardTokens = live.Ask, live.UnheardTokens
			node.refreshAsk()
			r.unsaved[id] = struct{}{}
		}
		r.set(id, node)
	}
	for _, id := range change.DeleteNodes {
		r.set(id, nil)
	}
	for _, device := range change.Devices {
		r.devices[device.ID] = device
	}
	for _, retirement := range change.Retirements {
		r.retire(retirement)
	}
	for _, invite := range change.DeleteInvites {
		delete(r.invites, invite.Secret)
	}
	for _, invite := range change.Invites {
		r.invites[invite.Secret] = invite
	}
	for _, block := range change.DeleteBlocks {
		delete(r.blocks, block.key())
	}
	for _, block := range change.Blocks {
		r.blocks[block.key()] = &block
	}
}

// edit commits a change to a copy of one node. The caller holds writing.
func (r *Registry) edit(id string, withdraws bool, change func(*Node)) (*Node, error) {
	old := r.Node(id)
	if old == nil {
		return nil, invalid("no node %q is paired", id)
	}
	node := *old
	change(&node)
	node.refreshAsk()
	return &node, r.commit(Change{Nodes: []*Node{&node}, withdraws: withdraws})
}

// editEach commits a change to the rights of several nodes: to all of them, or after
// an error to none. It returns those that differ now, and passes over any that is
// no longer paired.
func (r *Registry) editEach(nodes []*Node, withdraws bool, change func(*Node) error) (changed []*Node, err error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	for _, known := range nodes {
		old := known.Current()
		if old == nil {
			continue
		}
		node := *old
		if err := change(&node); err != nil {
			return nil, err
		}
		if !node.sameRights(old) {
			node.refreshAsk()
			changed = append(changed, &node)
		}
	}
	if changed == nil {
		return nil, nil
	}
	return changed, r.commit(Change{Nodes: changed, withdraws: withdraws})
}
