package commands

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// TextSurface returns the A2UI lines that show a text.
func TextSurface(text string) string {
	return fmt.Sprintf(`{"surfaceUpdate":{"surfaceId":"main","components":[`+
		`{"id":"root","component":{"Column":{"children":{"explicitList":["text"]}}}},`+
		`{"id":"text","component":{"Text":{"text":{"literalString":%s},"usageHint":"body"}}}]}}`+"\n"+
		`{"beginRendering":{"surfaceId":"main","root":"root"}}`, peerjson.AppendQuoted(nil, []byte(text)))
}

// CheckA2UI returns how many A2UI v0.8 messages the lines hold, or the first
// line that is none.
func CheckA2UI(jsonl []byte) (count int, err error) {
	number := 0
	for line := range bytes.Lines(jsonl) {
		if number++; len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		if err := checkA2UIMessage(line); err != nil {
			return 0, fmt.Errorf("line %d: %w", number, err)
		}
		count++
	}
	if count == 0 {
		return 0, errors.New("there are no A2UI messages")
	}
	return count, nil
}

func checkA2UIMessage(line []byte) error {
	var message map[string]jsontext.Value
	if err := peerjson.Unmarshal(line, &message); err != nil {
		return fmt.Errorf("%w (each message takes one line)", err)
	}
	if message["createSurface"] != nil {
		return errors.New("createSurface is A2UI v0.9, and nodes take only v0.8")
	}
	kinds, found := []string{"beginRendering", "surfaceUpdate", "dataModelUpdate", "deleteSurface"}, 0
	for _, kind := range kinds {
		if message[kind].Kind() == '{' {
			found++
		}
	}
	if found != 1 {
		return fmt.Errorf("a message needs exactly one object of %q", kinds)
	}
	return nil
}
