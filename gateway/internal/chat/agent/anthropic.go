package agent

import (
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/nodegate/nodegate/gateway/config"
)

type (
	block = anthropic.ContentBlockParamUnion

	// claude is the Claude Messages API.
	claude struct {
		settings config.Agent
		messages anthropic.MessageService
	}
)

func newAnthropic(settings config.Agent, client *http.Client) *claude {
	base := strings.TrimSuffix(strings.TrimRight(settings.BaseURL, "/"), "/v1")
	// Retries are the same for all backends, and are made in ask. The SDK sends
	// the key as a bearer token, and compatible servers want it in X-Api-Key.
	return &claude{settings, anthropic.NewMessageService(
		option.WithBaseURL(base), option.WithAPIKey(settings.APIKey), option.WithHeader("X-Api-Key", settings.APIKey),
		option.WithHTTPClient(client), option.WithMaxRetries(0))}
}

// complete never sends a temperature, which current models refuse.
func (c *claude) complete(ctx context.Context, r *request) (Message, error) {
	params := anthropic.MessageNewParams{
		Model: c.settings.Model, MaxTokens: int64(r.maxTokens),
		System: []anthropic.TextBlockParam{{Text: r.instructions()}}, Messages: claudeMessages(r.messages),
	}
	for _, t := range r.offered() {
		schema := anthropic.ToolInputSchemaParam{ExtraFields: maps.Clone(t.schema)}
		delete(schema.ExtraFields, "type")
		params.Tools = append(params.Tools, anthropic.ToolUnionParam{OfTool: &anthropic.ToolParam{
			Name: t.name, Description: anthropic.String(t.description), InputSchema: schema}})
	}
	stream := c.messages.NewStreaming(ctx, params)
	defer stream.Close()
	reply := claudeReply{blocks: map[int64]*claudeBlock{}, tally: &r.tally}
	for !reply.complete && stream.Next() {
		r.alive()
		if err := reply.add(stream.Current(), r.text); err != nil {
			return Message{}, err
		}
	}
	if limit, ok := errors.AsType[limitError](stream.Err()); ok {
		return Message{}, limit
	}
	if failure, ok := errors.AsType[*anthropic.Error](stream.Err()); ok {
		return Message{}, refusal(failure.Response, []byte(failure.RawJSON()))
	}
	switch err := stream.Err(); {
	case err != nil && !reply.began:
		return Message{}, unreachable(err)
	case err != nil:
		return Message{}, fmt.Errorf("%w: %w", errBrokeOff, err)
	case !reply.complete:
		return Message{}, errBrokeOff
	}
	return reply.message()
}

func claudeMessages(messages []Message) (all []anthropic.MessageParam) {
	var blocks []block
	for i, m := range messages {
		// All results of one message's calls must come in a single message.
		blocks = append(blocks, claudeBlocks(m)...)
		switch fromModel := m.Role == RoleAssistant; {
		case i+1 < len(messages) && (messages[i+1].Role == RoleAssistant) == fromModel:
		case fromModel:
			all, blocks = append(all, anthropic.NewAssistantMessage(blocks...)), nil
		default:
			all, blocks = append(all, anthropic.NewUserMessage(blocks...)), nil
		}
	}
	return all
}

func claudeBlocks(m Message) (blocks []block) {
	if original, ok := m.attached.([]block); ok {
		return slices.Clone(original)
	}
	for _, part := range m.Content {
		switch {
		case part.Type == PartText && part.Text != "":
			blocks = append(blocks, anthropic.NewTextBlock(part.Text))
		case part.Type == PartImage:
			blocks = append(blocks, anthropic.NewImageBlockBase64(part.MimeType, part.Content))
		case part.Type == PartToolCall:
			blocks = append(blocks, claudeCall(part))
		}
	}
	if m.Role != RoleTool {
		return blocks
	}
	result := anthropic.ToolResultBlockParam{ToolUseID: claudeID(m.ToolCallID), IsError: anthropic.Bool(m.IsError)}
	for _, b := range blocks {
		result.Content = append(result.Content, anthropic.ToolResultBlockParamContentUnion{OfText: b.OfText, OfImage: b.OfImage})
	}
	return []block{{OfToolResult: &result}}
}

func claudeCall(call Part) block {
	input := stdjson.RawMessage("{}")
	if call.Arguments.Kind() == '{' {
		input = stdjson.RawMessage(call.Arguments)
	}
	return anthropic.NewToolUseBlock(claudeID(call.ID), input, notInToolName.ReplaceAllString(call.Name, "_"))
}

