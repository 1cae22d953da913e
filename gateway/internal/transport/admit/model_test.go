package admit_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
	"github.com/nodegate/nodegate/pairing"
)

// model is all that the operator has approved, and nothing else.
type model struct {
	db       *store.Store
	registry *pairing.Registry
	stop     func()

	visitors []*guest
	// approvals holds the one approval that counts for each node.
	approvals map[string]*approval
	tokens    []string // every one that was ever seen
}

type approval struct {
	request pairing.Request
	// token is empty until somebody has collected it.
	token   string
	granted map[string]bool
}

type guest struct {
	*visitor
	claim pairing.Declaration
	gone  bool
}

var (
	someID       = rapid.SampledFrom([]string{"a", "b"})
	someAddress  = rapid.SampledFrom([]string{"10.0.0.1", "10.0.0.2"})
	allCommands  = []string{"light", "camera", pairing.GuardCommand}
	someCommands = rapid.SampledFrom([][]string{nil, {"light"}, allCommands})
	oldTokens    = []string{strings.Repeat("1", 32), strings.Repeat("2", 32)}
)

func (m *model) restart(t *rapid.T) {
	m.stop()
	registry, err := pairing.Open(m.db)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() { registry.Run(ctx, func(err error) { t.Error(err) }); close(done) }()
	m.registry, m.visitors, m.stop = registry, nil, func() { cancel(); <-done }
}

func (m *model) arrive(t *rapid.T) *guest {
	time.Sleep(time.Millisecond)
	g := &guest{visitor: visit(someAddress.Draw(t, "address")), claim: pairing.Declaration{NodeID: someID.Draw(t, "id"), Commands: someCommands.Draw(t, "commands")}}
	m.visitors = append(m.visitors, g)
	return g
}

func (m *model) pending(t *rapid.T) pairing.Request {
	pending := m.registry.Pending()
	if len(pending) == 0 {
		t.Skip("nothing is pending")
	}
	slices.SortStableFunc(pending, func(a, b pairing.Request) int { return strings.Compare(a.NodeID, b.NodeID) })
	return pending[rapid.IntRange(0, len(pending)-1).Draw(t, "request")]
}

func (m *model) approve(t *rapid.T) {
	request := m.pending(t)
	if _, _, err := m.registry.Approve(request.ID, pairing.Choice{}); err != nil {
		t.Fatal(err)
	}
	if request.Kind != pairing.KindCommands {
		m.approvals[request.NodeID] = &approval{request: request, granted: map[string]bool{}}
	}
	a := m.approvals[request.NodeID]
	if i := slices.IndexFunc(m.tokens, func(token string) bool { return pairing.HashToken(token) == request.Presented }); request.Kind == pairing.KindAdopt {
		a.token = m.tokens[i]
	}
	for _, command := range request.Commands {
		a.granted[command] = a.granted[command] || command != pairing.GuardCommand
	}
}

func (m *model) changeGrant(t *rapid.T) {
	id, command, give := someID.Draw(t, "id"), rapid.SampledFrom(allCommands).Draw(t, "command"), rapid.Bool().Draw(t, "give")
	change := m.registry.Ungrant
	if give {
		change = m.registry.Grant
	}
	if _, err := change(id, pairing.Grant{Commands: []string{command}}); err == nil {
		m.approvals[id].granted[command] = give
	}
}

// check finds who has been handed a token, and tries every token on every id.
func (m *model) check(t *rapid.T) {
	for _, g := range m.visitors {
		if g.token == "" {
			continue
		}
		a := m.approvals[g.claim.NodeID]
		if a == nil || a.token != "" && a.token != g.token || g.gone || g.Origin != a.request.Origin || len(g.claim.Commands) != len(a.request.Commands) {
			t.Fatalf("%+v from %v got a token that was not for it", g.claim, g.Origin.Addr)
		}
		a.token, m.tokens, g.token = g.token, append(m.tokens, g.token), ""
	}
	sender := fleet.New(m.registry, nil, nil, nil)
	for _, id := range []string{"a", "b"} {
		a := m.approvals[id]
		for _, token := range m.tokens {
			if _, err := m.registry.Hello(pairing.Declaration{NodeID: id}, token, from("10.0.0.9")); (err == nil) != (a != nil && a.token == token) {
				t.Fatalf("hello as %s gave %v, but the approval is %+v", id, err, a)
			}
		}
		node := m.registry.Node(id)
		for _, command := range allCommands {
			if sent, want := sender.Check(access.Operator(), node, command, nil) == nil, a != nil && a.granted[command] && slices.Contains(node.Commands, command); sent != want {
				t.Fatalf("%s on %s is sent: %t, want %t", command, id, sent, want)
			}
		}
	}
}

func (m *model) actions() map[string]func(*rapid.T) {
	actions := map[string]func(*rapid.T){
		"": m.check, "approve": m.approve, "grant": m.changeGrant, "restart": m.restart,
		"request": func(t *rapid.T) { g := m.arrive(t); _ = m.registry.Ask(&g.Applicant, g.claim) },
		"hello": func(t *rapid.T) {
			g, token := m.arrive(t), m.tokens[rapid.IntRange(0, len(m.tokens)-1).Draw(t, "token")]
			if _, err := m.registry.Hello(g.claim, token, g.Origin); err != nil {
				_ = m.registry.OfferToken(&g.Applicant, g.claim, token)
			}
		},
		"disconnect, and perhaps retry": func(t *rapid.T) {
			if len(m.visitors) == 0 {
				t.Skip("nobody is there")
			}
			old := m.visitors[rapid.IntRange(0, len(m.visitors)-1).Draw(t, "visitor")]
			m.registry.Leave(&old.Applicant)
			if old.gone = true; rapid.Bool().Draw(t, "retry") {
				time.Sleep(time.Millisecond)
				retry := &guest{visitor: visit(old.Origin.Addr.String()), claim: old.claim}
				m.visitors = append(m.visitors, retry)
				_ = m.registry.Ask(&retry.Applicant, retry.claim)
			}
		},
		"reject":  func(t *rapid.T) { _, _ = m.registry.Reject(m.pending(t).ID, rapid.Bool().Draw(t, "forever")) },
		"unblock": func(t *rapid.T) { _, _ = m.registry.Unblock(someID.Draw(t, "id")) },
		"wait": func(t *rapid.T) {
			time.Sleep(rapid.SampledFrom([]time.Duration{time.Minute, 6 * time.Minute}).Draw(t, "time"))
		},
		"revoke": func(t *rapid.T) {
			id := someID.Draw(t, "id")
			_, _ = m.registry.Revoke(id)
			delete(m.approvals, id)
		},
	}
	for name, action := range maps.Clone(actions) {
		if name == "request" || name == "approve" { // Most of what matters comes after these.
			actions[fmt.Sprint(name, " again")] = action
		}
	}
	return actions
}

func TestNobodyIsServedWhoWasNotApproved(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		rapid.SyncTest(rt, func(rt *rapid.T) {
			db, err := store.Open(t.TempDir() + "/db")
			if err != nil {
				rt.Fatal(err)
			}
			defer db.Close()
			m := &model{db: db, stop: func() {}, approvals: map[string]*approval{}, tokens: slices.Clone(oldTokens)}
			m.restart(rt)
			defer func() { m.stop() }()
			rt.Repeat(m.actions())
		})
	})
}
