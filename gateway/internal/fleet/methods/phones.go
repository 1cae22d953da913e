package methods

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/hint"
	"github.com/nodegate/nodegate/pairing"
)

// Phones answers the operator socket of OpenClaw's phone apps, as the Table answers its node.
type Phones struct{ *Table }

// phoneRows are the methods without which an app cannot finish its setup, chat or talk.
// For the others each app has a way round: without talk.speak, it uses the phone's own voice.
func (t *Table) phoneRows() map[string]method {
	const read, write = pairing.ScopeRead, pairing.ScopeWrite
	rows := map[string]method{
		"agents.list":   {scope: read, handle: quick(listAgents)},
		"node.list":     {scope: read, handle: quick(t.listOwnNode)},
		"talk.config":   {scope: read, handle: quick(t.talkConfig)},
		"sessions.list": {scope: read, handle: slow(t.listPhoneSessions)},
		"chat.history":  {scope: read, handle: following(t, t.phoneHistory)},
		"chat.send":     {scope: write, handle: following(t, t.phoneSend)},
	}
	bridge, _ := t.rows()
	for _, name := range []string{"health", "config.get", "models.list", "voicewake.get", "chat.abort"} {
		rows[name] = bridge[name]
	}
	return rows
}

// Methods returns the names of those that it answers.
func (p Phones) Methods() []string { return slices.Sorted(maps.Keys(p.phones)) }

// Request answers one of the Methods.
func (p Phones) Request(link *fleet.Link, name string, params []byte) (*fleet.Message, Task, error) {
	row, known := p.phones[name]
	if !known { // The apps try dozens, so that is not worth a record.
		link.Spend(fleet.CostOf(len(params)))
		return nil, nil, fault.UnknownMethod(name)
	}
	return p.request(link, name, row, params)
}

// CheckRequest returns why the phone may not call a method, or nil.
func (p Phones) CheckRequest(link *fleet.Link, name string) error {
	row, known := p.phones[name]
	if !known {
		return fault.UnknownMethod(name)
	}
	return p.allow(link, name, row)
}

// phoneRefusal begins with one of the two phrases for which iOS forgives a failed health.
// After any other it drops both its sockets. It names none of OpenClaw's scopes, since the
// app would ask for those, which cannot help.
func phoneRefusal(link *fleet.Link, scope pairing.Scope, denied bool) string {
	if denied {
		return "unauthorized role: the gateway's bridge.methods.deny keeps this from all nodes"
	}
	return fmt.Sprintf("missing scope: %s. On the gateway, run: %s", scope, hint.Command("nodes grant --scope "+scope, link.NodeID))
}

func listAgents(*fleet.Link, none) (object, error) {
	return object{"defaultId": "main", "mainKey": "main", "scope": "per-sender", "agents": []object{{"id": "main"}}}, nil
}

// listOwnNode is what Android's setup waits for. A node learns of no other.
func (t *Table) listOwnNode(link *fleet.Link, _ none) (object, error) {
	var nodes []object
	if node := link.Who.Node(); node != nil {
		nodes = append(nodes, object{
			"nodeId": node.NodeID, "displayName": node.Name(), "platform": node.Platform, "version": node.Version,
			"deviceFamily": node.DeviceFamily, "caps": node.Caps, "commands": node.Granted,
			"paired": true, "approvalState": "approved", "connected": t.Fleet.LinkOf(node) != nil,
		})
	}
	return object{"ts": time.Now().UnixMilli(), "nodes": nodes}, nil
}

type talkConfigParams struct {
	IncludeSecrets bool `json:"includeSecrets"`
}

// talkConfig names a provider only to a phone that gets its key. The others use their own voice.
func (t *Table) talkConfig(link *fleet.Link, p talkConfigParams) (object, error) {
	visible, _, _ := t.visibleConfig(link)
	talk := object{}
	if interrupts := visible.Talk.InterruptOnSpeech; interrupts != nil {
		talk["interruptOnSpeech"] = *interrupts
	}
	if p.IncludeSecrets && visible.Talk.APIKey != "" {
		talk["provider"], talk["resolved"] = "elevenlabs", object{"provider": "elevenlabs", "config": visible.Talk}
	}
	config := object{"session": visible.Session, "ui": visible.UI}
	if len(talk) > 0 {
		config["talk"] = talk
	}
	return object{"config": config}, nil
}
