package commands

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

// outcome returns the refusal, any warning, or "ok".
func outcome(c *Checker, command, schema, params string) string {
	var said jsontext.Value
	if schema != "" {
		said = jsontext.Value(`{"params":` + schema + `}`)
	}
	text := "ok"
	if err := c.Check(Lookup(command), said, []byte(params), func(why error) { text = "ignored: " + why.Error() }); err != nil {
		return err.Error()
	}
	return text
}

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) || want == "ok" && got != want || strings.Contains(got, "SECRET") || len(got) > 1000 {
		t.Errorf("%.200s: got %.1000q, want %q", what, got, want)
	}
}

func TestCatalogueRefusesOnlyWhatNodesWouldMisread(t *testing.T) {
	var c Checker
	for _, row := range [][3]string{
		{"camera.snap", `{"facing":"SECRET"}`, `facing of camera.snap must be one of ["front" "back"]`},
		{"camera.snap", `{"maxWidth":1.5}`, "maxWidth of camera.snap must be an integer"},
		{"camera.snap", `{"facing":null,"format":"jpg","maxWidth":1600.0}`, "ok"},
		{"camera.snap", ` null`, "ok"},
		{"camera.snap", `[]`, "must be an object"},
		{"camera.snap", `{`, "invalid JSON"},
		{"camera.clip", `{"durationMs":90000}`, "ok"},
		{"canvas.a2ui.push", `{"jsonl":"{}"}`, "ok"},
		{"system.notify", `{"body":"b"}`, "ok"},
		{"system.run", `{"command":["ls",1]}`, "an array in which each item is a string"},
		{"sms.send", `{"to":null,"message":"SECRET"}`, "sms.send needs to (the phone number)"},
		{"device.info", `3`, "ok"},
		{"lamp", `3`, "ok"},
	} {
		expect(t, row[0]+row[1], outcome(&c, row[0], "", row[1]), row[2])
	}
	expect(t, "a range", fmt.Sprint(Lookup("camera.clip").Check([]byte(`{"durationMs":90000}`))), "an integer from 1 to 60000")
	for _, command := range catalogue {
		if _, err := command.compile(true); err != nil {
			t.Errorf("%s: %v", command.Name, err)
		}
	}
}

func TestNodesOwnSchema(t *testing.T) {
	param := func(schema string) string { return `{"type":"object","properties":{"n":` + schema + `}}` }
	const tree = `{"properties":{"n":{"type":"array","items":{"$ref":"#/properties/n"}}}}`
	for _, row := range [][3]string{
		{param(`{"type":"integer","maximum":10}`), `{"n":11}`, "n of lamp must be an integer of at most 10"},
		{param(`{"type":"integer","maximum":10}`), `{"n":10,"other":1}`, "ok"},
		{param(`{"type":"integer","maximum":10}`), `{"n":1e999999999}`, "at most 10"},
		{param(`{"minimum":0.1,"maximum":0.3,"multipleOf":0.1,"enum":[0.1,0.3]}`), `{"n":0.3}`, "ok"},
		{param(`{"minimum":0.1}`), `{"n":0.1}`, "ok"},
		{param(`{"maximum":9007199254740992}`), `{"n":9007199254740993}`, "at most 9007199254740992"},
		{param(`{"maximum":9007199254740993}`), `{"n":9007199254740993}`, "ok"},
		{param(`{"enum":[9007199254740993]}`), `{"n":9007199254740993}`, "ok"},
		{param(`{"enum":[9007199254740993]}`), `{"n":9007199254740992}`, "one of [9007199254740993]"},
		{param(`{"type":"string","pattern":"^\\d+$"}`), `{"n":"SECRET"}`, "a string that matches"},
		{`{"required":["on"]}`, ``, "lamp needs on"},
		{`{"properties":{"on":{}},"additionalProperties":false}`, `{"no":"SECRET"}`, `no param no, and takes only ["on"]`},
		{`{"oneOf":[{"required":["a"]},{"required":["b"]}]}`, `{"c":"SECRET"}`, "do not fit its schema"},
		{`{"properties":{"a/b ~%":{"type":"string"}}}`, `{"a/b ~%":1}`, `"a/b ~%" of lamp must be a string`},
		{`{"$schema":"http://json-schema.org/draft-04/schema#","$ref":"#/definitions/p","definitions":{"p":{"required":["on"]}}}`, `{}`, "needs on"},
		{tree, `{"n":[[],[[]]]}`, "ok"},
		{tree, `{"n":[[],[[1]]]}`, "n of lamp must be an array"},
		{`{"$ref":"#"}`, `{}`, "ignored"},
		{param(`{"$ref":"#/properties/n"}`), `{}`, "ignored"},
		{`{"$ref":"other.json"}`, `{}`, "nothing else is loaded"},
		{param(`null`), `{}`, "ignored"},
		{param(`{"pattern":"(?=a)"}`), `{}`, "ignored"},
		{param(`{"pattern":"` + strings.Repeat("a{1000}", 500) + `"}`), `{}`, "too complex"},
		{`{"allOf":[` + strings.Repeat("{},", 5000) + `{}]}`, `{}`, "too complex"},
	} {
		expect(t, row[0]+row[1], outcome(new(Checker), "lamp", row[0], row[1]), row[2])
	}
}

