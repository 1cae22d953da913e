package agent

import (
	"context"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/media"
)

const (
	// bytesPerToken errs on the safe side for prose in most languages.
	bytesPerToken = 3
	imageSize     = 1600 * bytesPerToken
	minContext    = 300 * bytesPerToken
	// callIDSize is the one length that Mistral takes.
	callIDSize = 9

	// Only the newest images are sent, each within what every service takes.
	maxImages     = 4
	maxImageSide  = 8000
	maxImageBytes = 3 << 20
	scaledSide    = 1568
)

// usable returns the history without what a service would refuse: empty
// messages, calls that lack a result, and results that lack their call.
func usable(history []Message) (kept []Message) {
	var open []string // the calls of the last assistant message
	for i, m := range history {
		if m.Role == RoleTool {
			if slices.Contains(open, m.ToolCallID) {
				kept, open = append(kept, m), slices.DeleteFunc(open, func(id string) bool { return id == m.ToolCallID })
			}
			continue
		}
		open = nil
		m.Content = slices.DeleteFunc(slices.Clone(m.Content), func(part Part) bool {
			switch {
			case part.Type == PartToolCall && m.Role == RoleAssistant && answered(history[i+1:], part.ID):
				open = append(open, part.ID)
				return false
			case part.Type == PartImage:
				return m.Role != RoleUser
			default:
				return part.Type != PartText || strings.TrimSpace(part.Text) == ""
			}
		})
		if m.wasCutShort() { // Or the model might yet do what was stopped, or believe it done.
			m.Content = append(m.Content, Part{Type: PartText, Text: "(The turn ended early here. The rest of the request is dropped.)"})
		}
		if len(m.Content) > 0 && (m.Role == RoleUser || m.Role == RoleAssistant) {
			kept = append(kept, m)
		}
	}
	// Services want the user to begin, and an injected note should still count.
	if len(kept) > 0 && kept[0].Role != RoleUser {
		kept = slices.Insert(kept, 0, NewMessage(RoleUser, "(The conversation begins.)"))
	}
	return kept
}

func (m Message) wasCutShort() bool { return m.StopReason == StopError || m.StopReason == StopAborted }

func answered(following []Message, id string) bool {
	for _, m := range following {
		if m.Role != RoleTool || m.ToolCallID == id {
			return m.Role == RoleTool
		}
	}
	return false
}

// trim drops the oldest turns until the rest fits, but never the last. A turn
// begins with a user's message, so no call is parted from its result.
func trim(messages []Message, budget int) []Message {
	start, size := -1, 0
	for i, m := range slices.Backward(messages) {
		size += sizeOf(messages[i : i+1])
		if size > budget && start >= 0 {
			break
		}
		if m.Role == RoleUser {
			start = i
		}
	}
	return messages[max(start, 0):]
}

func sizeOf(messages []Message) (size int) {
	for _, m := range messages {
		for _, part := range m.Content {
			size += 16 + len(part.Text) + len(part.Arguments)
			if part.Type == PartImage {
				size += imageSize
			}
		}
	}
	return size
}

// withImages keeps the newest images, each within the limits, and puts a remark in
// place of the others. It changes the list.
func withImages(ctx context.Context, messages []Message) []Message {
	count := maxImages
	for i, m := range slices.Backward(messages) {
		for j, part := range slices.Backward(m.Content) {
			if part.Type != PartImage {
				continue
			}
			fitted, ok := Part{}, false
			count--
			if count >= 0 {
				fitted, ok = fit(ctx, part)
			}
			if !ok {
				fitted = Part{Type: PartText, Text: imageLeftOut}
			}
			messages[i].Content = slices.Clone(messages[i].Content)
			messages[i].Content[j] = fitted
		}
	}
	return messages
}

const imageLeftOut = "(An image is left out here.)"

func hasImage(m Message) bool { return m.parts(PartImage) != nil }

func withoutImages(m Message, remark string) Message {
	m.Content = slices.Clone(m.Content)
	for i, part := range m.Content {
		if part.Type == PartImage {
			m.Content[i] = Part{Type: PartText, Text: remark}
		}
	}
	return m
}

func fit(ctx context.Context, part Part) (Part, bool) {
	data, err := base64.StdEncoding.DecodeString(part.Content)
	image, ok := media.Sniff(data)
	if err != nil || !ok || image.Kind() != commands.Image {
		return part, false
	}
	side := maxImageSide
	if len(data) > maxImageBytes {
		side = scaledSide
	}
	image, err = image.Fit(ctx, side, maxImageBytes)
	return ImagePart(image, part.FileName), err == nil
}
