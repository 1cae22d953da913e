package api

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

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
	// CallID, if set, lets the same caller stop the command with Cancel.
	CallID string `json:"callId,omitempty"`
	// FanOut marks one of many invokes that send a command to the nodes of a Selection.
	FanOut bool `json:"fanOut,omitzero"`
}

// CancelParams names an invoke in flight by its CallID.
type CancelParams struct {
	CallID string `json:"callId"`
}

// Cancelled says whether there was such an invoke. That then fails with CodeAborted,
// and with the detail "confirmed" if the node was asked to stop it.
type Cancelled struct {
	Found bool `json:"found"`
}

// InvokeOrStop is Invoke, but if ctx is cancelled it stops the command on the node,
// and waits a few seconds to hear whether that worked. If ctx ends with a cause
// other than context.Canceled, such as a deadline, a command that has started goes
// on, as it does with Invoke.
func InvokeOrStop(ctx context.Context, c *Client, params InvokeParams) (InvokeResult, error) {
	if err := ctx.Err(); err != nil {
		return InvokeResult{}, err
	}
	params.CallID = rand.Text()
	waiting, ended := cancelWith(ctx, c, params.CallID)
	defer ended()
	return Invoke.Call(waiting, c, params)
}

// cancelWith sends Cancel for a call once ctx is cancelled. It returns the context to
// make that call in, which lasts a few seconds longer, and what to run after the call.
func cancelWith(ctx context.Context, c *Client, callID string) (waiting context.Context, ended func()) {
	const patience, retry = 10 * time.Second, 50 * time.Millisecond
	waiting, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	unwatch := context.AfterFunc(ctx, func() {
		defer giveUp()
		if !errors.Is(context.Cause(ctx), context.Canceled) {
			return
		}
		stopping, cancel := context.WithTimeout(waiting, patience)
		defer cancel()
		for stopping.Err() == nil { // The invoke may not have arrived yet.
			if cancelled, err := Cancel.Call(stopping, c, CancelParams{CallID: callID}); cancelled.Found || err != nil {
				break
			}
			time.Sleep(retry)
		}
		<-stopping.Done()
	})
	return waiting, func() {
		unwatch()
		giveUp()
	}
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

// Head returns the start of the result's JSON. The Payload and a closing brace follow it.
func (r InvokeResult) Head() []byte {
	text := peerjson.MustMarshal(r)
	return append(text[:len(text)-1], payloadMember...)
}

// decode parses a result. An InvokeResult or an EachResult retains text.
func decode(text []byte, result any) error {
	switch result := result.(type) {
	case *InvokeResult:
		return decodeAroundPayload(text, result, &result.Payload)
	case *EachResult:
		if bytes.Contains(text, []byte(`,"ok":true`+payloadMember)) {
			return decodeAroundPayload(text, result, &result.Payload)
		}
	}
	return json.Unmarshal(text, result, peerjson.Lenient)
}

// decodeAroundPayload parses an object but for its last member, the payload.
func decodeAroundPayload(text []byte, result any, into *jsontext.Value) error {
	// No string can hold the member's unescaped quotes.
	head, rest, found := bytes.Cut(text, []byte(payloadMember))
	payload, closed := bytes.CutSuffix(bytes.TrimSpace(rest), []byte("}"))
	if !found || !closed {
		return errors.New("the answer is not an invoke's result")
	}
	*into = payload
	return json.Unmarshal(slices.Concat(head, []byte("}")), result, peerjson.Lenient)
}
