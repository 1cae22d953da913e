package api

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// DefaultParallel is how many nodes work at once, unless the caller says otherwise.
const DefaultParallel = 64

// SelectParams names the nodes of a fan-out, with either Nodes or All.
type SelectParams struct {
	// Nodes are ids, names and @TAGs.
	Nodes []string `json:"nodes,omitempty"`
	// All is every node that declares Command.
	All     bool   `json:"all,omitzero"`
	Command string `json:"command"`
	// Allow, unless nil, narrows the caller's rights further to node:command patterns.
	Allow []string `json:"allow,omitzero"`
}

// Selection lists each node of a fan-out once, the connected ones first.
type Selection struct {
	Nodes []Selected `json:"nodes"`
}

// Selected is one node of a fan-out.
type Selected struct {
	NodeID string `json:"nodeId"`
	// Name is the node's name, else its id, and never what it calls itself.
	Name string `json:"name"`
}

// EachParams asks many nodes to run a command. The timeout and the wait count for
// each node, as in InvokeParams.
type EachParams struct {
	SelectParams
	Params    jsontext.Value `json:"params,omitzero"`
	TimeoutMs int64          `json:"timeoutMs,omitzero"`
	WaitMs    int64          `json:"waitMs,omitzero"`
	// Parallel is the most nodes that work at once. Zero means DefaultParallel.
	Parallel int `json:"parallel,omitzero"`
	// CallID, if set, lets the same caller stop the fan-out with Cancel.
	CallID string `json:"callId,omitempty"`
}

// EachResult is how a command ended on one node.
type EachResult struct {
	Selected
	OK    bool   `json:"ok"`
	Error *Error `json:"error,omitzero"`
	// Payload is that of an InvokeResult, on one line. It travels last.
	Payload jsontext.Value `json:"payload,omitzero"`
}

// EachOrStop is Each with results of any size, which stops as InvokeOrStop does. A
// result's Payload is valid only until use returns. If use fails, the fan-out is
// stopped in the same way.
func EachOrStop(ctx context.Context, c *Client, params EachParams, use func(EachResult) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	params.CallID = rand.Text()
	waiting, ended := cancelWith(ctx, c, params.CallID)
	defer ended()
	response, err := c.post(waiting, string(Each), params)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	lines := bufio.NewScanner(response.Body)
	lines.Buffer(make([]byte, 64<<10), maxResultLine)
	lines.Split(new(lineSplitter).split)
	for lines.Scan() {
		if bytes.HasPrefix(lines.Bytes(), []byte(`{"error":`)) {
			return failureIn(lines.Bytes(), response.Status)
		}
		var result EachResult
		if err := decode(lines.Bytes(), &result); err != nil {
			return err
		}
		if err := use(result); err != nil {
			stop()
			_, _ = io.Copy(io.Discard, response.Body) // It ends once the nodes have stopped.
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("the gateway's answer broke off: %w", err)
	}
	return nil
}

// maxResultLine is above what any node may send.
const maxResultLine = 1<<31 - 1

// lineSplitter finds whole lines, and searches each byte of a long one only once.
type lineSplitter struct{ searched int }

func (s *lineSplitter) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if i := bytes.IndexByte(data[s.searched:], '\n'); i >= 0 {
		end := s.searched + i
		s.searched = 0
		return end + 1, data[:end], nil
	}
	if atEOF && len(data) > 0 {
		return 0, nil, errors.New("its last line is incomplete")
	}
	s.searched = len(data)
	return 0, nil, nil
}
