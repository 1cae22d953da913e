package agent

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// chunk is one event of a Chat Completions stream.
type chunk struct {
	Error   *jsontext.Value `json:"error"`
	Choices []struct {
		Delta        delta  `json:"delta"`
		Message      *delta `json:"message"` // of a server that does not stream
		FinishReason string `json:"finish_reason"`
	} `json:"choices"`
	Usage jsontext.Value `json:"usage"`
}

type delta struct {
	Content          jsontext.Value   `json:"content"` // a string, or a list of blocks
	Refusal          string           `json:"refusal"`
	ToolCalls        []callPiece      `json:"tool_calls"`
	Reasoning        jsontext.Value   `json:"reasoning"`
	ReasoningContent jsontext.Value   `json:"reasoning_content"`
	ReasoningDetails []jsontext.Value `json:"reasoning_details"`
	Extra            jsontext.Value   `json:"extra_content"`
}

type callPiece struct {
	Extra    jsontext.Value `json:"extra_content"`
	Index    *int           `json:"index"`
	ID       string         `json:"id"`
	Function struct {
		Name      string         `json:"name"`
		Arguments jsontext.Value `json:"arguments"` // a piece of their text, or the whole object
	} `json:"function"`
}

func (p callPiece) arguments() string { return gjson.ParseBytes(p.Function.Arguments).String() }

// chunkReply gathers a stream.
type chunkReply struct {
	opening  opening
	calls    []*partialCall
	attached attachments
	tally    *tally
	finish   string
	usage    *Usage
}

// readChunks reads a stream to its end. It reads lines itself because servers
// bend the format: some name an event's field "error", and one leaves out the
// blank line after the last.
func readChunks(response *http.Response, r *request, openClaw bool) (Message, error) {
	reply := chunkReply{opening: opening{pass: r.text}, tally: &r.tally}
	if openClaw {
		reply.opening.placeholder = "No response from OpenClaw."
	}
	body := bufio.NewReader(response.Body)
	if first, _ := body.Peek(1); bytes.ContainsAny(first, "{[<") {
		return reply.readWhole(response, body)
	}
	lines := bufio.NewScanner(body)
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

// readWhole reads the answer of a server that does not stream, or a proxy's page.
func (c *chunkReply) readWhole(response *http.Response, body io.Reader) (Message, error) {
	text, err := io.ReadAll(io.LimitReader(body, maxEvent))
	if err != nil {
		return Message{}, fmt.Errorf("%w: %w", errBrokeOff, err)
	}
	var whole chunk
	if peerjson.Unmarshal(text, &whole) != nil || len(whole.Choices) == 0 {
		return Message{}, refusal(response, text)
	}
	if choice := &whole.Choices[0]; choice.Message != nil {
		choice.Delta = *choice.Message
	}
	if err := c.add(whole); err != nil {
		return Message{}, err
	}
	return c.message()
}

func (c *chunkReply) add(next chunk) error {
	if next.Usage.Kind() == '{' {
		count := func(name string) int { return int(gjson.GetBytes(next.Usage, name+"_tokens").Int()) }
		c.usage = &Usage{Input: count("prompt"), Output: count("completion")}
		c.usage.TotalTokens = cmp.Or(count("total"), c.usage.Input+c.usage.Output)
	}
	if len(next.Choices) == 0 {
		return nil
	}
	choice := next.Choices[0]
	c.finish = cmp.Or(choice.FinishReason, c.finish)
	c.opening.write(textOf(gjson.ParseBytes(choice.Delta.Content)) + choice.Delta.Refusal)
	for _, piece := range choice.Delta.ToolCalls {
		if err := c.addCall(piece); err != nil {
			return err
		}
	}
	return c.attached.add(choice.Delta, c.tally)
}

// textOf returns a string, or the text blocks of a list.
func textOf(content gjson.Result) string {
	var text strings.Builder
	for _, part := range content.Array() {
		if part.Get("type").Str == "text" {
			part = part.Get("text")
		}
		text.WriteString(part.Str)
	}
	return text.String()
}

type partialCall struct {
	extra     jsontext.Value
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
	return piece.Function.Name != "" && piece.arguments() != "" && p.shape.closed()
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
	if piece.Extra.Kind() == '{' {
		call.extra = piece.Extra
	}
	arguments := piece.arguments()
	call.arguments.WriteString(arguments)
	for _, b := range []byte(arguments) {
		call.shape.add(b)
	}
	return c.tally.holdCall(call.size() - before)
}

func (p *partialCall) size() int { return len(p.id) + len(p.name) + len(p.extra) + p.arguments.Len() }

// message goes by the calls, since servers also finish with "stop" after them.
func (c *chunkReply) message() (Message, error) {
	c.opening.end()
	reply := Message{Usage: c.usage, StopReason: StopDone, attached: &c.attached}
	for _, call := range c.calls {
		if call.id == "" || slices.ContainsFunc(reply.Content, func(other Part) bool { return other.ID == call.id }) {
			call.id = rand.Text()[:callIDSize]
		}
		part := callPart(call.id, call.name, call.arguments.String())
		part.extra = call.extra
		reply.Content = append(reply.Content, part)
	}
	switch c.finish {
	case "length", "model_length", "max_tokens":
		reply.StopReason = StopLength
	case "content_filter", "error", "abort", "insufficient_system_resource":
		return reply, fmt.Errorf("the model server ended the answer with %s", c.finish)
	}
	return reply, nil
}
