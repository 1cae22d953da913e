package config_test

import (
	"os"
	"testing"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/nodegate/nodegate/gateway/config"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func load(t *testing.T, file string, flags map[string]*pflag.Flag) (config.Config, error) {
	home := config.Home(t.TempDir())
	Check(t, os.WriteFile(home.ConfigFile(), []byte(file), 0o600))
	return config.Load(home, flags)
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	const typed = "// mine\r\n{bridge: {port: 1, name: 'Büro', /* one or a list */ bind: 'any', tls: {enabled: false},},} // end"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(typed)
	Check(t, err)
	for _, file := range []string{typed, "\uFEFF" + typed, utf16, `{"bridge.port":1,"bridge":{"name":"Büro","bind":["any"],"tls.enabled":false}}`} {
		c, err := load(t, file, nil)
		Check(t, err)
		Equal(t, "the settings", []any{c.Bridge.Port, c.Bridge.Name, c.Bridge.Bind, c.Bridge.TLS.Mode()}, []any{config.Port(1), "Büro", config.Bind{"any"}, config.TLSOff})
	}
	for _, file := range []string{"// nothing yet", "{}", "{bridge: {tls: null}}"} {
		c, err := load(t, file, nil)
		Check(t, err)
		Equal(t, "what differs from the defaults", len(config.Differences(c, config.Default(c.Home))), 0)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for file, want := range map[string]string{
		`{bridge: {prot: 1}}`:                             "did you mean bridge.port?",
		`{brigde: {port: 1}}`:                             "did you mean bridge.port?",
		`{bridge: {Port: null}}`:                          "did you mean bridge.port?",
		`{bridge: {tls: true}}`:                           "bridge.tls must be an object",
		`{bridge: {port: 1.9}}`:                           "bridge.port must be a whole number",
		`{bridge: {port: 70000}}`:                         "from 0 to 65535",
		`{bridge: {bind: "lna"}}`:                         `not "lna"`,
		`{bridge: {bind: []}}`:                            "must not be empty",
		`{bridge: {tls: {enabled: "no"}}}`:                "true or false",
		`{bridge: {tls: {certPath: "c"}}}`:                "must be set together",
		`{bridge: {port:1}, "bridge.port":2}`:             "set twice",
		"{\n bridge: {\n  port 1}}":                       "config.json: line 3",
		"{\nbridge: {name: 'B\xfcro'}}":                   "line 2: the text is not UTF-8",
		" ":                                               "it is empty",
		"{bridge: {port: 1,\n'port': 2}}":                 `line 2: "bridge.port" is set twice, first in line 1`,
		`{bridge: {bind: "loopback"}, "br\u0069dge": {}}`: `"bridge" is set twice`,
		`{"bridge": {"port": 1, "p\u006frt": 2}}`:         `"bridge.port" is set twice`,
		`{talk: {voiceAliases: {a: "1", a: "2"}}}`:        `"talk.voiceAliases.a" is set twice`,
		`{"bridge.commands.deny": "sms.*, camera.*"}`:     "write a list",
		`{canvasHost: {root: "C:\new"}}`:                  "canvasHost.root has a control character",
		`{control: {jwtSecret: "${MY_GATEWAY_SECRET}"}}`:  "put it in NODEGATE_CONTROL_JWTSECRET",
		`[]`: "one object",
	} {
		_, err := load(t, file, nil)
		Fails(t, err, want)
	}
}

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	t.Setenv("NODEGATE_BRIDGE_PORT", "2")
	t.Setenv("NODEGATE_BRIDGE_NAME", "123")
	t.Setenv("NODEGATE_BRIDGE_COMMANDS_DENY", "camera.*, sms.send")
	t.Setenv("NODEGATE_DISCOVERY_MDNS_ENABLED", "0")
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.String("port", "", "")
	Check(t, flags.Parse([]string{"--port=3"}))
	c, err := load(t, `{bridge: {port: 1, name: "file", bind: "any"}}`, map[string]*pflag.Flag{"bridge.port": flags.Lookup("port")})
	Check(t, err)
	Equal(t, "the settings", []any{c.Bridge.Port, c.Bridge.Name, c.Bridge.Bind, c.Bridge.Commands.Deny, c.Discovery.MDNS.Enabled},
		[]any{config.Port(3), "123", config.Bind{"any"}, []string{"camera.*", "sms.send"}, false})

	t.Setenv("NODEGATE_BRIDGE_PORT", "abc")
	_, err = load(t, "{}", nil)
	Fails(t, err, "NODEGATE_BRIDGE_PORT: bridge.port must be a whole number")
}

func TestReadAsJSONKeepsOrderAndDigits(t *testing.T) {
	for file, want := range map[string]string{
		`{z: 9007199254740993, a: [0x10, .5, +1, null,], /* z: 1 */ 'it\'s': 'a "b" // c',}`: `{"z":9007199254740993,"a":[16,0.5,1,null],"it's":"a \"b\" // c"}`,
		`{a: {b: "b:"}, b: [{b: 1}, {b: "{,"}], null: true} // a: 2`:                         `{"a":{"b":"b:"},"b":[{"b":1},{"b":"{,"}],"null":true}`,
		"// nothing yet": "{}",
	} {
		path := config.Home(t.TempDir()).ConfigFile()
		Check(t, os.WriteFile(path, []byte(file), 0o600))
		text, err := config.ReadAsJSON(path)
		Check(t, err)
		Equal(t, file, string(text), want)
	}
}
