package commands

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
)

// expand replaces each S with a random schema, and each V with a random value.
func expand(random *rand.Rand, text string, depth int) string {
	forms := map[rune][]string{
		'S': {
			`true`, `false`, `{}`, `{"type":"string"}`, `{"type":["integer","null"],"maximum":1}`, `{"type":[]}`, `{"required":["a"]}`,
			`{"enum":[V,V]}`, `{"const":V}`, `{"$ref":"#"}`, `{"$ref":"#/properties/a"}`, `{"uniqueItems":true}`, `{"items":V}`,
			`{"properties":{"a":S,"b":S}}`, `{"properties":{"a":S},"additionalProperties":S}`, `{"patternProperties":{"^b":S},"additionalProperties":S}`,
			`{"items":S}`, `{"items":[S]}`, `{"prefixItems":[S],"contains":S}`, `{"allOf":[S,S]}`, `{"anyOf":[S,S]}`, `{"oneOf":[S,S]}`, `{"not":S}`,
			`{"if":S,"then":S}`, `{"propertyNames":S}`, `{"dependencies":{"a":S}}`, `{"$ref":"#/$defs/d","$defs":{"d":S},"required":["b"]}`,
		},
		'V': {`1`, `2.5`, `"a"`, `"\ud800"`, `true`, `null`, `[]`, `[V,V]`, `{"a":V}`, `{"a":V,"b":V}`},
	}
	var expanded strings.Builder
	for _, r := range text {
		choices := forms[r]
		if choices == nil {
			expanded.WriteRune(r)
			continue
		}
		if depth == 0 {
			choices = choices[:7] // These hold nothing further.
		}
		expanded.WriteString(expand(random, choices[random.IntN(len(choices))], depth-1))
	}
	return expanded.String()
}

func TestJudgingAgreesWithTheLibraryAlone(t *testing.T) {
	random, outcomes := rand.New(rand.NewPCG(1, 2)), map[bool]int{}
	for range 3000 {
		text, params := expand(random, `{"properties":{"a":S},"allOf":[S]}`, 3), expand(random, `{"a":V,"b":V}`, 2)
		s, err := compile([]byte(text))
		if err != nil {
			continue
		}
		passes := s.judge("lamp", []byte(params)) == nil
		value, _ := decode([]byte(params))
		if !newBudget().covers(s.root, value, 0) {
			continue
		}
		var plainSchema jsonschema.Schema
		if err := plainSchema.UnmarshalJSON([]byte(text)); err != nil {
			t.Fatal(err)
		}
		resolved, err := plainSchema.Resolve(nil)
		if err != nil || passes != (resolved.Validate(value) == nil) {
			t.Fatalf("%s under %s: passes is %v (%v)", params, text, passes, err)
		}
		outcomes[passes]++
	}
	if min(outcomes[true], outcomes[false]) < 200 {
		t.Errorf("too little was compared: %v", outcomes)
	}
}
