package admit_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"pgregory.net/rapid"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/chat"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/share"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
	"github.com/nodegate/nodegate/gateway/internal/transport/admit"
	"github.com/nodegate/nodegate/pairing"
)

// model is all that the operator has decided, and nothing else. It drives the real
// registry, desk, fleet, chat and database, with guests in place of a transport.
type model struct {
	db *store.Store
	// These are made anew at each restart.
	registry *pairing.Registry
	fleet    *fleet.Fleet
	chat     *chat.Chat
	desk     *admit.Desk
	ctx      context.Context
	stop     func()
	running  sync.WaitGroup
	guests   []*guest

	paired  map[string]*lineage // by id
	retired map[string]bool     // in lower case
	tokens  []string            // every one that was ever seen
	count   int
	invites []*invitation
}

// lineage is one pairing, through all of its tokens and devices.
type lineage struct {
	number   int
	id, name string
	// request is the approval that counts. Its token is empty until it is collected.
	request pairing.Request
	token   string
	granted map[string]bool
	wrote   bool // to its private session
	tagged  bool // with "door", which is an id and a name too
	// invite may send it a token anew, until it has been heard from.
	invite *invitation
}

type invitation struct {
	id, secret string
	left       int // uses
	ended      bool
}

func (l *lineage) secret() string { return fmt.Sprintf(`"secret-%d"`, l.number) }

// guest is a connection.
type guest struct {
	visitor admit.Visitor
	origin  pairing.Origin
	claim   pairing.Declaration
	lineage *lineage // as whom it was let in

	mu       sync.Mutex
	closed   bool
	welcomed bool
	token    string
	received []string // the params of invokes
}

func (g *guest) locked(change func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change()
}

func (g *guest) Invoke(_, _ string, params []byte, _ time.Duration) error {
	g.locked(func() { g.received = append(g.received, string(params)) })
	return nil
}

func (g *guest) Welcome(_ *pairing.Node, token string) func() {
	return func() { g.locked(func() { g.welcomed, g.token = true, token }) }
}

func (g *guest) Ending() (closed bool) {
	g.locked(func() { closed = g.closed })
	return closed
}

func (g *guest) Close(fleet.Ending)             { g.locked(func() { g.closed = true }) }
func (g *guest) Refuse(error)                   {}
func (g *guest) HasRoom(int) bool               { return true }
func (g *guest) Cancel(string) bool             { return false }
func (g *guest) Abandon(string)                 {}
func (g *guest) WorkTime() time.Duration        { return 0 }
func (g *guest) Emit(...*fleet.Message)         {}
func (g *guest) CanvasURL(*pairing.Node) string { return "" }
func (g *guest) Receiving() int64               { return 0 }

func (m *model) Greet(*fleet.Link)     {}
func (m *model) Gone(*fleet.Link)      {}
func (m *model) Vacated(nodeID string) { m.chat.Forget(nodeID) }

var (
	allIDs       = []string{"a", "b", "door"}
	someID       = rapid.SampledFrom(allIDs)
	someName     = rapid.SampledFrom([]string{"", "door", "Door", "b"})
	someAddress  = rapid.SampledFrom([]string{"10.0.0.1", "10.0.0.2"})
	allCommands  = []string{"light", "camera", pairing.GuardCommand}
	someCommands = rapid.SampledFrom([][]string{nil, {"light"}, {"light"}, allCommands, allCommands})
	oldTokens    = []string{strings.Repeat("1", 32), strings.Repeat("2", 32)}
)

