package agent

import (
	"encoding/base64"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/gateway/internal/media"
)

// Role says who a message is from.
type Role string

// The roles.
const (
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
	RoleTool      Role = "toolResult"
)

// Message is one entry of a transcript, in the shape that phones read. Its
// JSON is a stored format.
type Message struct {
	Role      Role   `json:"role"`
	Content   []Part `json:"content"`
	Timestamp int64  `json:"timestamp"`
	// IdempotencyKey is how a phone recognises a message that it has sent.
	IdempotencyKey string `json:"idempotencyKey,omitempty"`

	ToolCallID string `json:"toolCallId,omitempty"`
	ToolName   string `json:"toolName,omitempty"`
	IsError    bool   `json:"isError,omitzero"`
	// NodeID is the node that a tool's result is from, where that is known.
	NodeID string `json:"nodeId,omitempty"`

	Provider     string `json:"provider,omitempty"`
	Model        string `json:"model,omitempty"`
	Usage        *Usage `json:"usage,omitempty"`
	StopReason   string `json:"stopReason,omitempty"`
	ErrorMessage string `json:"errorMessage,omitempty"`

	// attached is what a provider wants back within a tool loop. It is shown
	// to nobody and never stored.
	attached any
}

// The reasons for which an assistant's message ends.
const (
	StopDone     = "stop"
	StopToolUse  = "toolUse"
	StopLength   = "length"
	StopError    = "error"
	StopAborted  = "aborted"
	StopInjected = "injected"
)

// Part is a piece of a message.
type Part struct {
	Type string `json:"type"`
	Text string `json:"text,omitempty"`

	// Of a tool call.
	ID        string         `json:"id,omitempty"`
	Name      string         `json:"name,omitempty"`
	Arguments jsontext.Value `json:"arguments,omitzero"`
	// NodeID is set only for those who hear of a call while it runs. Its result stores it.
	NodeID string `json:"nodeId,omitempty"`

	// Of an image. Content is base64.
	MimeType string `json:"mimeType,omitempty"`
	FileName string `json:"fileName,omitempty"`
	Content  string `json:"content,omitempty"`

	// Thinking occurs only in imported transcripts.
	Thinking string `json:"thinking,omitempty"`

	// extra is what a provider wants back with a tool call. It is never stored.
	extra jsontext.Value
}

// The types of Part.
const (
	PartText     = "text"
	PartImage    = "image"
	PartToolCall = "toolCall"
)

// Usage counts tokens.
type Usage struct {
	Input       int `json:"input"`
	Output      int `json:"output"`
	CacheRead   int `json:"cacheRead"`
	CacheWrite  int `json:"cacheWrite"`
	TotalTokens int `json:"totalTokens"`
}

// Add adds another's counts, if there are any.
func (u *Usage) Add(other *Usage) {
	if other != nil {
		*u = Usage{u.Input + other.Input, u.Output + other.Output, u.CacheRead + other.CacheRead, u.CacheWrite + other.CacheWrite, u.TotalTokens + other.TotalTokens}
	}
}

// NewMessage returns a message of this moment, with text unless that is empty.
func NewMessage(role Role, text string) Message {
	m := Message{Role: role, Timestamp: time.Now().UnixMilli()}
	if text != "" {
		m.Content = []Part{{Type: PartText, Text: text}}
	}
	return m
}

// ImagePart returns an image as a Part.
func ImagePart(image media.File, fileName string) Part {
	return Part{Type: PartImage, MimeType: image.MimeType, FileName: fileName, Content: base64.StdEncoding.EncodeToString(image.Data)}
}

// Text returns the message's text parts as one.
func (m Message) Text() string {
	var texts []string
	for _, part := range m.parts(PartText) {
		texts = append(texts, part.Text)
	}
	return strings.Join(texts, "\n\n")
}

func (m Message) parts(partType string) (found []Part) {
	for _, part := range m.Content {
		if part.Type == partType {
			found = append(found, part)
		}
	}
	return found
}
