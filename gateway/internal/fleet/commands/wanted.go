package commands

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// wanted says in plain words what a part accepts.
func (p *part) wanted() string {
	switch {
	case p.Enum != nil:
		return "one of " + listed(p.Enum)
	case p.Const != nil:
		return fmt.Sprintf("%.200s", peerjson.MustMarshal(p.Const))
	}
	words := []string{p.wantedType(), span("", p.Minimum, p.Maximum), span(" characters", p.MinLength, p.MaxLength), span(" items", p.MinItems, p.MaxItems)}
	if p.ExclusiveMinimum != nil {
		words = append(words, "above "+numeral(*p.ExclusiveMinimum))
	}
	if p.ExclusiveMaximum != nil {
		words = append(words, "below "+numeral(*p.ExclusiveMaximum))
	}
	if p.MultipleOf != nil {
		words = append(words, "in steps of "+numeral(*p.MultipleOf))
	}
	if p.Pattern != "" {
		words = append(words, fmt.Sprintf("that matches %.100q", p.Pattern))
	}
	if p.UniqueItems {
		words = append(words, "without repeats")
	}
	if len(p.Required) > 0 {
		words = append(words, "with "+listed(p.Required))
	}
	switch {
	case p.Items != nil && len(p.toMembers) == 1 && p.toMembers[0].target == nil:
		words = append(words, "in which each item is "+p.toMembers[0].wanted())
	case len(p.properties)+len(p.inPlace)+len(p.toMembers) > 0:
		words = append(words, `as its schema says (see "nodegate nodes describe --json")`)
	}
	return fmt.Sprintf("%.500s", strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " "))
}

// listed returns the start of a list of JSON values.
func listed[T any](values []T) string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = string(peerjson.MustMarshal(value))
	}
	return fmt.Sprintf("[%.200s]", strings.Join(texts, " "))
}

func (p *part) wantedType() string {
	var kinds []string
	for _, name := range p.types() {
		switch name {
		case "null":
		case "array", "integer", "object":
			kinds = append(kinds, "an "+name)
		default:
			kinds = append(kinds, "a "+name)
		}
	}
	switch {
	case p.types() == nil:
		return "a value"
	case kinds == nil:
		return "null"
	}
	return strings.Join(kinds, " or ")
}

func span[N int | float64](unit string, least, most *N) string {
	switch {
	case least != nil && most != nil && unit == "":
		return fmt.Sprintf("from %s to %s", numeral(*least), numeral(*most))
	case least != nil && most != nil:
		return fmt.Sprintf("of %s to %s%s", numeral(*least), numeral(*most), unit)
	case least != nil && *least == 1:
		return "of at least 1" + strings.TrimSuffix(unit, "s")
	case least != nil:
		return "of at least " + numeral(*least) + unit
	case most != nil:
		return "of at most " + numeral(*most) + unit
	}
	return ""
}

func numeral[N int | float64](n N) string { return strconv.FormatFloat(float64(n), 'f', -1, 64) }
