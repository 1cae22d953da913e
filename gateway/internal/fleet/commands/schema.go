package commands

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"net/url"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// The limits of a schema, each far above what a command needs.
const (
	maxSchemaText  = 32 << 10
	maxSubschemas  = 500
	maxPointer     = 512
	maxPatternText = 4 << 10
	maxPatternSize = 50_000 // in instructions, of all patterns together
)

const (
	draft7 = "http://json-schema.org/draft-07/schema#"
	// nested is where a schema lies in the wrapper that is resolved.
	nested = "/$defs/params"
)

var (
	errTooComplex = errors.New("it is too large or too complex, or refers to itself without end")
	typeNames     = []string{"array", "boolean", "integer", "null", "number", "object", "string"}
)

// schema is a JSON Schema that is ready to judge params, safe for concurrent use.
type schema struct {
	root *part
	// top is root, or what that refers to. Its properties are the params.
	top *part
	// wrapper has root and each param as a property that is named by its pointer,
	// since the library judges only by a whole schema.
	wrapper *jsonschema.Resolved
	memory  int // roughly, in bytes
	// nullIsAbsent is set for the catalogue, since that is how the apps read a param.
	// Such a schema says nothing but of each param by itself.
	nullIsAbsent bool
}

// part is a schema or a subschema.
type part struct {
	*jsonschema.Schema
	pointer string
	target  *part // of $ref

	properties map[string]*part
	// inPlace may apply to the value itself, and toMembers to any name, member or item in it.
	inPlace, toMembers []*part
	// weight is that of its own keywords, and patternSize the instructions of its own patterns.
	weight, patternSize int
}

// CheckSchema returns why the gateway would ignore a node's schema, or nil.
func CheckSchema(text []byte) error {
	_, err := compile(text)
	return err
}

func compile(text []byte) (*schema, error) {
	if len(text) > maxSchemaText {
		return nil, errTooComplex
	}
	written, err := decode(text)
	if err != nil {
		return nil, err
	}
	root := new(jsonschema.Schema)
	if err := root.UnmarshalJSON(text); err != nil {
		return nil, err
	}
	wrapper := &jsonschema.Schema{Defs: map[string]*jsonschema.Schema{"params": root}, Properties: map[string]*jsonschema.Schema{}}
	if strings.Contains(root.Schema, "/draft-0") {
		wrapper.Schema = draft7
	}
	c := compiler{byFragment: map[string]*part{}}
	s := &schema{}
	if s.root, err = c.add(root, written, ""); err != nil {
		return nil, err
	}
	if err := c.link(); err != nil {
		return nil, err
	}
	if budget := newBudget(); !budget.covers(s.root, map[string]any{}, 0) || !budget.coversAll(c.parts, nil, 0) {
		return nil, errTooComplex
	}
	s.top = s.root.followed()
	for _, p := range append(slices.Collect(maps.Values(s.top.properties)), s.root) {
		wrapper.Properties[p.pointer] = &jsonschema.Schema{Ref: p.reference()}
	}
	s.memory = 16*len(text) + 4096*len(c.parts) + 64*c.patternSize
	if s.wrapper, err = wrapper.Resolve(nil); err != nil { // Without a loader, nothing is fetched.
		return nil, err
	}
	return s, nil
}

// accepts judges a value by root or by a param's part. A budget must cover that.
func (s *schema) accepts(p *part, value any) bool {
	return s.wrapper.Validate(map[string]any{p.pointer: value}) == nil
}

func (p *part) reference() string { return (&url.URL{Fragment: nested + p.pointer}).String() }

// followed returns the part at the end of any references.
func (p *part) followed() *part {
	for p.target != nil {
		p = p.target
	}
	return p
}

func (p *part) types() []string {
	if p.Type != "" {
		return []string{p.Type}
	}
	return p.Types
}

// compiler finds the parts of one schema.
type compiler struct {
	parts                    []*part
	byFragment               map[string]*part // by pointer and by anchor
	patternText, patternSize int
}

