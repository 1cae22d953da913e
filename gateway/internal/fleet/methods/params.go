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

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
)

// handler gets params that are a JSON object, or empty.
type handler func(link *fleet.Link, params []byte) (*fleet.Message, Task, error)

// cached adapts a method that ignores its params and has its answer ready.
func cached(answer func() *fleet.Message) handler {
	return func(*fleet.Link, []byte) (*fleet.Message, Task, error) { return answer(), nil, nil }
}

// quick adapts a method that never waits.
func quick[P, R any](run func(*fleet.Link, P) (R, error)) handler {
	return func(link *fleet.Link, text []byte) (*fleet.Message, Task, error) {
		params, err := decode[P](link, text)
		if err != nil {
			return nil, nil, err
		}
		result, err := run(link, params)
		return fleet.NewAnswer(result), nil, err
	}
}

// slow adapts a method that may wait.
func slow[P, R any](run func(context.Context, *fleet.Link, P) (R, error)) handler {
	return func(link *fleet.Link, text []byte) (*fleet.Message, Task, error) {
		params, err := decode[P](link, text)
		if err != nil {
			return nil, nil, err
		}
		return nil, taskOf(link, params, run), nil
	}
}

func taskOf[P, R any](link *fleet.Link, params P, run func(context.Context, *fleet.Link, P) (R, error)) Task {
	return func(ctx context.Context) (*fleet.Message, error) {
		result, err := run(ctx, link, params)
		return fleet.NewAnswer(result), err
	}
}

// objectIn returns the params if they are an object. Other valid JSON counts
// as none.
func objectIn(text []byte) ([]byte, error) {
	if len(text) == 0 || bytes.Equal(text, []byte("{}")) {
		return nil, nil
	}
	if err := peerjson.Validate(text); err != nil || text[0] != '{' {
		return nil, err
	}
	return text, nil
}

// badParams marks an error as the fault of the params.
type badParams struct{ error }

// lenient, embedded in params, lets unknown keys pass.
type lenient struct{}

func (lenient) allowsUnknownKeys() {}

// decode parses params, and applies the rules in their fields' check tags:
// required, and min and max of a number or of a text's length. Today's phone apps
// gain params with every release, so their unknown keys always pass.
func decode[P any](link *fleet.Link, text []byte) (params P, err error) {
	if _, allowed := any(params).(interface{ allowsUnknownKeys() }); len(text) > 0 {
		err = peerjson.Unmarshal(text, &params, json.RejectUnknownMembers(!allowed && !link.IsCompanion))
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
		if field.Anonymous {
			if err := checkFields(value); err != nil {
				return err
			}
		}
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
