package config

import (
	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/gateway/internal/textfile"
)

// RepeatedKey is a key that one object has more than once.
type RepeatedKey = textfile.RepeatedKey

// DecodeText turns the bytes of a text file into UTF-8. It honours a byte
// order mark, and takes anything else for UTF-8.
func DecodeText(file []byte) ([]byte, error) { return textfile.DecodeText(file) }

// ReadText reads a file as DecodeText does.
func ReadText(path string) ([]byte, error) { return textfile.ReadText(path) }

// ReadJSON5Value reads a file that holds one JSON5 value. As in JavaScript, the
// last of two equal keys wins. An error names the file and, where it can, the line.
func ReadJSON5Value(path string) (any, error) { return textfile.Read(path, textfile.ParseValue) }

// ReadJSON5 reads a file that holds one JSON5 object, in which no key is repeated.
func ReadJSON5(path string) (map[string]any, error) { return textfile.ReadJSON5(path) }

// ReadAsJSON reads a file as ReadJSON5 does, and returns it as JSON, with its
// keys in order and every digit of its numbers.
func ReadAsJSON(path string) ([]byte, error) { return textfile.ReadAsJSON(path) }

// ReadJSON5Into reads a file as ReadJSON5 does, into a Go value.
func ReadJSON5Into(path string, into any, options ...json.Options) error {
	return textfile.ReadJSON5Into(path, into, options...)
}

// ParseJSON5 parses one JSON5 object, in which no key is repeated.
func ParseJSON5(file []byte) (map[string]any, error) {
	text, err := DecodeText(file)
	if err != nil {
		return nil, err
	}
	return textfile.ParseObject(text)
}

// RepeatedKeys returns the keys that valid JSON5 text sets again.
func RepeatedKeys(text []byte) []RepeatedKey { return textfile.RepeatedKeys(text) }

// Convert fills a Go value from parsed JSON.
func Convert(parsed, into any, options ...json.Options) error {
	return textfile.Convert(parsed, into, options...)
}
