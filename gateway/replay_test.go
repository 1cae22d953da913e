package gateway_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/pairing"
)

// record is one line of a recording of the original gateway's traffic.
type record struct {
	Conn      int
	From      string
	Line, Did string
	Closed    bool
}

func recordings(t *testing.T) string {
	dir := os.Getenv("NODEGATE_TEST_RECORDINGS")
	if dir == "" {
		t.Skip("NODEGATE_TEST_RECORDINGS names no folder of recordings")
	}
	return dir
}

// replay plays the node's and the operator's side of a recording.
type replay struct {
	*Gateway
	conns map[int]*Node
	// ours maps the recording's tokens and invoke ids to this gateway's.
	ours map[string]string
	// await ends the invoke that is open.
	await func() (api.InvokeResult, error)
	// skip says which records have no counterpart here.
	skip func(record, Object) bool
}

func TestReplayRecordings(t *testing.T) {
	dir := recordings(t)
	nothing := func(record, Object) bool { return false }
	rejections := 0
	for name, c := range map[string]struct {
		paired bool
		skip   func(record, Object) bool
	}{
		"clawgo-pair":           {skip: nothing},
		"clawgo-first-run":      {skip: nothing},
		"clawgo-agent-request":  {paired: true, skip: nothing},
		"nodehost-pair-and-run": {skip: nothing},
		// Nodes see only a part of the settings, so the hashes differ.
		"rpc-tour":    {skip: func(_ record, f Object) bool { return f["id"] == "r44" }},
		"stale-token": {skip: nothing},
		// A command that the node does not declare is never sent.
		"nodehost-denied": {paired: true, skip: func(r record, f Object) bool {
			return strings.Contains(r.Did+r.Line, "camera.snap") || f.Text("error.message") == "command not supported"
		}},
		// After a rejection the node is held, and raises no second request.
		"nodehost-rejected": {skip: func(r record, _ Object) bool {
			if r.Did == "reject" {
				rejections++
			}
			return rejections > 1 && r.From != "node"
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := &replay{Gateway: Start(t, StartModel(t, tourModel).Use), conns: map[int]*Node{}, ours: map[string]string{}, skip: c.skip}
			r.play(filepath.Join(dir, name+".jsonl"), c.paired)
		})
	}
}

func (r *replay) play(path string, paired bool) {
	file, err := os.ReadFile(path)
	Check(r.T, err)
	compared := 0
	for line := range strings.Lines(string(file)) {
		var rec record
		Check(r.T, json.Unmarshal([]byte(line), &rec))
		frame := Object{"line": rec.Line}.Inner("line")
		n, known := r.conns[rec.Conn]
		if !known {
			if paired {
				r.pairAs(frame)
			}
			n = r.Dial()
			r.conns[rec.Conn] = n
		}
		switch {
		case n == nil || r.skip(rec, frame) || !replayed(frame):
		case rec.Closed:
			Check(r.T, n.Close())
			r.conns[rec.Conn] = nil
		case rec.From == "operator":
			r.operate(rec.Did)
		case rec.From == "node":
			r.send(n, rec.Line, frame)
		default:
			r.compare(n, frame)
			compared++
		}
	}
	if compared < 2 {
		r.T.Fatalf("only %d frames were compared", compared)
	}
}

// tourModel does what the recordings' mock model did.
func tourModel(r *ModelRequest) {
	switch r.Question() {
	case "count slowly":
		r.Text("One")
		r.Stall()
	case "fail please":
		r.Refuse(400, `{"error":{"message":"no"}}`)
	default:
		r.Say("Hello", " from the mock model.")
	}
}

// replayed leaves out the events whose number and timing are free, and the
// second, empty final with which the original ended some runs.
func replayed(frame Object) bool {
	if event := frame.Inner("payloadJSON"); frame["event"] == "chat" {
		return event["state"] != "delta" && (event["state"] != "final" || event["message"] != nil || event["runId"] == "run-3")
	}
	return !slices.Contains([]string{"tick", "health", "agent"}, frame.Text("event"))
}

