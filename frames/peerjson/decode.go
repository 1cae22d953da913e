// Package peerjson reads JSON as leniently as peers write it, within a bound on
// its depth, and writes JSON that every peer can read.
package peerjson

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// MaxDepth is how deep JSON from a peer may nest.
const MaxDepth = 128

// ErrTooDeep reports JSON that nests deeper than MaxDepth.
var ErrTooDeep = fmt.Errorf("JSON nests more than %d deep", MaxDepth)

// Lenient are the options under which JSON from a peer is read. As in
// JavaScript, the last of two equal keys wins and half a surrogate pair is no
// error.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Unmarshal parses JSON from a peer, leniently and at most MaxDepth deep. Its
// error names the place and the cause in JSON's terms, not Go's.
func Unmarshal(text []byte, into any, options ...json.Options) error {
	if err := CheckDepth(text); err != nil {
		return err
	}
	if len(options) == 0 {
		return Explain(json.Unmarshal(text, into, Lenient))
	}
	return Explain(json.Unmarshal(text, into, Lenient, json.JoinOptions(options...)))
}

// Validate reports why text is not one JSON value of at most MaxDepth.
func Validate(text []byte) error { return Unmarshal(text, new(Borrowed)) }

// CheckDepth returns ErrTooDeep or nil. It leaves syntax errors to the parse that follows it.
func CheckDepth(text []byte) error {
	if len(text) <= MaxDepth || brackets(text) <= MaxDepth {
		return nil
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), Lenient)
	for _, err := decoder.ReadToken(); err == nil; _, err = decoder.ReadToken() {
		if decoder.StackDepth() > MaxDepth {
			return ErrTooDeep
		}
	}
	return nil
}

// brackets counts in pieces: bytes.Count cannot be preempted, so a collection
// that met it on a whole video would stall every connection.
func brackets(text []byte) (count int) {
	for piece := range slices.Chunk(text, pieceSize) {
		count += bytes.Count(piece, []byte("{")) + bytes.Count(piece, []byte("["))
	}
	return count
}

// Explain rewords an error of the JSON library in terms of JSON, not of Go.
func Explain(err error) error {
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		place := fmt.Sprint("at byte ", syntax.ByteOffset)
		if syntax.JSONPointer != "" {
			place += fmt.Sprintf(", in %.80q", strings.TrimPrefix(string(syntax.JSONPointer), "/"))
		}
		return fmt.Errorf("invalid JSON %s: %w", place, syntax.Err)
	}
	mismatch, ok := errors.AsType[*json.SemanticError](err)
	if !ok || mismatch.GoType == nil {
		return err
	}
	place := "the JSON"
	if mismatch.JSONPointer != "" {
		place = fmt.Sprintf("%.80q", strings.TrimPrefix(string(mismatch.JSONPointer), "/"))
	}
	if errors.Is(err, json.ErrUnknownName) {
		return fmt.Errorf("%s is not a known field", place)
	}
	return fmt.Errorf("%s must be %s", place, jsonKind(mismatch.GoType))
}

func jsonKind(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Pointer:
		return jsonKind(t.Elem())
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	case reflect.Float64:
		return "a number"
	default:
		return "a whole number"
	}
}

// Borrowed is a JSON value that still lies in the decoder's input. That is
// sound because json.Unmarshal parses its argument in place.
type Borrowed []byte

// UnmarshalJSONFrom takes the next value. Null becomes nil.
func (b *Borrowed) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	value, err := decoder.ReadValue()
	if *b = Borrowed(value); value.Kind() == 'n' {
		*b = nil
	}
	return err
}
