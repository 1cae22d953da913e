package chat

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
)

// briefAbove is the size from which a message gets a Brief.
const briefAbove = 64 << 10

// NewEntry encodes a message.
func NewEntry(turn int64, message agent.Message) transcript.Entry {
	body, _ := json.Marshal(message, peerjson.Lenient) // Its only raw JSON has been parsed before.
	entry := transcript.Entry{Turn: turn, Body: body, Size: peerjson.QuotedSize(body)}
	if entry.Size <= briefAbove {
		return entry
	}
	message.Content = slices.Clone(message.Content[:min(len(message.Content), 16)])
	for i, part := range message.Content {
		part.Content, part.Thinking = "", ""
		if len(part.Arguments) > briefAbove/16 {
			part.Arguments = jsontext.Value("{}")
		}
		if short := fmt.Sprintf("%.*s", briefAbove/len(message.Content), part.Text); short != part.Text {
			part.Text = short + "…"
		}
		message.Content[i] = part
	}
	entry.Brief, _ = json.Marshal(message, peerjson.Lenient)
	return entry
}

// newEntries encodes messages that count against a speaker's stored size.
func newEntries(speaker access.Principal, turn int64, messages ...agent.Message) (entries []transcript.Entry) {
	for _, message := range messages {
		entry := NewEntry(turn, message)
		entry.Author = speaker.Key()
		entries = append(entries, entry)
	}
	return entries
}
