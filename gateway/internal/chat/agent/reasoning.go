package agent

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// attachments are what a Chat Completions server adds to a reply, and wants back
// under the same names while the turn lasts.
type attachments struct {
	reasoning, reasoningContent strings.Builder
	thinking                    strings.Builder // Mistral's blocks
	details                     reasoningDetails
	extra                       jsontext.Value // Gemini's signature
}

func (a *attachments) add(d delta, count *tally) error {
	size := 0
	keep := func(into *strings.Builder, text string) {
		into.WriteString(text)
		size += len(text)
	}
	keep(&a.reasoning, gjson.ParseBytes(d.Reasoning).Str)
	keep(&a.reasoningContent, gjson.ParseBytes(d.ReasoningContent).Str)
	if d.Content.Kind() == '[' {
		for _, thinking := range gjson.GetBytes(d.Content, `#(type=="thinking")#.thinking`).Array() {
			keep(&a.thinking, textOf(thinking))
		}
	}
	if d.Extra.Kind() == '{' {
		a.extra, size = d.Extra, size+len(d.Extra)
	}
	for _, detail := range d.ReasoningDetails {
		if err := a.details.add(detail, count); err != nil {
			return err
		}
	}
	return count.hold(size)
}

func (a *attachments) addTo(message object, text string) {
	if details := a.details.all(); len(details) > 0 {
		message["reasoning_details"] = details
	} else if a.reasoning.Len() > 0 {
		message["reasoning"] = a.reasoning.String()
	}
	if a.reasoningContent.Len() > 0 {
		message["reasoning_content"] = a.reasoningContent.String()
	}
	if a.extra != nil {
		message["extra_content"] = a.extra
	}
	if a.thinking.Len() > 0 {
		blocks := []object{{"type": "thinking", "thinking": []object{{"type": "text", "text": a.thinking.String()}}}}
		if text != "" {
			blocks = append(blocks, object{"type": "text", "text": text})
		}
		message["content"] = blocks
	}
}

// reasoningDetails gathers OpenRouter's reasoning, which must go back to it.
// Pieces of text are joined, since their signature may come after them.
type reasoningDetails struct {
	finished []any
	// fields and text are of the text that is being joined, if there is one.
	fields map[string]jsontext.Value
	text   strings.Builder
}

func (d *reasoningDetails) add(detail jsontext.Value, count *tally) error {
	if gjson.GetBytes(detail, "type").Str != "reasoning.text" {
		d.endText()
		d.finished = append(d.finished, detail)
		return count.hold(entryCost + len(detail))
	}
	var fields map[string]jsontext.Value
	if err := peerjson.Unmarshal(detail, &fields); err != nil {
		return fmt.Errorf("%w: %w", errBrokeOff, err)
	}
	if d.fields == nil {
		d.fields = map[string]jsontext.Value{}
	}
	size := 0
	for key, value := range fields {
		before, known := d.fields[key]
		switch {
		case key == "text":
			text := gjson.ParseBytes(value).Str
			d.text.WriteString(text)
			size += len(text)
		case !known || isBlank(before) && !isBlank(value):
			d.fields[key] = value
			size += entryCost + len(key) + len(value)
		}
	}
	return count.hold(size)
}

func isBlank(value jsontext.Value) bool { return string(value) == "null" || string(value) == `""` }

func (d *reasoningDetails) endText() {
	if d.fields == nil {
		return
	}
	d.fields["text"] = peerjson.AppendQuoted(nil, []byte(d.text.String()))
	d.finished = append(d.finished, d.fields)
	d.fields = nil
	d.text.Reset()
}

func (d *reasoningDetails) all() []any {
	d.endText()
	return d.finished
}
