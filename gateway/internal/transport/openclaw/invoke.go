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
	params, err := withoutApprovals(command, params)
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

// withoutApprovals drops the params by which a gateway says that a person has approved
// a command. They would lift the node's own guard.
func withoutApprovals(command string, params []byte) ([]byte, error) {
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
	if len(members) == given {
		return params, nil
	}
	return json.Marshal(members, peerjson.Lenient, json.Deterministic(true))
}

// Cancel implements [fleet.Conn]. Nothing says whether a client knows the event.
func (s *session) Cancel(id string) bool {
	s.Send(eventLine("node.invoke.cancel", object{"invokeId": id, "nodeId": s.nodeID}))
	return true
}

// Abandon implements [fleet.Conn]. These nodes queue nothing.
func (*session) Abandon(string) {}

// WorkTime implements [fleet.Conn].
func (*session) WorkTime() time.Duration { return 0 }
