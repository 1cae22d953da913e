package web_test

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

var churnSeed = flag.Uint64("seed", 1, "the seed of the random changes to the gateway")

// startWithFile starts a gateway that has a model, and whose settings can be reloaded.
func startWithFile(t *testing.T) *Gateway {
	settings := Settings(TempHome(t))
	StartModel(t, pausingModel(nil)).Use(&settings)
	writeSettings(t, settings, nil)
	return StartIn(t, settings.Home)
}

func writeSettings(t testing.TB, settings config.Config, rules []Object) {
	agent := Object{"provider": settings.Agent.Provider, "baseUrl": settings.Agent.BaseURL, "model": settings.Agent.Model, "apiKey": ModelKey}
	file := Object{"bridge": Object{"name": settings.Bridge.Name}, "agent": agent, "rules": append([]Object{}, rules...)}
	Check(t, os.WriteFile(settings.Home.Path("config.json"), []byte(file.String()), 0o600))
}

func setRules(g *Gateway, rules ...Object) {
	writeSettings(g.T, g.Config, rules)
	Do(g, api.Reload, api.None{})
	reread, err := g.Config.Reread()
	Check(g.T, err)
	g.Config.Rules = reread.Rules // For a restart.
}

// churn changes a gateway at random, as its operator and its nodes would. The gateway refuses many of the changes,
// such as a second node of one name, and that is part of the test.
type churn struct {
	*rand.Rand
	g *Gateway
	// cut breaks the connections of whoever watches.
	cut    func()
	tokens map[string]string
	links  map[string]*Node
}

// startChurn begins with some nodes, of which "pi" stays paired.
func startChurn(t *testing.T) *churn {
	c := &churn{Rand: rand.New(rand.NewPCG(*churnSeed, 0)), g: startWithFile(t), cut: func() {}, tokens: map[string]string{}, links: map[string]*Node{}}
	for _, id := range []string{"pi", "n1", "n2", "n3"} {
		c.tokens[id] = c.g.Add(id, "led")
		c.hello(id)
	}
	return c
}

func (c *churn) oneOf(choices ...string) string { return choices[c.IntN(len(choices))] }

func (c *churn) anyNode() string {
	return c.oneOf("pi", "pi", c.mortalNode(), c.mortalNode(), c.mortalNode())
}

func (c *churn) mortalNode() string { return fmt.Sprint("n", c.IntN(6)) }

func (c *churn) command() string { return c.oneOf("led", "camera.snap", "sms.send", "system.run") }

func (c *churn) name() string { return c.oneOf("Porch", "Shed", "Kitchen Pi", "<b>Attic</b>", "") }

// dial sends a node's first frame, and from then on ignores what the gateway says.
func (c *churn) dial(frame Object) *Node {
	node := c.g.Dial()
	frame["displayName"], frame["commands"] = c.name(), []string{"led", c.command()}
	node.Send(frame)
	go func() { _, _ = io.Copy(io.Discard, node.Conn) }() // It ends when the test closes the node.
	return node
}

func (c *churn) hello(id string) {
	c.links[id] = c.dial(Object{"type": "hello", "nodeId": id, "token": c.tokens[id]})
}

// send connects a node if need be. The gateway may have hung up on it.
func (c *churn) send(id string, frame Object) {
	if c.links[id] == nil {
		c.hello(id)
	}
	_, _ = fmt.Fprintln(c.links[id], frame)
}

func (c *churn) runCLI(args ...string) {
	self, err := os.Executable()
	Check(c.g.T, err)
	command := exec.Command(self, args...)
	command.Env = []string{asCLI + "=1", "NODEGATE_HOME=" + string(c.g.Config.Home)}
	if output, err := command.CombinedOutput(); err != nil && !strings.HasPrefix(string(output), "nodegate:") {
		c.g.T.Fatalf("nodegate %q: %v: %s", args, err, output)
	}
}

func attempt[P, R any](c *churn, op api.Operation[P, R], params P) R {
	result, _ := Try(c.g, op, params)
	return result
}

func (c *churn) keepToken(added api.Added) {
	if added.Token != "" {
		c.tokens[added.NodeID] = added.Token
		c.hello(added.NodeID)
	}
}

func (c *churn) report() {
	value := Object{"celsius": c.IntN(40)}
	c.send(c.anyNode(), Object{"type": "event", "event": c.oneOf("temperature", "door"), "payloadJSON": value.String()})
}

func (c *churn) disconnect() {
	id := c.anyNode()
	if link := c.links[id]; link != nil {
		_ = link.Close()
		delete(c.links, id)
	}
}

