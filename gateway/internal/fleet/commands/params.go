package commands

import (
	"fmt"
	"math"
	"slices"

	"github.com/go-json-experiment/json"
)

// Type is the JSON type of a param.
type Type string

// The types. Strings and Objects are arrays.
const (
	String  Type = "string"
	Integer Type = "integer"
	Number  Type = "number"
	Boolean Type = "boolean"
	Object  Type = "object"
	Strings Type = "strings"
	Objects Type = "objects"
)

// Param is one of a command's params.
type Param struct {
	Name     string   `json:"name"`
	Type     Type     `json:"type"`
	Help     string   `json:"help"`
	Required bool     `json:"required,omitzero"`
	Enum     []string `json:"enum,omitempty"`
	// Min and Max bound a number. A Max of zero is none.
	Min float64 `json:"min,omitzero"`
	Max float64 `json:"max,omitzero"`
}

// Schema returns the JSON Schema of the params, for the caller to change.
func (c Command) Schema() map[string]any {
	var schema map[string]any
	if json.Unmarshal(c.OwnSchema, &schema) == nil && schema["type"] == "object" {
		if _, ok := schema["properties"].(map[string]any); !ok {
			schema["properties"] = map[string]any{}
		}
		return schema
	}
	properties, required := map[string]any{}, []any{}
	for _, p := range c.Params {
		property := map[string]any{"type": p.Type, "description": p.Help}
		if p.Type == Strings || p.Type == Objects {
			property["type"], property["items"] = "array", map[string]any{"type": p.Type[:len(p.Type)-1]}
		}
		if p.Enum != nil {
			property["enum"] = p.Enum
		}
		if properties[p.Name] = property; p.Required {
			required = append(required, p.Name)
		}
	}
	return map[string]any{"type": "object", "properties": properties, "required": required}
}

// Check finds what is wrong with parsed params. It matters because an Apple
// node that meets one wrong type silently resets all params to their defaults.
func (c Command) Check(params map[string]any) error {
	for _, p := range c.Params {
		switch value := params[p.Name]; {
		case value == nil && p.Required:
			return fmt.Errorf("%s needs %s (%.60s)", c.Name, p.Name, p.Help)
		case value != nil && !p.accepts(value):
			return fmt.Errorf("%s of %s must be %s", p.Name, c.Name, p.wanted())
		}
	}
	return nil
}

func (p Param) accepts(value any) bool {
	switch value := value.(type) {
	case string:
		return p.Type == String && (p.Enum == nil || slices.Contains(p.Enum, value))
	case bool:
		return p.Type == Boolean
	case float64:
		return (p.Type == Number || p.Type == Integer && value == math.Trunc(value)) && value >= p.Min && (p.Max == 0 || value <= p.Max)
	case map[string]any:
		return p.Type == Object
	case []any:
		item := Param{Type: p.Type[:len(p.Type)-1]}
		return (p.Type == Strings || p.Type == Objects) && len(value) > 0 && !slices.ContainsFunc(value, func(v any) bool { return !item.accepts(v) })
	}
	return false
}

func (p Param) wanted() string {
	switch {
	case p.Enum != nil:
		return fmt.Sprintf("one of %q", p.Enum)
	case p.Max != 0:
		return fmt.Sprintf("%s from %v to %v", article(p.Type), p.Min, p.Max)
	case p.Type == Integer || p.Type == Number:
		return fmt.Sprintf("%s of at least %v", article(p.Type), p.Min)
	default:
		return article(p.Type)
	}
}

func article(t Type) string {
	switch t {
	case Strings, Objects:
		return "a non-empty array of " + string(t)
	case Integer, Object:
		return "an " + string(t)
	default:
		return "a " + string(t)
	}
}
