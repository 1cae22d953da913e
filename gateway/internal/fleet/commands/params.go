package commands

import (
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames/peerjson"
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
	// spared marks a Required param that some nodes do without, so none is refused for its lack.
	spared bool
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
	return c.catalogueSchema()
}

func (c Command) catalogueSchema() map[string]any {
	properties, required := map[string]any{}, []any{}
	for _, p := range c.Params {
		properties[p.Name] = p.schema()
		if p.Required {
			required = append(required, p.Name)
		}
	}
	return map[string]any{"type": "object", "properties": properties, "required": required}
}

func (p Param) schema() map[string]any {
	property := map[string]any{"type": p.Type, "description": p.Help}
	if p.Type == Strings || p.Type == Objects {
		property["type"], property["items"] = "array", map[string]any{"type": p.Type[:len(p.Type)-1]}
	}
	if p.Enum != nil {
		property["enum"] = p.Enum
	}
	return property
}

// rule is the schema by which a param is judged.
func (p Param) rule(withRanges bool) map[string]any {
	rule := p.schema()
	if withRanges {
		switch p.Type {
		case Integer, Number:
			rule["minimum"] = p.Min
		case Strings, Objects:
			rule["minItems"] = 1
		}
		if p.Max != 0 {
			rule["maximum"] = p.Max
		}
	}
	return rule
}

// compile returns the schema that judges the params, or nil if all pass.
func (c Command) compile(withRanges bool) (*schema, error) {
	if c.OwnSchema != nil {
		return compile(c.OwnSchema)
	}
	if c.Params == nil {
		return nil, nil
	}
	properties, required := map[string]any{}, []string{}
	for _, p := range c.Params {
		properties[p.Name] = p.rule(withRanges)
		if p.Required && !p.spared {
			required = append(required, p.Name)
		}
	}
	s, err := compile(peerjson.MustMarshal(map[string]any{"type": "object", "properties": properties, "required": required}))
	if err == nil {
		s.nullIsAbsent = true
	}
	return s, err
}

// rangedSchemas has each command of the catalogue, compiled when it is first used.
var rangedSchemas = func() map[string]func() (*schema, error) {
	all := map[string]func() (*schema, error){}
	for _, c := range catalogue {
		all[c.Name] = sync.OnceValues(func() (*schema, error) { return c.compile(true) })
	}
	return all
}()

// Check finds what is wrong with JSON params by the catalogue, its ranges too, before
// a person's or a model's command goes to the gateway. It matters because an Apple
// node that meets one wrong type silently resets all params to their defaults.
// A node's own schema is left to the [Checker].
func (c Command) Check(params []byte) error {
	compiled := rangedSchemas[c.Name]
	if c.Params == nil || compiled == nil {
		return nil
	}
	s, err := compiled()
	if err != nil {
		return err
	}
	return s.judge(c.Name, params)
}