func (c *churn) answerRequest() {
	choice, old, name := c.IntN(4), c.mortalNode(), c.name()
	requests := Do(c.g, api.ListPending, api.None{}).Requests
	if len(requests) == 0 {
		return
	}
	switch id := requests[len(requests)-1].ID; choice {
	case 0:
		attempt(c, api.Reject, api.RejectParams{RequestID: id})
	case 1:
		attempt(c, api.Approve, api.ApproveParams{RequestID: id, Replace: old})
	case 2:
		attempt(c, api.Approve, api.ApproveParams{RequestID: id, Name: name})
	default:
		c.runCLI("nodes", "approve", id)
	}
}

func (c *churn) invite() {
	invitation := Do(c.g, api.Invite, api.InviteParams{Tags: []string{"garden"}})
	switch c.IntN(3) {
	case 0:
		c.dial(Object{"type": "pair-request", "nodeId": c.mortalNode(), "invite": invitation.URL[strings.LastIndex(invitation.URL, "/")+1:]})
	case 1:
		Do(c.g, api.Uninvite, api.UninviteParams{ID: Do(c.g, api.ListInvites, api.None{}).Invites[0].ID})
	}
}

func (c *churn) reloadRules() {
	rules := []Object{
		{"name": "door", "on": "*:door", "do": []Object{{"invoke": "nobody:led"}}},
		{"name": "hot", "on": "@garden:temperature", "if": "value.celsius > 20", "do": []Object{{"agent": "Is it too hot?"}}},
		{"name": "yearly", "schedule": "@yearly", "do": []Object{{"invoke": "Porch:camera.snap"}}},
	}
	setRules(c.g, rules[c.IntN(len(rules)):]...)
}

func (c *churn) chat() {
	params := Object{"sessionKey": c.oneOf("main", "main", "garden"), "message": fmt.Sprint("question ", c.IntN(100)), "idempotencyKey": fmt.Sprint(c.Int())}
	c.send(c.anyNode(), Object{"type": "req", "id": "1", "method": "chat.send", "paramsJSON": params.String()})
}

func (c *churn) restart() {
	c.g.Restart()
	clear(c.links)
}

// change makes count changes with a pause after each. Disruptive ones include cuts and a restart.
func (c *churn) change(count int, disruptive bool, pause time.Duration) {
	changes := []func(){
		c.report, c.report, c.report, c.report, c.disconnect, c.answerRequest, c.answerRequest, c.invite, c.reloadRules, c.chat, c.chat,
		func() { c.hello(c.anyNode()) },
		func() { c.dial(Object{"type": "pair-request", "nodeId": c.mortalNode()}) },
		func() {
			c.keepToken(attempt(c, api.Add, api.AddParams{NodeID: c.mortalNode(), Commands: []string{"led"}}))
		},
		func() { attempt(c, api.Replace, api.ReplaceParams{Node: c.mortalNode(), With: c.mortalNode()}) },
		func() { c.keepToken(attempt(c, api.Rotate, api.NodeParams{Node: c.anyNode()})) },
		func() { attempt(c, api.Revoke, api.NodeParams{Node: c.mortalNode()}) },
		func() { attempt(c, api.Unblock, api.NodeParams{Node: c.mortalNode()}) },
		func() { attempt(c, api.Rename, api.RenameParams{Node: c.anyNode(), Name: c.name()}) },
		func() { attempt(c, api.Grant, api.GrantParams{Node: c.anyNode(), Commands: []string{c.command()}}) },
		func() {
			attempt(c, api.EraseReadings, api.EraseParams{Node: c.anyNode(), Name: c.oneOf("temperature", "door")})
		},
		func() { attempt(c, api.ResetSession, api.SessionParams{Key: c.oneOf("main", "garden")}) },
		func() {
			attempt(c, []api.Operation[api.DeviceParams, api.Device]{api.TrustDevice, api.RevokeDevice}[c.IntN(2)], api.DeviceParams{DeviceID: "script"})
		},
		func() { c.runCLI("nodes", c.oneOf("grant", "ungrant"), c.anyNode(), c.command()) },
		func() { c.runCLI("nodes", c.oneOf("tag", "tag", "untag"), c.anyNode(), c.oneOf("garden", "indoors")) },
	}
	if disruptive {
		changes = append(changes, c.cut, c.cut)
	}
	for i := range count {
		if disruptive && i == count/2 {
			c.restart()
		}
		changes[c.IntN(len(changes))]()
		time.Sleep(pause)
	}
}
