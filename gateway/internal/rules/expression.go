package rules

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

const (
	maxExpressionNodes = 500
	// maxDecoded bounds a result that an expression computes with, since decoding
	// multiplies its size.
	maxDecoded = 256 << 10
)

// functions are those of expr-lang that an expression may call. None of them loops
// over another expression, so no value can make one slow.
var functions = []string{
	"abs", "ceil", "floor", "round", "min", "max", "int", "float", "string", "type",
	"len", "lower", "upper", "trim", "hasPrefix", "hasSuffix",
}

// facts is what a step knows of its firing. Its JSON is a documented format.
type facts struct {
	Rule   string         `json:"rule"`
	Node   string         `json:"node"`
	NodeID string         `json:"nodeId"`
	Name   string         `json:"name"`
	AtMs   int64          `json:"atMs"`
	Value  jsontext.Value `json:"value"`
	Result jsontext.Value `json:"result"`
}

// variables are facts as an expression sees them.
type variables struct {
	Rule   string `expr:"rule"`
	Node   string `expr:"node"`
	NodeID string `expr:"nodeId"`
	Name   string `expr:"name"`
	AtMs   int64  `expr:"atMs"`
	Value  any    `expr:"value"`
	Result any    `expr:"result"`
}

// expression is a condition or a placeholder.
type expression struct {
	text       string
	program    *vm.Program
	usesResult bool
	// path is set if the expression only picks a part of the value or the result.
	path []string
}

var (
	resultWord = regexp.MustCompile(`\bresult\b`)
	plainPath  = regexp.MustCompile(`^(value|result)(\.[A-Za-z_]\w*)*$`)
)

func compile(text string, more ...expr.Option) (*expression, error) {
	options := []expr.Option{expr.Env(variables{}), expr.MaxNodes(maxExpressionNodes), expr.DisableAllBuiltins()}
	for _, name := range functions {
		options = append(options, expr.EnableBuiltin(name))
	}
	options = append(options, strictMembers()...)
	text = strings.TrimSpace(text)
	program, err := expr.Compile(text, append(options, more...)...)
	if err != nil {
		return nil, fmt.Errorf("%.200q does not compile: %w", text, withoutExcerpt(err))
	}
	compiled := &expression{text: text, program: program, usesResult: resultWord.MatchString(text)}
	if plainPath.MatchString(text) {
		compiled.path = strings.Split(text, ".")
	}
	return compiled, nil
}

func compileCondition(text string) (*expression, error) { return compile(text, expr.AsBool()) }

// withoutExcerpt drops the lines in which expr-lang points at the fault.
func withoutExcerpt(err error) error {
	if located, ok := errors.AsType[*file.Error](err); ok {
		return fmt.Errorf("%.300s", located.Message)
	}
	return err
}

func (e *expression) evaluate(f facts) (any, error) {
	seen := variables{Rule: f.Rule, Node: f.Node, NodeID: f.NodeID, Name: f.Name, AtMs: f.AtMs, Value: decode(gjson.ParseBytes(f.Value))}
	if e.usesResult {
		if len(f.Result) > maxDecoded {
			return nil, fmt.Errorf("the result has %d bytes, and an expression can compute with %d", len(f.Result), maxDecoded)
		}
		seen.Result = decode(gjson.ParseBytes(f.Result))
	}
	value, err := expr.Run(e.program, seen)
	if err != nil {
		return nil, withoutExcerpt(err)
	}
	return value, nil
}

// holds evaluates a condition. A rule that has none has one that always holds.
func (e *expression) holds(f facts) (bool, error) {
	if e == nil {
		return true, nil
	}
	value, err := e.evaluate(f)
	if err != nil {
		return false, detailed{fmt.Sprintf("the condition %.200q failed on a value", e.text), err.Error()}
	}
	return value == true, nil
}

// json evaluates a placeholder. What it only picks keeps every digit.
func (e *expression) json(f facts) (jsontext.Value, error) {
	if picked := e.pick(f); picked.Exists() {
		return jsontext.Value(picked.Raw), nil
	}
	value, err := e.evaluate(f)
	var text []byte
	if err == nil {
		text, err = json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	}
	if err != nil {
		return nil, detailed{fmt.Sprintf("the placeholder %.200q failed", e.text), err.Error()}
	}
	return text, nil
}

func (e *expression) pick(f facts) (picked gjson.Result) {
	switch {
	case e.path == nil:
		return picked
	case e.path[0] == "value":
		picked = gjson.ParseBytes(f.Value)
	default:
		picked = gjson.ParseBytes(f.Result)
	}
	for _, key := range e.path[1:] {
		if !picked.IsObject() { // gjson would look for JSON within a string.
			return gjson.Result{}
		}
		picked = picked.Get(key)
	}
	return picked
}

// decode keeps whole numbers whole, so that they compare exactly and take %. Of two
// equal keys the first counts, as in pick.
func decode(value gjson.Result) any {
	switch {
	case value.IsObject():
		members := map[string]any{}
		value.ForEach(func(key, member gjson.Result) bool {
			if _, repeated := members[key.Str]; !repeated {
				members[key.Str] = decode(member)
			}
			return true
		})
		return members
	case value.IsArray():
		items := []any{}
		value.ForEach(func(_, item gjson.Result) bool {
			items = append(items, decode(item))
			return true
		})
		return items
	case value.Type == gjson.Number && !strings.Contains(value.Raw, "."):
		if whole, err := strconv.Atoi(value.Raw); err == nil {
			return whole
		}
	}
	return value.Value()
}