// Without the budget, each of these would outlast the test or its memory.
func TestHostileWorkIsCutShort(t *testing.T) {
	doubling := `"d60":{}`
	for i := range 60 {
		doubling += fmt.Sprintf(`,"d%d":{"allOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]}`, i, i+1)
	}
	huge := "[" + strings.Repeat("1,", 2<<20) + "1]"
	const typed = `{"properties":{"n":{"type":"array","uniqueItems":true},"on":{"type":"boolean"}}}`
	for _, row := range [][3]string{
		{`{"$ref":"#/$defs/d0","$defs":{` + doubling + `}}`, `{}`, "ignored"},
		{`{"anyOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}]}`, strings.Repeat("[", 100) + strings.Repeat("]", 100), "ok"},
		{typed, `{"n":` + huge + `}`, "ok"},
		{typed, `{"n":` + huge + `,"on":1}`, "on of lamp must be a boolean"},
		{typed, `{"on":` + huge + `}`, "on of lamp must be a boolean"},
		{typed, strings.Repeat("[", 1<<20), "nests"},
	} {
		expect(t, row[0], outcome(new(Checker), "lamp", row[0], row[1]), row[2])
	}
}

func TestUnusableSchemaIsReportedOnce(t *testing.T) {
	var c Checker
	expect(t, "first", outcome(&c, "lamp", `{"type":"bool"}`, `{}`), "ignored")
	expect(t, "second", outcome(&c, "lamp", `{"type":"bool"}`, `{"a":1}`), "ok")
	expect(t, "mended", outcome(&c, "lamp", `{"type":"boolean"}`, `{"a":1}`), "must be a boolean")
}

func TestMacGetsBothTextsOfANotification(t *testing.T) {
	for platform, want := range map[string]string{"macOS 26": `{"body":"b","title":""}`, "linux": `{"body":"b"}`} {
		got, _ := Lookup(Notify).Prepare([]byte(`{"body":"b"}`), Canvas{Platform: platform})
		expect(t, platform, string(got), want)
	}
}

func BenchmarkCheck(b *testing.B) {
	said := jsontext.Value(`{"params":{"properties":{"n":{"type":"integer"},"list":{"items":{"anyOf":[{"type":"string"},{"minimum":0}]}}}}}`)
	for name, paramsOf := range map[string]func(int) []byte{
		"repeated": func(int) []byte { return []byte(`{"n":1}`) },
		"new":      func(i int) []byte { return fmt.Appendf(nil, `{"n":%d}`, i) },
		"costly":   func(i int) []byte { return fmt.Appendf(nil, `{"list":[%s%d]}`, strings.Repeat("1,", 2500), i) },
		"32MiB":    func(i int) []byte { return fmt.Appendf(nil, `{"list":[%s%d]}`, strings.Repeat("1,", 16<<20), i) },
	} {
		b.Run(name, func(b *testing.B) {
			var c Checker
			for i := 0; b.Loop(); i++ {
				if err := c.Check(Lookup("lamp"), said, paramsOf(i), nil); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
