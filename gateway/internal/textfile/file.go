// Package textfile reads the text and JSON5 files that people write.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/titanous/json5"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// DecodeText turns the bytes of a text file into UTF-8. It honours a byte
// order mark, and takes anything else for UTF-8.
func DecodeText(file []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), file)
	if err != nil {
		return nil, fmt.Errorf("line %d: the text is not UTF-8; save the file as UTF-8", lineAt(text, len(text)))
	}
	return text, nil
}

// ReadJSON5 reads a file that holds one JSON5 object, in which no key is repeated.
func ReadJSON5(path string) (map[string]any, error) { return Read(path, ParseObject) }

// ReadAsJSON reads a file as ReadJSON5 does, and returns it as JSON, with its
// keys in order and every digit of its numbers.
func ReadAsJSON(path string) ([]byte, error) {
	return Read(path, func(text []byte) ([]byte, error) {
		if _, err := ParseObject(text); err != nil {
			return nil, err
		}
		return ToJSON(text)
	})
}

// ReadText reads a file as DecodeText does.
func ReadText(path string) ([]byte, error) {
	return Read(path, func(text []byte) ([]byte, error) { return text, nil })
}

// Read parses the text of a file, and names the file in an error of its content.
func Read[T any](path string, parse func(text []byte) (T, error)) (parsed T, err error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return parsed, err
	}
	text, err := DecodeText(file)
	if err == nil {
		parsed, err = parse(text)
	}
	if err != nil {
		return parsed, fmt.Errorf("%s: %w", path, err)
	}
	return parsed, nil
}

// ParseObject parses UTF-8 text that is one JSON5 object, in which no key is repeated.
func ParseObject(text []byte) (map[string]any, error) {
	value, err := ParseValue(text)
	if err != nil {
		return nil, err
	}
	object, ok := value.(map[string]any)
	if !ok {
		return nil, errors.New("it must hold one object, in { }")
	}
	if repeated := RepeatedKeys(text); repeated != nil {
		return nil, repeated[0]
	}
	return object, nil
}

// ParseValue parses UTF-8 text that is one JSON5 value.
func ParseValue(text []byte) (value any, err error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errors.New("it is empty, as after a failed save: restore it, write {} into it, or remove it")
	}
	err = json5.Unmarshal(append(text, '\n'), &value) // The newline ends a last comment.
	if syntax, ok := errors.AsType[*json5.SyntaxError](err); ok {
		var values []any
		if json5.Unmarshal(fmt.Appendf(nil, "[%s\n]", text), &values) == nil && len(values) == 0 {
			return map[string]any{}, nil // Only comments.
		}
		return nil, fmt.Errorf("line %d: %w", lineAt(text, int(syntax.Offset)-1), err)
	}
	return value, err
}

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:max(0, min(offset, len(text)))], []byte("\n"))
}

// ReadJSON5Into reads a file as ReadJSON5 does, into a Go value.
func ReadJSON5Into(path string, into any, options ...json.Options) error {
	object, err := ReadJSON5(path)
	if err != nil {
		return err
	}
	if err := Convert(object, into, options...); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Convert fills a Go value from parsed JSON.
func Convert(parsed, into any, options ...json.Options) error {
	text, err := json.Marshal(parsed, json.Deterministic(true))
	if err != nil {
		return err
	}
	return peerjson.Unmarshal(text, into, options...)
}
