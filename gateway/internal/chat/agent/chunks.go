package agent

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// chunk is one event of a Chat Completions stream.
type chunk struct {
	Error   *jsontext.Value `json:"error"`
	Choices []struct {
		Delta struct {
			Content          string           `json:"content"`
			Refusal          string           `json:"refusal"`
			ToolCalls        []callPiece      `json:"tool_calls"`
			ReasoningDetails []jsontext.Value `json:"reasoning_details"`
		} `json:"delta"`
		FinishReason string `json:"finish_reason"`
	} `json:"choices"`
	Usage *struct {
		Prompt     int `json:"prompt_tokens"`
		Completion int `json:"completion_tokens"`
		Total      int `json:"total_tokens"`
	} `json:"usage"`
}

type callPiece struct {
	Index    *int   `json:"index"`
	ID       string `json:"id"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

// chunkReply gathers a stream.
type chunkReply struct {
	opening   opening
	calls     []*partialCall
	reasoning reasoningDetails
	tally     *tally
	finish    string
	usage     *Usage
}

// readChunks reads a stream to its end. It reads lines itself because servers
// bend the format: some name an event's field "error", and one leaves out the
// blank line after the last.
func readChunks(response *http.Response, r *request, openClaw bool) (Message, error) {
	reply := chunkReply{opening: opening{pass: r.text}, tally: &r.tally}
	if openClaw {
		reply.opening.placeholder = "No response from OpenClaw."
	}
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, 2*maxEvent) // The transport's limit comes first.
	for lines.Scan() {
		if limit, ok := errors.AsType[limitError](lines.Err()); ok {
			return Message{}, limit
		}
		r.alive()
		field, data, _ := bytes.Cut(bytes.TrimSpace(lines.Bytes()), []byte(":"))
		var c chunk
		data = bytes.TrimSpace(data)
		switch {
		case string(field) == "error":
			return Message{}, refusal(response, data)
		case string(field) != "data" || len(data) == 0:
		case string(data) == "[DONE]":
			return reply.message()
		case peerjson.Unmarshal(data, &c) != nil:
			return Message{}, fmt.Errorf("%w: the server sent %.80q", errBrokeOff, data)
		case c.Error != nil:
			return Message{}, refusal(response, data)
		default:
			if err := reply.add(c); err != nil {
				return Message{}, err
			}
		}
	}
	switch {
	case reply.finish != "":
		return reply.message()
	case lines.Err() != nil:
		return Message{}, fmt.Errorf("%w: %w", errBrokeOff, lines.Err())
	default:
		return Message{}, errBrokeOff
	}
}

func (c *chunkReply) add(next chunk) error {
	if u := next.Usage; u != nil {
		c.usage = &Usage{Input: u.Prompt, Output: u.Completion, TotalTokens: cmp.Or(u.Total, u.Prompt+u.Completion)}
	}
	if len(next.Choices) == 0 {
		return nil
	}
	choice := next.Choices[0]
	c.finish = cmp.Or(choice.FinishReason, c.finish)
	c.opening.write(choice.Delta.Content + choice.Delta.Refusal)
	for _, piece := range choice.Delta.ToolCalls {
		if err := c.addCall(piece); err != nil {
			return err
		}
	}
	for _, detail := range choice.Delta.ReasoningDetails {
		if err := c.reasoning.add(detail, c.tally); err != nil {
			return err
		}
	}
	return nil
}

type partialCall struct {
	index     int
	id, name  string
	arguments strings.Builder
	shape     jsonShape // of the arguments
}

// endsBefore reports whether a piece with this call's index begins another call.
// Ollama gives every call the index 0, or none.
func (p *partialCall) endsBefore(piece callPiece) bool {
	if piece.ID != "" && p.id != "" && piece.ID != p.id {
		return true
	}
	return piece.Function.Name != "" && piece.Function.Arguments != "" && p.shape.closed()
}

// addCall joins pieces by index.
func (c *chunkReply) addCall(piece callPiece) error {
	index := *cmp.Or(piece.Index, new(0))
	var call *partialCall
	for _, earlier := range c.calls {
		if earlier.index == index || piece.Index == nil {
			call = earlier
		}
	}
	if call == nil || call.endsBefore(piece) {
		if err := c.tally.beginCall(); err != nil {
			return err
		}
		call = &partialCall{index: index}
		c.calls = append(c.calls, call)
	}
	before := call.size()
	call.id = cmp.Or(call.id, piece.ID)
	if piece.Function.Name != call.name { // Some split the name, some repeat it.
		call.name += piece.Function.Name
	}
	if len(call.name) > maxCallName {
		return errLongName
	}
	call.arguments.WriteString(piece.Function.Arguments)
	for _, b := range []byte(piece.Function.Arguments) {
		call.shape.add(b)
	}
	return c.tally.holdCall(call.size() - before)
}

func (p *partialCall) size() int { return len(p.id) + len(p.name) + p.arguments.Len() }

// message goes by the calls, since servers also finish with "stop" after them.
func (c *chunkReply) message() (Message, error) {
	c.opening.end()
	reply := Message{Usage: c.usage, StopReason: StopDone, reasoning: c.reasoning.all()}
	for _, call := range c.calls {
		if call.id == "" || slices.ContainsFunc(reply.Content, func(other Part) bool { return other.ID == call.id }) {
			call.id = "call_" + rand.Text()
		}
		reply.Content = append(reply.Content, callPart(call.id, call.name, call.arguments.String()))
	}
	switch c.finish {
	case "length":
		reply.StopReason = StopLength
	case "content_filter", "error":
		return reply, fmt.Errorf("the model server ended the answer with %s", c.finish)
	}
	return reply, nil
}

// opening holds back the start of a reply until it is clearly neither a <think>
// block nor a server's stand-in for no answer.
type opening struct {
	pass        func(string)
	placeholder string

	held           string
	thinking, done bool
}

func (o *opening) write(delta string) {
	const begin, end = "<think>", "</think>"
	if o.done {
		o.pass(delta)
		return
	}
	o.held += delta
	for {
		if !o.thinking {
			o.held = strings.TrimLeftFunc(o.held, unicode.IsSpace)
			o.thinking = strings.HasPrefix(o.held, begin)
		}
		if !o.thinking {
			break
		}
		_, after, closed := strings.Cut(o.held, end)
		if !closed {
			o.held = o.held[max(0, len(o.held)-len(end)):]
			return
		}
		o.held, o.thinking = after, false
	}
	if !strings.HasPrefix(begin, o.held) && !strings.HasPrefix(o.placeholder, o.held) {
		o.done = true
		o.pass(o.held)
	}
}

func (o *opening) end() {
	if !o.done && !o.thinking && o.held != o.placeholder {
		o.pass(o.held)
	}
}
