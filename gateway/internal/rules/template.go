package rules

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

const opener, closer = "{{", "}}"

// template is JSON whose strings may have placeholders. The JSON around those strings
// is kept as it was written, and what is inserted is never searched for placeholders.
type template struct {
	// between has the JSON before each of strings, and then the rest.
	between []string
	strings []phrase
}

// phrase is a string with placeholders. Words has the text before each, and then the rest.
type phrase struct {
	words        []string
	placeholders []*expression
}

// jsonString matches a string, and with a key the colon after it.
var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"\s*:?`)

func parseTemplate(written jsontext.Value) (*template, error) {
	t, text, done := new(template), string(written), 0
	for _, span := range jsonString.FindAllStringIndex(text, -1) {
		quoted := text[span[0]:span[1]]
		content := gjson.Parse(quoted).Str
		if !strings.Contains(content, opener) {
			continue
		}
		if strings.HasSuffix(quoted, ":") {
			return nil, fmt.Errorf("the key %.80q has a placeholder, which works only in a value", content)
		}
		parsed, err := parsePhrase(content)
		if err != nil {
			return nil, err
		}
		t.between, t.strings = append(t.between, text[done:span[0]]), append(t.strings, parsed)
		done = span[1]
	}
	t.between = append(t.between, text[done:])
	return t, nil
}

func parsePhrase(text string) (phrase, error) {
	var p phrase
	for {
		before, rest, found := strings.Cut(text, opener)
		p.words = append(p.words, before)
		if !found {
			return p, nil
		}
		inner, after, closed := strings.Cut(rest, closer)
		if !closed {
			return p, errors.New(`a "{{" has no "}}"; to send the braces themselves, write {{"{{"}}`)
		}
		placeholder, err := compile(inner)
		if err != nil {
			return p, fmt.Errorf("the placeholder %w", err)
		}
		p.placeholders, text = append(p.placeholders, placeholder), after
	}
}

// refusePlaceholders is for text in which a user might expect them to work.
func refusePlaceholders(key string, texts ...string) error {
	if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, opener) }) {
		return fmt.Errorf("%s cannot have a placeholder: {{…}} works only in params and body", key)
	}
	return nil
}

func (t *template) isFixed() bool { return len(t.strings) == 0 }

func (t *template) usesResult() bool {
	return slices.ContainsFunc(t.strings, func(p phrase) bool {
		return slices.ContainsFunc(p.placeholders, func(e *expression) bool { return e.usesResult })
	})
}

func (t *template) render(f facts) (jsontext.Value, error) {
	out := jsontext.Value(t.between[0])
	for i, p := range t.strings {
		value, err := p.render(f)
		if err != nil {
			return nil, err
		}
		out = append(append(out, value...), t.between[i+1]...)
	}
	return out, nil
}

// keepsType reports whether the phrase is one placeholder and nothing else.
func (p phrase) keepsType() bool { return slices.Equal(p.words, []string{"", ""}) }

func (p phrase) render(f facts) (jsontext.Value, error) {
	if p.keepsType() {
		return p.placeholders[0].json(f)
	}
	text := []byte(p.words[0])
	for i, placeholder := range p.placeholders {
		value, err := placeholder.json(f)
		if err != nil {
			return nil, err
		}
		text = append(append(text, asText(value)...), p.words[i+1]...)
	}
	return jsontext.AppendQuote(nil, strings.ToValidUTF8(string(text), "\uFFFD"))
}

// asText returns the content of a string, and the JSON of any other value.
func asText(value jsontext.Value) []byte {
	if value.Kind() != '"' {
		return value
	}
	text, _ := jsontext.AppendUnquote(nil, value) // It replaces what is not Unicode.
	return text
}
