package rules

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// object is a rule or a step as it is written. Its errors never repeat a value, which
// may be a secret.
type object map[string]jsontext.Value

// field is a key that an object may have.
type field struct {
	key    string
	into   any
	wanted string // what the value must be, in words
}

// parseObject takes a key that is null for one that is absent.
func parseObject(text jsontext.Value) (object, error) {
	var parsed object
	if text.Kind() != '{' || json.Unmarshal(text, &parsed) != nil {
		return nil, errors.New("it must be an object, in { }")
	}
	maps.DeleteFunc(parsed, func(_ string, value jsontext.Value) bool { return value.Kind() == 'n' })
	return parsed, nil
}

func (o object) has(key string) bool { return o[key] != nil }
func (o object) keys() []string      { return slices.Sorted(maps.Keys(o)) }

// read fills the fields in their order, and refuses any other key.
func (o object) read(fields ...field) error {
	var known []string
	for _, f := range fields {
		known = append(known, f.key)
		if o.has(f.key) && json.Unmarshal(o[f.key], f.into) != nil {
			return fmt.Errorf("%s must be %s", f.key, f.wanted)
		}
	}
	for _, key := range o.keys() {
		if !slices.Contains(known, key) {
			return fmt.Errorf("unknown key %.40q: the keys here are %s", key, strings.Join(known, ", "))
		}
	}
	return nil
}

// stringList is a list of strings, for which one string may stand.
type stringList []string

func (l *stringList) UnmarshalJSON(text []byte) error {
	if jsontext.Value(text).Kind() == '"' {
		text = fmt.Appendf(nil, "[%s]", text)
	}
	return json.Unmarshal(text, (*[]string)(l))
}

// duration is written as for time.ParseDuration, or as whole days.
type duration time.Duration

const aDuration = `a time with its unit, such as "10s", "5m", "1h30m" or "2d"`

var wholeDays = regexp.MustCompile(`^(\d{1,4})d$`)

func (d *duration) UnmarshalText(text []byte) error {
	times := time.Duration(1)
	if days := wholeDays.FindSubmatch(text); days != nil {
		text, times = fmt.Appendf(nil, "%sh", days[1]), 24
	}
	parsed, err := time.ParseDuration(string(text))
	if parsed < 0 {
		return errors.New("it is negative")
	}
	*d = duration(parsed * times)
	return err
}