// claudeID makes the id of another provider's call acceptable.
func claudeID(id string) string { return notInToolName.ReplaceAllString(id, "_") }

// claudeReply gathers a stream, whose blocks may interleave.
type claudeReply struct {
	began, complete bool
	blocks          map[int64]*claudeBlock
	stop            anthropic.StopReason
	usage           Usage
	tally           *tally
}

type claudeBlock struct {
	kind, id, name, data string
	body                 strings.Builder // the text, thinking or arguments
	signature            strings.Builder
}

func (c *claudeReply) add(event anthropic.MessageStreamEventUnion, text func(string)) error {
	c.began = true
	switch event.Type {
	case "message_start":
		u := event.Message.Usage
		c.count(u.InputTokens, u.OutputTokens, u.CacheReadInputTokens, u.CacheCreationInputTokens)
	case "content_block_start":
		text(event.ContentBlock.Text)
		return c.beginBlock(event.Index, event.ContentBlock)
	case "content_block_delta":
		if b, d := c.blocks[event.Index], event.Delta; b != nil {
			text(d.Text)
			return c.extend(b, d.Text+d.Thinking+d.PartialJSON, d.Signature)
		}
	case "message_delta":
		u := event.Usage
		c.stop = event.Delta.StopReason
		c.count(u.InputTokens, u.OutputTokens, u.CacheReadInputTokens, u.CacheCreationInputTokens)
	case "message_stop":
		c.complete = true
	}
	return nil
}

func (c *claudeReply) beginBlock(index int64, start anthropic.ContentBlockStartEventContentBlockUnion) error {
	// The SDK's strings may be parts of the whole event, which they would keep in memory.
	b := &claudeBlock{
		kind: strings.Clone(start.Type), id: strings.Clone(start.ID), name: strings.Clone(start.Name), data: strings.Clone(start.Data),
	}
	c.blocks[index] = b
	if len(b.name) > maxCallName {
		return errLongName
	}
	if b.kind == "tool_use" {
		if err := c.tally.beginCall(); err != nil {
			return err
		}
	}
	if err := c.hold(b, entryCost+len(b.kind)+len(b.id)+len(b.name)+len(b.data)); err != nil {
		return err
	}
	return c.extend(b, start.Text+start.Thinking, start.Signature)
}

func (c *claudeReply) extend(b *claudeBlock, body, signature string) error {
	b.body.WriteString(body)
	b.signature.WriteString(signature)
	return c.hold(b, len(body)+len(signature))
}

func (c *claudeReply) hold(b *claudeBlock, size int) error {
	if b.kind == "tool_use" {
		return c.tally.holdCall(size)
	}
	return c.tally.hold(size)
}

// count takes running totals, of which an event may have only some.
func (c *claudeReply) count(input, output, cacheRead, cacheWrite int64) {
	u := &c.usage
	u.Input, u.Output = max(u.Input, int(input)), max(u.Output, int(output))
	u.CacheRead, u.CacheWrite = max(u.CacheRead, int(cacheRead)), max(u.CacheWrite, int(cacheWrite))
	u.TotalTokens = u.Input + u.Output + u.CacheRead + u.CacheWrite
}

func (c *claudeReply) message() (Message, error) {
	reply := Message{Usage: &c.usage, StopReason: StopDone}
	var original []block // Thinking must go back unchanged, and in its place.
	for _, index := range slices.Sorted(maps.Keys(c.blocks)) {
		switch b := c.blocks[index]; {
		case b.kind == "text" && strings.TrimSpace(b.body.String()) != "":
			original = append(original, anthropic.NewTextBlock(b.body.String()))
		case b.kind == "thinking":
			original = append(original, anthropic.NewThinkingBlock(b.signature.String(), b.body.String()))
		case b.kind == "redacted_thinking":
			original = append(original, anthropic.NewRedactedThinkingBlock(b.data))
		case b.kind == "tool_use":
			call := callPart(b.id, b.name, b.body.String())
			reply.Content, original = append(reply.Content, call), append(original, claudeCall(call))
		}
	}
	reply.attached = original
	switch c.stop {
	case "max_tokens", "model_context_window_exceeded":
		reply.StopReason = StopLength
	case "refusal":
		return reply, errors.New("the model declined to answer (refusal)")
	}
	return reply, nil
}
