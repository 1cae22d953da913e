package agent

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/process"
)

// program is a backend of the user's own: the turn on stdin, the reply on
// stdout. It has no tools.
type program []string

// programInput is a documented format.
type programInput struct {
	Message     string    `json:"message"`
	Messages    []Message `json:"messages"`
	System      string    `json:"system"`
	SessionKey  string    `json:"sessionKey"`
	SessionID   string    `json:"sessionId"`
	NodeID      string    `json:"nodeId,omitempty"`
	Voice       bool      `json:"voice"`
	Temperature *float64  `json:"temperature,omitempty"`
}

func (p program) complete(ctx context.Context, r *request) (Message, error) {
	input, err := json.Marshal(programInput{
		Message: r.History[len(r.History)-1].Text(), Messages: r.messages, System: r.instructions(),
		SessionKey: r.SessionKey, SessionID: r.SessionID, NodeID: r.Speaker, Voice: r.Voice, Temperature: r.Temperature,
	}, peerjson.Lenient)
	if err != nil {
		return Message{}, err
	}
	reply := opening{pass: r.text}
	var complaints process.Tail
	// The decoder passes on whole characters only.
	output := transform.NewWriter(writerFunc(reply.write), unicode.UTF8BOM.NewDecoder())
	cmd := process.Command(ctx, p[0], p[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(append(input, '\n')), output, &complaints
	if err := cmp.Or(process.Run(cmd), output.Close()); err != nil {
		return Message{}, complaints.Explain(fmt.Errorf("agent.command failed: %w", err))
	}
	reply.end()
	return Message{StopReason: StopDone}, nil
}

type writerFunc func(string)

func (w writerFunc) Write(text []byte) (int, error) {
	w(string(text))
	return len(text), nil
}
