package textfile

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/titanous/json5"
)

// The JSON5 library gives only maps and floats, which have lost the order of
// keys, their repeats and the digits of large numbers. This file recovers them
// from text that the library has accepted.

// json5Token matches a comment, a string, a bracket or separator, or a bare word.
var json5Token = regexp.MustCompile(`//[^\r\n]*|(?s:/\*.*?\*/|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|[{}\[\]:,]|[^\s{}\[\]:,"'/]+`)

// A token is a piece of JSON5 other than a comment.
type token struct {
	text   string
	offset int
	isKey  bool
}

func tokenize(text []byte) (tokens []token) {
	for _, span := range json5Token.FindAllIndex(text, -1) {
		next := token{text: string(text[span[0]:span[1]]), offset: span[0]}
		if strings.HasPrefix(next.text, "/") {
			continue
		}
		if next.text == ":" && len(tokens) > 0 {
			tokens[len(tokens)-1].isKey = true
		}
		tokens = append(tokens, next)
	}
	return tokens
}

// name returns a key without its quotes and escapes.
func (t token) name() string {
	var name string
	if !strings.ContainsAny(t.text[:1], `"'`) || json5.Unmarshal([]byte(t.text), &name) != nil {
		return t.text
	}
	return name
}

// RepeatedKey is a key that one object has more than once.
type RepeatedKey struct {
	// Key is the path from the top, such as "bridge.port".
	Key             string
	FirstLine, Line int
}

func (r RepeatedKey) Error() string {
	return fmt.Sprintf("line %d: %q is set twice, first in line %d: keep one, or merge the two", r.Line, r.Key, r.FirstLine)
}

// RepeatedKeys returns the keys that valid JSON5 text sets again.
func RepeatedKeys(text []byte) (repeated []RepeatedKey) {
	if jsontext.Value(text).IsValid() { // That rules out repeats, and large files are plain JSON.
		return nil
	}
	var path []string            // the current key of each open object
	var offsets []map[string]int // where each open object had its keys
	for _, next := range tokenize(text) {
		innermost := len(path) - 1
		switch {
		case next.text == "{":
			path, offsets = append(path, ""), append(offsets, map[string]int{})
		case innermost < 0:
		case next.text == "}":
			path, offsets = path[:innermost], offsets[:innermost]
		case next.isKey:
			name := next.name()
			path[innermost] = name
			if first, seen := offsets[innermost][name]; seen {
				repeated = append(repeated, RepeatedKey{strings.Join(path, "."), lineAt(text, first), lineAt(text, next.offset)})
			}
			offsets[innermost][name] = next.offset
			if len(repeated) == maxRepeatedKeys {
				return repeated
			}
		}
	}
	return repeated
}

// maxRepeatedKeys bounds the work on a peer's text, since each repeat counts lines.
const maxRepeatedKeys = 20

// ToJSON writes valid JSON5 text as JSON, with its keys in order and every digit
// of its numbers.
func ToJSON(text []byte) ([]byte, error) {
	var out []byte
	for _, next := range tokenize(text) {
		switch {
		case next.text == "}" || next.text == "]":
			out = append(bytes.TrimSuffix(out, []byte(",")), next.text...)
		case next.isKey:
			out, _ = jsontext.AppendQuote(out, next.name()) // The text is UTF-8.
		case strings.Contains("{[:,", next.text) || jsontext.Value(next.text).IsValid():
			out = append(out, next.text...)
		default:
			literal, err := literalToJSON(next.text)
			if err != nil {
				return nil, fmt.Errorf("line %d: JSON has no value such as %s", lineAt(text, next.offset), next.text)
			}
			out = append(out, literal...)
		}
	}
	if out == nil { // Only comments.
		return []byte("{}"), nil
	}
	return out, nil
}

// literalToJSON converts a string or number that is written as only JSON5 allows.
func literalToJSON(literal string) ([]byte, error) {
	if unsigned, ok := strings.CutPrefix(literal, "+"); ok && jsontext.Value(unsigned).IsValid() {
		return []byte(unsigned), nil
	}
	var value any
	if err := json5.Unmarshal([]byte(literal), &value); err != nil {
		return nil, err
	}
	return json.Marshal(value)
}
