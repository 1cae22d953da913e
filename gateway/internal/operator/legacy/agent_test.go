package legacy_test

import (
	"database/sql"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/operator/legacy"
)

type files = map[string]string

const (
	profilesPath = "agents/main/agent/auth-profiles.json"
	modelsPath   = "agents/main/agent/models.json"
	claude       = `agents: {defaults: {model: "anthropic/claude-x"}}`
)

// layConfig writes an installation that has only these settings and files.
func layConfig(t *testing.T, settings string, others files) string {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasSuffix(name, "_API_KEY") || strings.HasSuffix(name, "_OAUTH_TOKEN") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", t.TempDir())
	dir, all := t.TempDir(), files{"openclaw.json": "{" + settings + "}"}
	maps.Copy(all, others)
	for name, content := range all {
		Check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

// importSettings returns the settings after an import, and what it has left.
func importSettings(t *testing.T, dir string) (config.Config, string) {
	t.Helper()
	home := TempHome(t)
	report, err := legacy.Import(t.Context(), legacy.Options{From: dir, Home: home})
	Check(t, err)
	Lacks(t, strings.ReplaceAll(JSON(report), dir, ""), "s3cret") // The folder has the name of the test.
	c, err := config.Load(home, nil)
	Check(t, err)
	return c, strings.Join(report.Left, "\n")
}

func TestKeysAreTakenOrNamed(t *testing.T) {
	others := files{
		".env":         "K=s3cret\nINDIRECT=${K}\nMASKED=***\nLOOP=$LOOP\n",
		"secrets.json": `{"a/b": {"key": "s3cret"}}`,
		"key.txt":      "s3cret\r\n",
	}
	const secrets = `secrets: {defaults: {file: "many"}, providers: {many: {path: "secrets.json"},
		one: {path: "key.txt", mode: "singleValue"}, gone: {path: "gone.json"}}}`
	for written, whyLeft := range map[string]string{
		`" s3cret "`:                        "",
		`"${K}"`:                            "",
		`"$K"`:                              "",
		`"K"`:                               "",
		`"secretref-env:K"`:                 "",
		`"${INDIRECT}"`:                     "",
		`{source: "env", id: "K"}`:          "",
		`{source: "file", id: "/a~1b/key"}`: "",
		`{source: "file", provider: "one", id: "value"}`: "",

		`"${NO_SUCH}"`:                                 "NO_SUCH is not set",
		`"$NO_SUCH"`:                                   "NO_SUCH is not set",
		`"NO_SUCH_KEY"`:                                "the name of a variable",
		`{source: "env", id: "NO_SUCH"}`:               "NO_SUCH is not set",
		`{source: "file", id: "/none"}`:                `has no text at "/none"`,
		`{source: "file", provider: "gone", id: "/k"}`: "gone.json",
		`{source: "exec", provider: "vault", id: "k"}`: "runs no program",
		`{source: "keyring", id: "k"}`:                 `"keyring"`,
		`{id: "K"}`:                                    "without a source",
		`5`:                                            "neither a string",
		`"sk-ant-oat01-s3cret"`:                        "OAuth",
		`"__OPENCLAW_REDACTED__"`:                      "placeholder",
		`"secretref-managed"`:                          "placeholder",
		`"${MASKED}"`:                                  "placeholder",
		`"${LOOP}"`:                                    "placeholder",
		`"${lower}"`:                                   "placeholder",
		`"$${K}"`:                                      "placeholder",
		`"sk-ant-..."`:                                 "placeholder",
		`"<key>"`:                                      "placeholder",
		`"your-api-key"`:                               "placeholder",
		`"oauth:anthropic"`:                            "placeholder",
	} {
		t.Run(written, func(t *testing.T) {
			settings := fmt.Sprintf(`%s, %s, talk: {apiKey: %s}, models: {providers: {anthropic: {apiKey: %[3]s}}}`, claude, secrets, written)
			c, left := importSettings(t, layConfig(t, settings, others))
			want := "s3cret"
			if whyLeft != "" {
				want = ""
				Contains(t, left, whyLeft, "models.providers.anthropic.apiKey", "talk.apiKey", "set agent.apiKey")
			}
			Equal(t, "the keys", []string{c.Agent.APIKey, c.Talk.APIKey}, []string{want, want})
		})
	}
}

func TestProfiles(t *testing.T) {
	const two = `"anthropic:a": {type: "api_key", key: "s3cret-a"}, "anthropic:b": {type: "api_key", keyRef: {source: "env", id: "K"}}`
	for _, c := range []struct{ name, settings, path, file, key, left string }{
		{"the first", claude, profilesPath, `{profiles: {` + two + `}}`, "s3cret-a", `"anthropic:b"`},
		{"the last that worked", claude, profilesPath, `{profiles: {` + two + `}, lastGood: {anthropic: "anthropic:b"}}`, "s3cret-b", `"anthropic:a"`},
		{"the config's order", claude + `, auth: {order: {anthropic: ["anthropic:b"]}}`, profilesPath, `{profiles: {` + two + `}}`, "s3cret-b", `"anthropic:a"`},
		{"the model's own", `agent: {model: "anthropic/claude-x@b"}`, profilesPath, `{profiles: {` + two + `}}`, "s3cret-b", `"anthropic:a"`},
		{"inherited", claude[:len(claude)-1] + `, list: [{id: "home"}]}`, profilesPath, `{profiles: {` + two + `}}`, "s3cret-a", ""},
		{"a sign-in", claude, profilesPath, `{profiles: {me: {type: "oauth", provider: "anthropic", access: "s3cret"}}}`, "", "OAuth"},
		{"expired", claude, profilesPath, `{profiles: {"anthropic:t": {type: "token", token: "s3cret", expires: 5}}}`, "", "expired"},
		{"another provider's", claude, profilesPath, `{profiles: {"openai:default": {type: "api_key", key: "s3cret"}}}`, "", `"openai:default"`},
		{"the oldest form", claude, "agent/auth.json", `{anthropic: {type: "api_key", key: "s3cret"}}`, "s3cret", ""},
		{"models.json", claude, modelsPath, `{providers: {anthropic: {apiKey: "s3cret"}}}`, "s3cret", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, left := importSettings(t, layConfig(t, c.settings, files{c.path: c.file, ".env": "K=s3cret-b"}))
			Equal(t, "the model and key", []string{got.Agent.Model, got.Agent.APIKey}, []string{"claude-x", c.key})
			Contains(t, left, c.left)
		})
	}
}

func TestProfilesInADatabase(t *testing.T) {
	dir := layConfig(t, claude, files{profilesPath: "{}"})
	db, err := sql.Open("sqlite", filepath.Join(dir, "agents/main/agent/openclaw-agent.sqlite"))
	Check(t, err)
	_, err = db.Exec(`PRAGMA journal_mode = WAL; CREATE TABLE auth_profile_store (store_key, store_json);
		INSERT INTO auth_profile_store VALUES ('primary', '{"profiles": {"anthropic:default": {"type": "api_key", "key": "s3cret"}}}')`)
	Check(t, err)
	_, left := importSettings(t, dir)
	Contains(t, left, "openclaw-agent.sqlite", "it is in use")

	Check(t, db.Close())
	before := contents(t, dir)
	c, _ := importSettings(t, dir)
	Equal(t, "the key", c.Agent.APIKey, "s3cret")
	Equal(t, "the source is unchanged", contents(t, dir) == before, true)
}

func TestModelsAreTakenOrNamed(t *testing.T) {
	const (
		ollama = `box: {api: "ollama", baseUrl: "http://box:11434/", apiKey: "ollama-local",
			models: [{id: "qwen3:8b", contextWindow: 32768, maxTokens: 4096}, {id: "tiny:latest", contextWindow: 8192, maxTokens: 81920}]}`
		qwen = "openai http://box:11434/v1 qwen3:8b 32768 4096"
		none = "   100000 8192"
	)
	for _, c := range []struct{ defaults, providers, agent, left string }{
		{`model: "box/qwen3:8b"`, ollama, qwen, ""},
		{`model: {primary: "qwen3:8b", fallbacks: ["openai/gpt-x"]}`, ollama, qwen, `fallback models ["openai/gpt-x"]`},
		{`model: "Quick", models: {"box/qwen3:8b": {alias: "quick"}}`, ollama, qwen, ""},
		{`model: "qwen3:8b", contextTokens: 16000`, ollama, "openai http://box:11434/v1 qwen3:8b 16000 4096", ""},
		{`model: "tiny"`, ollama, "openai http://box:11434/v1 tiny:latest 8192 2048", "maxTokens of 81920"},
		{`model: "ollama/llama3"`, "", "openai http://127.0.0.1:11434/v1 llama3 100000 8192", ""},
		{`model: "openrouter/a/b"`, ollama, "openai https://openrouter.ai/api/v1 a/b 100000 8192", `the provider "box"`},
		{`model: "google/gemini-x"`, "", "openai https://generativelanguage.googleapis.com/v1beta/openai gemini-x 100000 8192", "set agent.apiKey"},
		{`model: "claude-x"`, "", "anthropic  claude-x 100000 8192", ""},
		{`model: "org/m"`, `"llama.cpp": {baseUrl: "http://h/v1", headers: {a: "s3cret"}, models: [{id: "org/m"}]}`, "openai http://h/v1 org/m 100000 8192", `["headers"]`},
		{`model: "p/m"`, `P: {api: "openai-completions", baseUrl: "http://h", models: [{id: "m", api: "anthropic-messages"}]}`, "anthropic http://h m 100000 8192", ""},

		{`model: "llama3"`, "", none, "which provider"},
		{`model: "claude-x"`, ollama, none, "which provider"},
		{`model: "qwen3:8b"`, ollama + `, two: {models: [{id: "qwen3:8b"}]}`, none, `["box" "two"] each`},
		{`model: "p/m"`, `p: {api: "openai-completions", apiKey: "s3cret"}`, none, "no baseUrl"},
		{`model: "openai/m"`, `openai: {baseUrl: "${NO_SUCH}", apiKey: "s3cret"}`, none, "NO_SUCH is not set"},
		{`model: "openai/m"`, `openai: {api: "anthropic-messages"}`, none, "no baseUrl"},
		{`model: "p/m"`, `p: {api: "openai-codex-responses", baseUrl: "https://h"}`, none, "openai-codex-responses"},
		{`model: "p/m"`, `p: {api: "bedrock-converse-stream", baseUrl: "https://h"}`, none, "bedrock-converse-stream"},
	} {
		t.Run(c.defaults, func(t *testing.T) {
			got, left := importSettings(t, layConfig(t, fmt.Sprintf(`agents: {defaults: {%s}}, models: {providers: {%s}}`, c.defaults, c.providers), nil))
			a := got.Agent
			Equal(t, "the agent", fmt.Sprintf("%s %s %s %d %d", a.Provider, a.BaseURL, a.Model, a.ContextTokens, a.MaxTokens), c.agent)
			Equal(t, "the key", a.APIKey, "")
			Contains(t, left, c.left)
		})
	}
}

func TestDeniedCommandsUnderBothTheirNames(t *testing.T) {
	c, _ := importSettings(t, layConfig(t, `gateway: {nodes: {denyCommands: ["camera.snap"], commands: {deny: ["sms.send"]}}}`, nil))
	Equal(t, "what is denied", c.Bridge.Commands.Deny, []string{"camera.snap", "sms.send"})
}

func TestAProxysKeyComesWithItsAddress(t *testing.T) {
	c, _ := importSettings(t, layConfig(t, `agents: {defaults: {model: "openai/a"}}`,
		files{".env": "OPENAI_BASE_URL=http://proxy.example/v1\nOPENAI_API_KEY=sk-of-the-proxy"}))
	Equal(t, "the address", c.Agent.BaseURL, "http://proxy.example/v1")
}

func TestOtherSettingsAreTakenOrNamed(t *testing.T) {
	c, left := importSettings(t, layConfig(t, `meta: {}, cron: {}, canvasHost: {liveReload: false, port: 1}, bridge: {enabled: false},
		gateway: {port: 1,
		port: 2000, nodes: {denyCommands: ["sms.send"]}},
		talk: {providers: {elevenlabs: {voiceAliases: {a: "${V}"}}, other: {}}},
		agents: {defaults: {model: "anthropic/a", imageModel: "x/y"}, entries: {main: {model: "openai/b"}, guest: {}}}`,
		files{".env": "V: voice\rOPENCLAW_CANVAS_HOST_PORT=`3000`\r", "clawdbot.json": "{}"}))
	Equal(t, "the settings", []any{c.Bridge.Port, c.CanvasHost.Port, c.Bridge.Commands.Deny, c.Talk.VoiceAliases["a"], c.Agent.Model},
		[]any{config.Port(2001), config.Port(3000), []string{"sms.send"}, "voice", "b"})
	Contains(t, left, `"gateway.port" in line 2`, "bridge.enabled", `"guest"`, "clawdbot.json",
		"no use for: agents.defaults.imageModel, canvasHost.liveReload, cron, talk.providers.other\n")
}

func TestPastedLinesSetNoPlaceholder(t *testing.T) {
	home := TempHome(t)
	Check(t, os.WriteFile(home.ConfigFile(), []byte("{}"), 0o600))
	report, err := legacy.Import(t.Context(), legacy.Options{From: layConfig(t, claude, files{".env": "ANTHROPIC_API_KEY=s3cret"}), Home: home})
	Check(t, err)
	lines := strings.Join(report.Add, "\n")
	Contains(t, lines, "copy it from the variable ANTHROPIC_API_KEY")
	Check(t, os.WriteFile(home.ConfigFile(), []byte("{\n"+lines+"\n}"), 0o600))
	c, err := config.Load(home, nil)
	Check(t, err)
	Equal(t, "the model and key", []string{c.Agent.Model, c.Agent.APIKey}, []string{"claude-x", ""})
}