// add takes in a subschema and those within it. Written is the same as [decode] read it.
func (c *compiler) add(s *jsonschema.Schema, written any, pointer string) (*part, error) {
	if len(c.parts) >= maxSubschemas || len(pointer) > maxPointer {
		return nil, errTooComplex
	}
	p := &part{Schema: s, pointer: pointer, properties: map[string]*part{}}
	keywords, _ := written.(map[string]any)
	if err := c.prepare(p, keywords); err != nil {
		return nil, fmt.Errorf("at #%s: %w", pointer, err)
	}
	c.parts = append(c.parts, p)
	c.byFragment[pointer] = p
	for _, sub := range subschemasOf(s) {
		child, err := c.add(sub.Schema, sub.within(keywords), pointer+sub.pointer())
		if err != nil {
			return nil, err
		}
		switch sub.applies {
		case toProperty:
			p.properties[sub.key] = child
		case inPlace:
			p.inPlace = append(p.inPlace, child)
		case toMembers:
			p.toMembers = append(p.toMembers, child)
		}
	}
	return p, nil
}

// prepare checks a part's own keywords, and weighs them.
func (c *compiler) prepare(p *part, keywords map[string]any) error {
	switch {
	case p.Schema == nil:
		return errors.New("null is not a schema")
	case p.DynamicRef != "":
		return errors.New("$dynamicRef is not supported")
	}
	for _, name := range p.types() {
		if !slices.Contains(typeNames, name) {
			return fmt.Errorf("the type %.40q is not one of %q", name, typeNames)
		}
	}
	for _, pattern := range append(slices.Collect(maps.Keys(p.PatternProperties)), p.Pattern) {
		if err := c.addPattern(p, pattern); err != nil {
			return err
		}
	}
	if p.Anchor != "" {
		c.byFragment[p.Anchor] = p
	}
	// References are resolved in link alone, so that the budget sees what the library will do.
	p.ID, p.Anchor, p.DynamicAnchor, p.Schema.Schema, p.Vocabulary = "", "", "", "", nil
	keepDigits(p.Schema, keywords)
	p.weight = len(p.pointer) + valueWeight*(len(p.Properties)+len(p.DependentSchemas)+len(p.Types))
	for _, keyword := range []string{"enum", "const", "required", "dependentRequired", "dependencies", "pattern"} {
		if value, present := keywords[keyword]; present {
			p.weight += weigh(value)
		}
	}
	return nil
}

func (c *compiler) addPattern(p *part, pattern string) error {
	if pattern == "" {
		return nil
	}
	c.patternText += len(pattern)
	if c.patternText > maxPatternText {
		return errTooComplex
	}
	size, err := patternSize(pattern)
	p.patternSize += size
	c.patternSize += size
	if c.patternSize > maxPatternSize {
		return errTooComplex
	}
	return err
}

// link resolves each $ref, which must lead to a part of the same schema.
func (c *compiler) link() error {
	for _, p := range c.parts {
		if p.Ref == "" {
			continue
		}
		if address, err := url.Parse(p.Ref); err == nil && strings.HasPrefix(p.Ref, "#") {
			p.target = c.byFragment[address.Fragment]
		}
		if p.target == nil {
			return fmt.Errorf("the $ref %.80q leads to nothing within the schema, and nothing else is loaded", p.Ref)
		}
		p.Ref, p.inPlace = p.target.reference(), append(p.inPlace, p.target)
	}
	return nil
}

// keepDigits keeps the library, which reads a schema's numbers as float64, from
// refusing a value for how they were rounded.
func keepDigits(s *jsonschema.Schema, keywords map[string]any) {
	if values, ok := keywords["enum"].([]any); ok {
		s.Enum = values
	}
	if value, ok := keywords["const"]; ok {
		s.Const = &value
	}
	widen(s.Minimum, keywords["minimum"], -1)
	widen(s.ExclusiveMinimum, keywords["exclusiveMinimum"], -1)
	widen(s.Maximum, keywords["maximum"], 1)
	widen(s.ExclusiveMaximum, keywords["exclusiveMaximum"], 1)
	// In float64, 0.3 is no multiple of 0.1. Halves and quarters are exact.
	if s.MultipleOf != nil && (*s.MultipleOf <= 0 || math.Mod(*s.MultipleOf*1024, 1) != 0) {
		s.MultipleOf = nil
	}
}

// widen moves a bound outwards, which is the direction of sign, if rounding has
// moved it inwards.
func widen(bound *float64, written any, sign int) {
	exact := new(big.Float)
	switch n := written.(type) {
	case int64:
		exact.SetInt64(n)
	case uint64:
		exact.SetUint64(n)
	default:
		return
	}
	if bound != nil && exact.Cmp(big.NewFloat(*bound)) == sign {
		*bound = math.Nextafter(*bound, math.Inf(sign))
	}
}
