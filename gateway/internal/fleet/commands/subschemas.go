package commands

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// application is what a subschema is applied to.
type application int

const (
	onlyByReference application = iota
	inPlace
	toProperty
	toMembers
)

// subschema is one that lies directly within another.
type subschema struct {
	*jsonschema.Schema
	applies application
	keyword string
	// key is its name or index, if the keyword holds several.
	key   string
	keyed bool
}

func subschemasOf(s *jsonschema.Schema) (found []subschema) {
	one := func(applies application, keyword string, sub *jsonschema.Schema) {
		if sub != nil {
			found = append(found, subschema{Schema: sub, applies: applies, keyword: keyword})
		}
	}
	listed := func(applies application, keyword string, subs []*jsonschema.Schema) {
		for i, sub := range subs {
			found = append(found, subschema{sub, applies, keyword, strconv.Itoa(i), true})
		}
	}
	named := func(applies application, keyword string, subs map[string]*jsonschema.Schema) {
		for _, name := range slices.Sorted(maps.Keys(subs)) {
			found = append(found, subschema{subs[name], applies, keyword, name, true})
		}
	}
	named(onlyByReference, "$defs", s.Defs)
	named(onlyByReference, "definitions", s.Definitions)
	one(onlyByReference, "contentSchema", s.ContentSchema)

	listed(inPlace, "allOf", s.AllOf)
	listed(inPlace, "anyOf", s.AnyOf)
	listed(inPlace, "oneOf", s.OneOf)
	one(inPlace, "not", s.Not)
	one(inPlace, "if", s.If)
	one(inPlace, "then", s.Then)
	one(inPlace, "else", s.Else)
	named(inPlace, "dependentSchemas", s.DependentSchemas)
	named(inPlace, "dependencies", s.DependencySchemas)

	named(toProperty, "properties", s.Properties)
	named(toMembers, "patternProperties", s.PatternProperties)
	one(toMembers, "additionalProperties", s.AdditionalProperties)
	one(toMembers, "unevaluatedProperties", s.UnevaluatedProperties)
	one(toMembers, "propertyNames", s.PropertyNames)
	one(toMembers, "items", s.Items)
	listed(toMembers, "items", s.ItemsArray)
	listed(toMembers, "prefixItems", s.PrefixItems)
	one(toMembers, "additionalItems", s.AdditionalItems)
	one(toMembers, "unevaluatedItems", s.UnevaluatedItems)
	one(toMembers, "contains", s.Contains)
	return found
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// pointer returns the JSON Pointer from its parent.
func (s subschema) pointer() string {
	if !s.keyed {
		return "/" + s.keyword
	}
	return "/" + s.keyword + "/" + pointerEscapes.Replace(s.key)
}

// within returns the subschema as it was written among its parent's keywords.
func (s subschema) within(keywords map[string]any) any {
	if !s.keyed {
		return keywords[s.keyword]
	}
	switch several := keywords[s.keyword].(type) {
	case map[string]any:
		return several[s.key]
	case []any:
		if i, err := strconv.Atoi(s.key); err == nil && i < len(several) {
			return several[i]
		}
	}
	return nil
}
