package api

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// InvokeParams asks a node to run a command.
type InvokeParams struct {
	Node    string         `json:"node"`
	Command string         `json:"command"`
	Params  jsontext.Value `json:"params,omitzero"`
	// TimeoutMs replaces the command's own deadline.
	TimeoutMs int64 `json:"timeoutMs,omitzero"`
	// WaitMs is how long to hold the command for a node that is offline.
	WaitMs int64 `json:"waitMs,omitzero"`
	// Allow, unless nil, narrows the caller's rights further to node:command patterns.
	Allow []string `json:"allow,omitzero"`
}

// InvokeResult is a node's answer. Its Payload can be a whole video, so it
// travels last and is neither copied nor parsed on the way.
type InvokeResult struct {
	OK      bool   `json:"ok"`
	NodeID  string `json:"nodeId"`
	Command string `json:"command"`
	// Payload is valid JSON, and null if the node sent none. Text that is not
	// JSON becomes {"payloadJSON": text}.
	Payload jsontext.Value `json:"-"`
}

const payloadMember = `,"payload":`

// NewInvokeResult wraps the text that a node answered.
func NewInvokeResult(nodeID, command string, text []byte) InvokeResult {
	switch {
	case len(text) == 0:
		text = []byte("null")
	case peerjson.Validate(text) != nil:
		text = fmt.Appendf(nil, `{"payloadJSON":%s}`, peerjson.AppendQuoted(nil, text))
	case !utf8.Valid(text):
		text = bytes.ToValidUTF8(text, []byte("\uFFFD"))
	}
	return InvokeResult{OK: true, NodeID: nodeID, Command: command, Payload: text}
}

// Encode returns a result's JSON, in parts that are to be written in order.
func Encode(result any) ([][]byte, error) {
	text, err := json.Marshal(result, peerjson.Lenient)
	if invoked, ok := result.(InvokeResult); ok && err == nil {
		return [][]byte{append(text[:len(text)-1], payloadMember...), invoked.Payload, []byte("}")}, nil
	}
	return [][]byte{text}, err
}

// Size returns how many bytes the parts hold.
func Size(parts [][]byte) (size int) {
	for _, part := range parts {
		size += len(part)
	}
	return size
}

// WriteParts writes parts in pieces, and calls progress before each.
func WriteParts(w io.Writer, parts [][]byte, progress func()) error {
	for _, part := range parts {
		for piece := range slices.Chunk(part, 256<<10) {
			progress()
			if _, err := w.Write(piece); err != nil {
				return err
			}
		}
	}
	return nil
}

// decode undoes Encode. An InvokeResult retains text.
func decode(text []byte, result any) error {
	invoked, ok := result.(*InvokeResult)
	if !ok {
		return json.Unmarshal(text, result, peerjson.Lenient)
	}
	// No string can hold the member's unescaped quotes.
	head, rest, found := bytes.Cut(text, []byte(payloadMember))
	payload, closed := bytes.CutSuffix(bytes.TrimSpace(rest), []byte("}"))
	if !found || !closed {
		return errors.New("the answer is not an invoke's result")
	}
	invoked.Payload = payload
	return json.Unmarshal(append(bytes.Clone(head), '}'), invoked, peerjson.Lenient)
}