// unused are the fields of the original's answers that no client reads, and
// that have no meaning here.
var unused = regexp.MustCompile(`^(error\.details\.issues.*|message\.usage|models\.0\.reasoning|(schema\.required|config\.|parsed\.).*|` +
	`(entry|sessions\.0)\.(skillsSnapshot|model|modelProvider|contextTokens|systemSent))$`)

func (r *replay) pairAs(hello Object) {
	var commands []string
	for i := range hello.Len("commands") {
		commands = append(commands, hello.Text(fmt.Sprint("commands.", i)))
	}
	r.ours[hello.Text("token")] = r.Add(hello.Text("nodeId"), commands...)
}

func (r *replay) operate(did string) {
	verb, rest, _ := strings.Cut(did, " ")
	if verb == "invoke" {
		command, params, _ := strings.Cut(rest, " ")
		node := Do(r.Gateway, api.ListNodes, api.None{}).Nodes[0].NodeID
		if command == pairing.GuardCommand {
			Do(r.Gateway, api.Grant, api.GrantParams{Node: node, Commands: []string{command}})
		}
		r.await = r.Invoke(api.InvokeParams{Node: node, Command: command, Params: []byte(params)})
		return
	}
	var id string
	Eventually(r.T, "a pair-request is pending", func() bool {
		for _, request := range Do(r.Gateway, api.ListPending, api.None{}).Requests {
			if request.Kind == api.KindPair {
				id = request.ID
			}
		}
		return id != ""
	})
	if verb == "approve" {
		Do(r.Gateway, api.Approve, api.ApproveParams{RequestID: id, Choice: api.Choice{Scopes: pairing.Scopes{pairing.ScopeAdmin}}})
	} else {
		Do(r.Gateway, api.Reject, api.RejectParams{RequestID: id})
	}
}

func (r *replay) send(n *Node, line string, frame Object) {
	for theirs, ours := range r.ours {
		line = strings.ReplaceAll(line, theirs, ours)
	}
	if n.Send(line); frame["type"] != "invoke-res" {
		return
	}
	if result, err := r.await(); frame["ok"] == true {
		Check(r.T, err)
		Equal(r.T, "the result", string(result.Payload), frame.Text("payloadJSON"))
	} else {
		Fails(r.T, err, frame.Text("error.message"))
	}
}

func (r *replay) compare(n *Node, want Object) {
	// Answers and events may overtake each other.
	got := n.Await(want.String(), func(f Object) bool { return replayed(f) && (f["type"] == "event") == (want["type"] == "event") })
	for _, same := range []string{"type", "code", "message", "event", "command", "ok", "error.code", "error.details.method"} {
		Equal(r.T, fmt.Sprintf("%s in %.300v", same, got), got.Get(same), want.Get(same))
	}
	switch want["type"] {
	case "pair-ok":
		r.ours[want.Text("token")] = got.Text("token")
	case "invoke":
		r.ours[want.Text("id")] = got.Text("id")
	default:
		Equal(r.T, "the id", got["id"], want["id"])
	}
	if hash := got.Inner("payloadJSON").Text("hash"); hash != "" {
		r.ours[want.Inner("payloadJSON").Text("hash")] = hash
	}
	if missing := slices.DeleteFunc(lacking(map[string]any(got), map[string]any(want), ""), unused.MatchString); len(missing) > 0 {
		r.T.Errorf("%.300v lacks %q, or has other types there", got, missing)
	}
}

// lacking returns the paths in want that got does not have with the same type.
func lacking(got, want any, path string) (missing []string) {
	if fmt.Sprintf("%T", got) != fmt.Sprintf("%T", want) {
		return []string{path}
	}
	switch want := want.(type) {
	case map[string]any:
		for key, value := range want {
			if got := Object(got.(map[string]any)); key == "payloadJSON" {
				missing = append(missing, lacking(map[string]any(got.Inner(key)), map[string]any(Object(want).Inner(key)), path)...)
			} else {
				missing = append(missing, lacking(got[key], value, strings.TrimPrefix(path+"."+key, "."))...)
			}
		}
	case []any:
		if got := got.([]any); len(got) > 0 && len(want) > 0 {
			return lacking(got[0], want[0], path+".0")
		}
	}
	return missing
}
