package commands

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// maxDecoded is the most JSON that a check turns into values at once.
const maxDecoded = 128 << 10

// judge returns how params contradict the schema, or nil. Its error holds no
// value of theirs. Params that are too large to judge as a whole are judged one
// by one, and one that is too large itself by its type: the rest is the node's affair.
func (s *schema) judge(command string, params jsontext.Value) error {
	if len(params) == 0 || params.Kind() == 'n' {
		params = jsontext.Value("{}")
	}
	if err := peerjson.Validate(params); err != nil {
		return fmt.Errorf("invalid params for %s: %w", plain(command), err)
	}
	whole := s.fits(s.root, params, newBudget())
	if whole == yes {
		return nil
	}
	if !s.top.allowsKind(params.Kind()) {
		return fmt.Errorf("the params of %s must be %s", plain(command), s.top.wantedType())
	}
	if params.Kind() == '{' {
		if err := s.judgeEach(plain(command), params); err != nil {
			return err
		}
	}
	if whole == no && !s.nullIsAbsent {
		return fmt.Errorf(`the params of %s do not fit its schema, which "nodegate nodes describe --json" shows`, plain(command))
	}
	return nil
}

type verdict int

const (
	unknown verdict = iota
	yes
	no
)

func (s *schema) fits(p *part, text []byte, b *budget) verdict {
	b.left -= int64(min(len(text), maxDecoded)) * stepCost
	if len(text) > maxDecoded || b.left < 0 {
		return unknown
	}
	switch value := decodeNext(newDecoder(text)); {
	case !b.covers(p, value, 0):
		return unknown
	case s.accepts(p, value):
		return yes
	default:
		return no
	}
}

// judgeEach finds the param that is at fault.
func (s *schema) judgeEach(command string, params []byte) error {
	given, stranger := map[string]jsontext.Value{}, ""
	for _, name := range s.top.Required {
		given[name] = nil
	}
	eachMember(params, func(name string, value jsontext.Value) {
		if s.nullIsAbsent && value.Kind() == 'n' {
			return
		}
		if _, required := given[name]; required || s.top.properties[name] != nil {
			given[name] = value
		} else if stranger == "" {
			stranger = name
		}
	})
	if stranger != "" && s.top.isClosed() {
		return fmt.Errorf("%s has no param %s, and takes only %s", command, plain(stranger), listed(slices.Sorted(maps.Keys(s.top.properties))))
	}
	b := newBudget()
	// The smallest come first, so that a large one does not use up their budget.
	bySize := func(a, b string) int { return cmp.Or(len(given[a])-len(given[b]), strings.Compare(a, b)) }
	for _, name := range slices.SortedFunc(maps.Keys(given), bySize) {
		switch value, p := given[name], s.top.properties[name]; {
		case value == nil && p != nil && p.Description != "":
			return fmt.Errorf("%s needs %s (%.60s)", command, plain(name), p.Description)
		case value == nil:
			return fmt.Errorf("%s needs %s", command, plain(name))
		case p != nil && (!p.followed().allowsKind(value.Kind()) || s.fits(p, value, b) == no):
			return fmt.Errorf("%s of %s must be %s", plain(name), command, p.followed().wanted())
		}
	}
	return nil
}

// isClosed reports whether a part says additionalProperties: false, and has no
// other way to admit a name.
func (p *part) isClosed() bool {
	others := p.AdditionalProperties
	return len(p.PatternProperties) == 0 && others != nil && others.Not != nil && reflect.ValueOf(*others.Not).IsZero()
}

var typesOfKind = map[jsontext.Kind][]string{
	'{': {"object"}, '[': {"array"}, '"': {"string"}, '0': {"number", "integer"}, 't': {"boolean"}, 'f': {"boolean"}, 'n': {"null"},
}

func (p *part) allowsKind(kind jsontext.Kind) bool {
	return p.types() == nil || slices.ContainsFunc(p.types(), func(name string) bool { return slices.Contains(typesOfKind[kind], name) })
}

var plainName = regexp.MustCompile(`^[\w.-]{1,60}$`)

// plain quotes a name only if it needs that.
func plain(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return fmt.Sprintf("%.60q", name)
}
