package methods

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames"
)

// handler gets params that are a JSON object, or empty.
type handler func(c caller, params []byte) (frames.Payload, Task, error)

// cached adapts a method that ignores its params and has its answer ready.
func cached(answer func() frames.Payload) handler {
	return func(caller, []byte) (frames.Payload, Task, error) { return answer(), nil, nil }
}

// quick adapts a method that never waits.
func quick[P, R any](run func(caller, P) (R, error)) handler {
	return func(c caller, text []byte) (frames.Payload, Task, error) {
		params, err := decode[P](text)
		if err != nil {
			return frames.Payload{}, nil, err
		}
		result, err := run(c, params)
		return frames.NewPayload(result), nil, err
	}
}

// slow adapts a method that may wait. It runs with the node's rights as they
// are by then.
func slow[P, R any](run func(caller, P) (R, error)) handler {
	return func(c caller, text []byte) (frames.Payload, Task, error) {
		params, err := decode[P](text)
		if err != nil {
			return frames.Payload{}, nil, err
		}
		return frames.Payload{}, func(context.Context) (frames.Payload, error) {
			if c.node = c.link.Node(); c.node == nil {
				return frames.Payload{}, frames.Errorf(frames.CodeForbidden, "the node is no longer paired")
			}
			result, err := run(c, params)
			return frames.NewPayload(result), err
		}, nil
	}
}

// objectIn returns the params if they are an object. Other valid JSON counts
// as none.
func objectIn(params frames.Payload) ([]byte, error) {
	text := params.Take()
	if len(text) == 0 || bytes.Equal(text, []byte("{}")) {
		return nil, nil
	}
	if err := frames.Validate(text); err != nil || text[0] != '{' {
		return nil, err
	}
	return text, nil
}

// badParams marks an error as the fault of the params.
type badParams struct{ error }

func invalid(format string, args ...any) error {
	return frames.Errorf(frames.CodeInvalidRequest, format, args...)
}

// lenient, embedded in params, lets unknown keys pass.
type lenient struct{}

func (lenient) allowsUnknownKeys() {}

// decode parses params, and applies the rules in their fields' check tags:
// required, and min and max of a number or of a text's length.
func decode[P any](text []byte) (params P, err error) {
	if _, allowed := any(params).(interface{ allowsUnknownKeys() }); len(text) > 0 {
		err = frames.Unmarshal(text, &params, json.RejectUnknownMembers(!allowed))
	}
	if value := reflect.ValueOf(params); err == nil && value.Kind() == reflect.Struct {
		err = checkFields(value)
	}
	if err != nil {
		return params, badParams{err}
	}
	return params, nil
}

func checkFields(params reflect.Value) error {
	for field, value := range params.Fields() {
		for rule := range strings.SplitSeq(field.Tag.Get("check"), ",") {
			kind, limit, _ := strings.Cut(rule, "=")
			bound, _ := strconv.Atoi(limit) // The tags are ours.
			switch size, given := measure(value); {
			case kind == "required" && value.IsZero():
				return fmt.Errorf("%q is required", field.Tag.Get("json"))
			case kind == "min" && given && size < bound:
				return fmt.Errorf("%q must be at least %d", field.Tag.Get("json"), bound)
			case kind == "max" && given && size > bound:
				return fmt.Errorf("%q must be at most %d", field.Tag.Get("json"), bound)
			}
		}
	}
	return nil
}

func measure(value reflect.Value) (size int, given bool) {
	switch value = reflect.Indirect(value); value.Kind() {
	case reflect.Int:
		return int(value.Int()), true
	case reflect.String:
		return utf8.RuneCountInString(value.String()), true
	default:
		return 0, false
	}
}