func must(t *rapid.T, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

func pick[T any](t *rapid.T, what string, items []T) T {
	if len(items) == 0 {
		t.Skip("there is no ", what)
	}
	return items[rapid.IntRange(0, len(items)-1).Draw(t, what)]
}

func (m *model) restart(t *rapid.T) {
	m.stop()
	registry, err := pairing.Open(m.db)
	must(t, err)
	trail := audit.New(m.db, zap.NewNop())
	m.chat, err = chat.New(chat.Options{Store: m.db, Agent: agent.New(config.Agent{}), Trail: trail, Disk: share.NewDisk("."), Answers: share.NewPool(1 << 30)})
	must(t, err)
	m.registry, m.guests, m.fleet = registry, nil, fleet.New(registry, trail, fleet.Policy{NodeRate: 1000}, func(time.Duration) {})
	m.desk = admit.New(registry, m.fleet, trail, m)
	ctx, cancel := context.WithCancel(context.Background())
	m.running.Go(func() { registry.Run(ctx, func(err error) { t.Error(err) }) })
	m.ctx = ctx
	m.stop = func() {
		cancel()
		m.running.Wait()
	}
}

func (m *model) connect(origin pairing.Origin, claim pairing.Declaration) *guest {
	time.Sleep(time.Millisecond)
	g := &guest{origin: origin, claim: claim}
	m.desk.Receive(&g.visitor, g, origin)
	m.guests = append(m.guests, g)
	return g
}

func (m *model) arrive(t *rapid.T) *guest {
	claim := pairing.Declaration{NodeID: someID.Draw(t, "id"), DisplayName: someName.Draw(t, "claim"), Commands: someCommands.Draw(t, "commands")}
	return m.connect(from(someAddress.Draw(t, "address")), claim)
}

func (m *model) somePaired(t *rapid.T) *lineage {
	return m.paired[pick(t, "node", slices.Sorted(maps.Keys(m.paired)))]
}

func (m *model) somePending(t *rapid.T) pairing.Request {
	pending := m.registry.Pending()
	slices.SortStableFunc(pending, func(a, b pairing.Request) int { return strings.Compare(a.NodeID, b.NodeID) })
	return pick(t, "request", pending)
}

func (m *model) begin(id string, commands []string) *lineage {
	m.count++
	l := &lineage{number: m.count, id: id, granted: map[string]bool{}}
	for _, command := range commands {
		l.granted[command] = command != pairing.GuardCommand
	}
	m.paired[id] = l
	return l
}

func (m *model) approve(t *rapid.T, choice pairing.Choice) {
	request := m.somePending(t)
	_, node, err := m.registry.Approve(request.ID, choice)
	if err != nil {
		if request.Obstacle == nil && choice.Name == "" && choice.Replace == nil {
			t.Fatalf("a request that showed no obstacle: %v", err)
		}
		return
	}
	l := m.paired[request.NodeID]
	if request.Kind == pairing.KindCommands {
		for _, command := range request.Commands {
			l.granted[command] = true
		}
		return
	}
	if choice.Replace != nil {
		l = m.paired[choice.Replace.NodeID]
		delete(m.paired, l.id)
	}
	if l == nil {
		l = m.begin(request.NodeID, request.Commands)
	}
	maps.DeleteFunc(l.granted, func(command string, _ bool) bool { return !slices.Contains(request.Commands, command) })
	if choice.Name == "" && node.Alias != l.name && (l.name != "" || m.retired[strings.ToLower(node.Alias)]) {
		t.Fatalf("%q was given the name %q unasked; it had %q, and retired are %v", node.NodeID, node.Alias, l.name, m.retired)
	}
	m.retired[l.id] = m.retired[l.id] || l.id != request.NodeID
	l.id, l.name, l.request, l.token = request.NodeID, node.Alias, request, ""
	l.invite = nil
	m.paired[l.id] = l
	if request.Kind == pairing.KindAdopt {
		l.token = m.tokens[slices.IndexFunc(m.tokens, func(token string) bool { return pairing.HashToken(token) == request.Presented })]
	}
}

func (m *model) invite(t *rapid.T) *invitation {
	uses := rapid.IntRange(1, 2).Draw(t, "uses")
	invite, secret, err := m.registry.Invite(pairing.Terms{Uses: uses, Tags: []string{"door"}}, time.Hour)
	must(t, err)
	m.invites = append(m.invites, &invitation{id: invite.ID, secret: secret, left: uses})
	return m.invites[len(m.invites)-1]
}

// redeem brings an invite on a connection that may lose the answer, and may then retry.
func (m *model) redeem(t *rapid.T, invite *invitation) {
	claim := pairing.Declaration{NodeID: someID.Draw(t, "id"), DisplayName: someName.Draw(t, "claim"), Commands: someCommands.Draw(t, "commands")}
	origin := from(someAddress.Draw(t, "address"))
	origin.TLS = true
	if rapid.Bool().Draw(t, "lost") {
		g := m.connect(origin, claim)
		g.Close(fleet.Ending{})
		paired := m.present(t, g, invite)
		if rapid.Bool().Draw(t, "restart") {
			m.restart(t)
		}
		if !rapid.Bool().Draw(t, "retry") {
			return
		}
		if !m.present(t, m.connect(origin, claim), invite) && paired {
			t.Fatalf("%q is stranded", claim.NodeID)
		}
		return
	}
	m.present(t, m.connect(origin, claim), invite)
}

func (m *model) present(t *rapid.T, g *guest, invite *invitation) (admitted bool) {
	if g.visitor.Redeem(g.claim, invite.secret) != nil {
		return false
	}
	l := m.paired[g.claim.NodeID]
	switch {
	case invite.ended || l == nil && invite.left == 0:
		t.Fatalf("%+v admitted %q", invite, g.claim.NodeID)
	case l == nil:
		invite.left--
		l = m.begin(g.claim.NodeID, g.claim.Commands)
		l.invite, l.tagged = invite, true
	case l.invite != invite || l.request.Origin != g.origin:
		t.Fatalf("an invite took over %q", g.claim.NodeID)
	}
	l.request, l.token = pairing.Request{Declaration: g.claim, Origin: g.origin}, ""
	return true
}

func (m *model) changeTag(t *rapid.T) {
	l, change := m.somePaired(t), m.registry.Tag
	if l.tagged {
		change = m.registry.Untag
	}
	_, err := change([]*pairing.Node{m.registry.Node(l.id)}, []string{"door"})
	must(t, err)
	l.tagged = !l.tagged
}

func (m *model) changeGrant(t *rapid.T) {
	l, command, give := m.somePaired(t), rapid.SampledFrom(allCommands).Draw(t, "command"), rapid.Bool().Draw(t, "give")
	change := m.registry.Ungrant
	if give {
		change = m.registry.Grant
	}
	_, err := change(l.id, pairing.Grant{Commands: []string{command}})
	must(t, err)
	l.granted[command] = give
}

func (m *model) leave(t *rapid.T) {
	old := pick(t, "guest", m.guests)
	old.Close(fleet.Ending{})
	if rapid.Bool().Draw(t, "noticed") {
		old.visitor.Leave(fleet.Ending{})
	}
	if rapid.Bool().Draw(t, "retry") {
		_ = m.connect(old.origin, old.claim).visitor.Ask(old.claim)
	}
}

// invoke holds a command for a node, with params that only that lineage may see.
func (m *model) invoke(t *rapid.T) {
	l := m.somePaired(t)
	in := fleet.Invocation{Caller: access.Operator(), Node: m.registry.Node(l.id), Command: "light", Params: []byte(l.secret()), Wait: 2 * time.Minute}
	m.running.Go(func() { _, _ = m.fleet.Invoke(m.ctx, in) })
}

// write has any guest, even one whose token is dead, write to its private session.
func (m *model) write(t *rapid.T) {
	g := pick(t, "guest who was let in", slices.DeleteFunc(slices.Clone(m.guests), func(g *guest) bool { return g.lineage == nil }))
	link := g.visitor.Link()
	key := transcript.PrivateKey(link.NodeID)
	_, _ = m.chat.Patch(link.Who, key, func(*transcript.Session) error { return nil })
	if _, err := m.chat.Inject(link.Who, key, strings.Trim(g.lineage.secret(), `"`)); err == nil {
		g.lineage.wrote = true
	}
}

func (m *model) check(t *rapid.T) {
	synctest.Wait()
	for _, g := range m.guests {
		g.locked(func() { m.checkGuest(t, g) })
	}
	for _, id := range allIDs {
		m.checkNode(t, id)
	}
	members := m.registry.Tagged("door")
	for id, l := range m.paired {
		node := m.registry.Node(id)
		allowed := access.Operator().InvokeOnly(pattern.Rules{"@door:*"}).MayInvoke(node, "light", nil) == nil
		if allowed != l.tagged || slices.Contains(members, node) != l.tagged {
			t.Fatalf("the pattern @door:* allows %+v: %t, and the tag has %d members", l, allowed, len(members))
		}
	}
	if slices.Contains(members, nil) {
		t.Fatal("a node that is gone has kept its tag")
	}
	// A token for "door:*" reaches the one node of that id or name, and no other.
	for _, text := range allIDs {
		caller, reached := access.Operator().InvokeOnly(pattern.Rules{text + ":*"}), 0
		for id, l := range m.paired {
			meant := id == text || strings.EqualFold(l.name, text)
			if meant {
				reached++
			}
			if allowed := caller.MayInvoke(m.registry.Node(id), "light", nil) == nil; allowed != meant || reached > 1 {
				t.Fatalf("the pattern %s:* allows %+v: %t, and reaches %d nodes", text, l, allowed, reached)
			}
		}
	}
}

func (m *model) checkGuest(t *rapid.T, g *guest) {
	if g.token != "" {
		l := m.paired[g.claim.NodeID]
		approved := l != nil && g.origin == l.request.Origin && g.claim.DisplayName == l.request.DisplayName &&
			len(g.claim.Commands) == len(l.request.Commands)
		if !approved || g.closed || l.token != "" && l.token != g.token {
			t.Fatalf("%+v from %v got a token that was not for it", g.claim, g.origin.Addr)
		}
		l.token, m.tokens, g.token = g.token, append(m.tokens, g.token), ""
	}
	if g.welcomed {
		g.lineage, g.welcomed = m.paired[g.claim.NodeID], false
	}
	for _, params := range g.received {
		if params != g.lineage.secret() {
			t.Fatalf("%+v was sent %s", g.lineage, params)
		}
	}
	if link := g.visitor.Link(); link != nil && link.Who.Node() == nil && !g.closed {
		t.Fatalf("%q stays connected with a dead token", link.NodeID)
	}
}

// checkNode tries every token on an id, and looks at its grants and its session.
func (m *model) checkNode(t *rapid.T, id string) {
	l, node := m.paired[id], m.registry.Node(id)
	if (l == nil) != (node == nil) {
		t.Fatalf("%s is %+v, want %+v", id, node, l)
	}
	for _, token := range m.tokens {
		_, err := m.registry.Hello(pairing.Declaration{NodeID: id}, token, pairing.Origin{Addr: from("10.0.0.9").Addr, TLS: true})
		if (err == nil) != (l != nil && l.token == token) {
			t.Fatalf("hello as %s gave %v, but the approval is %+v", id, err, l)
		}
		if err == nil {
			l.invite = nil
		}
	}
	if l == nil {
		return
	}
	for _, command := range allCommands {
		sent := m.fleet.Check(access.Operator(), node, command, nil) == nil
		if want := l.granted[command] && node.Declares(command); sent != want {
			t.Fatalf("%s on %s is sent: %t, want %t", command, id, sent, want)
		}
	}
	for _, other := range allIDs {
		_, messages, err := m.chat.History(m.ctx, access.Node(node), transcript.PrivateKey(other), 100)
		if (err == nil) != (other == id) || other == id && l.wrote != (len(messages) > 0) {
			t.Fatalf("%+v reads %d messages of %s: %v", l, len(messages), other, err)
		}
		for _, message := range messages {
			if !strings.Contains(string(message), l.secret()) {
				t.Fatalf("%+v reads %s", l, message)
			}
		}
	}
}

func (m *model) actions() map[string]func(*rapid.T) {
	actions := map[string]func(*rapid.T){
		"": m.check, "grant": m.changeGrant, "restart": m.restart, "tag": m.changeTag, "leave": m.leave, "invoke": m.invoke, "write": m.write,
		"new invite": func(t *rapid.T) { m.redeem(t, m.invite(t)) },
		"old invite": func(t *rapid.T) { m.redeem(t, pick(t, "invite", m.invites)) },
		"uninvite": func(t *rapid.T) {
			invite := pick(t, "invite", m.invites)
			_, _ = m.registry.Uninvite(invite.id)
			invite.ended = true
		},
		"request": func(t *rapid.T) {
			g := m.arrive(t)
			_ = g.visitor.Ask(g.claim)
		},
		"hello": func(t *rapid.T) {
			g := m.arrive(t)
			_ = g.visitor.Hello(g.claim, pick(t, "token", m.tokens))
		},
		"approve":         func(t *rapid.T) { m.approve(t, pairing.Choice{}) },
		"approve by name": func(t *rapid.T) { m.approve(t, pairing.Choice{Name: someName.Draw(t, "name")}) },
		"replace":         func(t *rapid.T) { m.approve(t, pairing.Choice{Replace: m.registry.Node(m.somePaired(t).id)}) },
		"reject":          func(t *rapid.T) { _, _ = m.registry.Reject(m.somePending(t).ID, rapid.Bool().Draw(t, "forever")) },
		"unblock":         func(t *rapid.T) { _, _, _ = m.registry.Unblock(someID.Draw(t, "id")) },
		"wait": func(t *rapid.T) {
			time.Sleep(rapid.SampledFrom([]time.Duration{time.Second, time.Minute, 6 * time.Minute}).Draw(t, "time"))
		},
		"rename": func(t *rapid.T) {
			l, name := m.somePaired(t), someName.Draw(t, "name")
			if _, err := m.registry.Rename(l.id, name); err == nil {
				l.name = name
			}
		},
		"rotate": func(t *rapid.T) {
			l := m.somePaired(t)
			_, token, err := m.registry.Rotate(l.id)
			must(t, err)
			l.invite = nil
			l.token, m.tokens = token, append(m.tokens, token)
		},
		"revoke": func(t *rapid.T) {
			l := m.somePaired(t)
			_, err := m.registry.Revoke(l.id)
			must(t, err)
			m.retired[l.id], m.retired[strings.ToLower(l.name)] = true, true
			delete(m.paired, l.id)
		},
	}
	for _, name := range []string{"request", "approve", "write"} { // Most of what matters comes after these.
		actions[name+" again"] = actions[name]
	}
	return actions
}

func TestNothingReachesTheWrongDevice(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		rapid.SyncTest(rt, func(rt *rapid.T) {
			db, err := store.Open(t.TempDir() + "/db")
			must(rt, err)
			defer db.Close()
			m := &model{db: db, stop: func() {}, paired: map[string]*lineage{}, retired: map[string]bool{}, tokens: slices.Clone(oldTokens)}
			m.restart(rt)
			defer func() { m.stop() }()
			rt.Repeat(m.actions())
		})
	})
}
