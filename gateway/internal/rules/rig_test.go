package rules_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/readings"
	"github.com/nodegate/nodegate/gateway/internal/rules"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
	"github.com/nodegate/nodegate/pairing"
)

// rig is an Engine with a real registry, fleet and trail, whose nodes have no sockets so
// that the clock can be faked. The node "horn" is always there.
type rig struct {
	*rules.Engine
	t        testing.TB
	home     config.Home
	db       *store.Store
	registry *pairing.Registry
	fleet    *fleet.Fleet
	trail    *audit.Trail
	rules    string
	stop     func()
	// settle waits until all that is under way has happened.
	settle func()

	mu    sync.Mutex
	heard []string // the params of each invoke
	// react, if set, is called with each invoke, and reports whether it is answered.
	react func(nodeID string) bool
}

func parse(text string) ([]*rules.Rule, error) {
	home, err := os.MkdirTemp("", "rules")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(home)
	if err := os.WriteFile(config.Home(home).ConfigFile(), []byte("{rules: "+text+"}"), 0o600); err != nil {
		return nil, err
	}
	settings, err := config.Load(config.Home(home), nil)
	if err != nil {
		return nil, err
	}
	return rules.Parse(settings.Rules)
}

func mustParse(t testing.TB, text string) []*rules.Rule {
	t.Helper()
	parsed, err := parse(text)
	Check(t, err)
	return parsed
}

// sounds is a step whose invoke the rig hears as the name of the node that fired.
const sounds = `do: [{invoke: "horn:sound", params: {n: "{{node}}"}}]`

func inBubble(t *testing.T, text string, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) { test(newRig(t, text, synctest.Wait)) })
}

func newRig(t testing.TB, text string, settle func()) *rig {
	r := &rig{t: t, home: config.Home(t.TempDir()), rules: text, settle: settle}
	var err error
	r.db, err = store.Open(r.home.Database())
	Check(t, err)
	r.registry, err = pairing.Open(r.db)
	Check(t, err)
	r.trail = audit.New(r.db, zap.NewNop())
	r.add("horn")
	r.start()
	t.Cleanup(func() {
		r.stop()
		Check(t, r.db.Close())
	})
	return r
}

func (r *rig) start() {
	r.fleet = fleet.New(r.registry, r.trail, fleet.Policy{NodeRate: 1000}, func(time.Duration) {})
	r.Engine = rules.Open(rules.Options{Home: r.home, Registry: r.registry, Fleet: r.fleet, Trail: r.trail}, mustParse(r.t, r.rules))
	r.fleet.Watch(r.Engine)
	r.connect("horn")
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	engine := r.Engine
	running.Go(func() { engine.Run(ctx) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
	r.settle()
}

// killAndStart leaves the next Engine only what is in the file at this moment.
func (r *rig) killAndStart(down time.Duration) {
	path := filepath.Join(string(r.home), "rules.journal")
	written, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		Check(r.t, err)
	}
	r.stop()
	Check(r.t, os.WriteFile(path, append(written, `{"key":{"ru`...), 0o600))
	time.Sleep(down)
	r.start()
}

func (r *rig) set(text string) {
	r.rules = text
	r.Set(mustParse(r.t, text))
}

func (r *rig) add(ids ...string) {
	for _, id := range ids {
		_, _, err := r.registry.Add(pairing.Declaration{NodeID: id, Commands: []string{"sound"}}, "", nil)
		Check(r.t, err)
	}
}

func (r *rig) connect(id string) *fleet.Link {
	conn := &conn{rig: r}
	link, err := r.fleet.Attach(r.registry.Node(id), pairing.Origin{}, conn, func(link *fleet.Link) { conn.link = link })
	Check(r.t, err)
	return link
}

func (r *rig) disconnect(link *fleet.Link) { r.fleet.Detach(link, fleet.Ending{Reason: "closed"}) }

func (r *rig) emit(id, name, value string) { r.emitAged(id, name, value, 0) }

func (r *rig) emitAged(id, name, value string, age time.Duration) {
	r.Reading(readings.Reading{Node: r.registry.Node(id), Name: name, Value: []byte(value), At: time.Now().Add(-age), Age: age})
	r.settle()
}

// expect checks the params of the invokes since the last call.
func (r *rig) expect(when string, params ...string) {
	r.t.Helper()
	Equal(r.t, "the invokes "+when, r.takeHeard(), params)
}

func (r *rig) takeHeard() []string {
	r.settle()
	r.mu.Lock()
	defer r.mu.Unlock()
	heard := r.heard
	r.heard = nil
	return heard
}

func (r *rig) setReaction(react func(nodeID string) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.react = react
}

func (r *rig) rule(i int) api.Rule { return r.List(access.Operator())[i] }

type conn struct {
	fleet.Conn
	rig  *rig
	link *fleet.Link
}

func (c *conn) Invoke(id, _ string, params []byte, _ time.Duration) error {
	c.rig.mu.Lock()
	c.rig.heard = append(c.rig.heard, string(params))
	react := c.rig.react
	c.rig.mu.Unlock()
	if react == nil || react(c.link.NodeID) {
		c.link.Answer(id, spool.Of([]byte(`{"Big": 18446744073709551617, "small": 2}`)))
	}
	return nil
}

func (*conn) HasRoom(int) bool        { return true }
func (*conn) Abandon(string)          {}
func (*conn) WorkTime() time.Duration { return 0 }
func (*conn) Close(fleet.Ending)      {}
