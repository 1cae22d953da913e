package agent

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/nodegate/nodegate/frames/peerjson"
)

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
