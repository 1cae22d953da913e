package openclaw

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
)

type invokeRequest struct {
	ID      string `json:"id"`
	NodeID  string `json:"nodeId"`
	Command string `json:"command"`
	Params  string `json:"paramsJSON"`
	// TimeoutMs keeps Apple's apps from giving up after 30 s.
	TimeoutMs int64 `json:"timeoutMs"`
}

// Invoke implements [fleet.Conn].
func (s *session) Invoke(id, command string, params []byte, timeout time.Duration) error {
	params, err := guarded(command, params)
	if err != nil {
		return err
	}
	line := eventLine("node.invoke.request", invokeRequest{id, s.nodeID, command, string(params), max(timeout.Milliseconds(), 1)})
	if len(line) > frames.MaxLineToNode {
		return fmt.Errorf("the params take %d bytes on the wire, and nodes are sent at most 8 MiB", len(line))
	}
	s.Send(line)
	return nil
}

// runParams are all that a caller may say of a program. A later host may take other
// params for the gateway's word, as it does "approved".
var runParams = []string{"agentId", "command", "cwd", "env", "needsScreenRecording", "runId", "sessionKey", "timeoutMs"}

// guarded returns params that leave the node's own guard in force. It drops those by which
// a gateway says that a person has approved a command. It also names the agent of a
// program, since a host that is told none skips the rules of every agent.
func guarded(command string, params []byte) ([]byte, error) {
	if jsontext.Value(params).Kind() != '{' {
		return params, nil
	}
	var members map[string]jsontext.Value
	if err := peerjson.Unmarshal(params, &members); err != nil {
		return nil, err
	}
	given, runs := len(members), strings.HasPrefix(command, "system.run")
	maps.DeleteFunc(members, func(name string, _ jsontext.Value) bool {
		return runs && !slices.Contains(runParams, name) || strings.HasPrefix(strings.ToLower(name), "approv")
	})
	if !runs && len(members) == given {
		return params, nil
	}
	var agent string
	_ = peerjson.Unmarshal(members["agentId"], &agent) // A host too takes anything but a string for none.
	if runs && strings.TrimSpace(agent) == "" {
		members["agentId"] = peerjson.MustMarshal(commands.OpenClawAgent)
	}
	return json.Marshal(members, peerjson.Lenient, json.Deterministic(true))
}

// Cancel implements [fleet.Conn]. The event is newer than protocol 3. Nothing else says
// whether a client knows it.
func (s *session) Cancel(id string) bool {
	if s.protocol < 4 {
		return false
	}
	s.Send(eventLine("node.invoke.cancel", object{"invokeId": id, "nodeId": s.nodeID}))
	return true
}

// Abandon implements [fleet.Conn]. These nodes queue nothing.
func (*session) Abandon(string) {}

// WorkTime implements [fleet.Conn].
func (*session) WorkTime() time.Duration { return 0 }
