package legacy_test

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/operator/legacy"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
)

const transcriptPath = "agents/home/sessions/s1.jsonl"

var installation = map[string]string{
	"openclaw.json": `{
		gateway: {port: 19001}, $include: ["parts/talk.json5"], talk: {modelId: "${VOICE_MODEL}", voiceId: "$${KEPT}", outputFormat: "${UNSET}"},
		agents: {list: [{id: "other"}, {id: "home", default: true}], defaults: {model: "anthropic/claude-x"}}, channels: {x: "${UNSET_TOO}"},
	}`,
	"clawdbot.json.bak.1":      `{bridge: {bind: 'tailnet', tls: {enabled: true}}}`,
	"parts/talk.json5":         `{talk: {modelId: "loses", voiceAliases: {"Dr. Büro": "v"}}} // shared`,
	".env":                     "# keys\nexport ELEVENLABS_API_KEY='eleven$x'\nANTHROPIC_API_KEY=claude-key # mine\nVOICE_MODEL=\"m1\"\n",
	"dns/clawdbot.internal.db": "$ORIGIN clawdbot.internal.\n$TTL 60\nx._clawdbot-bridge._tcp IN TXT \"displayName=Old Mac (Clawdbot)\"\n",
	"nodes/paired.json.migrated": `{
		"phone": {"token": "phone-token", "displayName": "Renamed", "platform": "iOS 18", "commands": ["camera.snap"], "createdAtMs": 1700000000000},
		"mac": {"token": "mac-token", "commands": ["system.run", "system.execApprovals.set"]}}`,
	"settings/voicewake.json":            `{"triggers": ["hey house"]}`,
	"agents/home/sessions/sessions.json": `{"agent:home:main": {"sessionId": "s1", "updatedAt": 5, "sessionFile": "/moved/s1.jsonl"}, "main": {"sessionId": "s2"}}`,
	transcriptPath: `{"type":"session"}
{"timestamp":"2026-01-01T00:00:00Z","message":{"role":"user","content":"héllo"}}
{"message":{"role":"assi
{"message":{"role":"assistant","timestamp":7,"usage":{"input":1,"cost":{"total":0.1}},"content":[{"type":"image","data":"QUJD"}]}}
`,
	"agents/home/sessions/s2.jsonl": `{"message":{"role":"user","content":"the double"}}`,
}

func lay(t *testing.T, changes map[string]string, encode func(string) string) string {
	for _, name := range []string{"ANTHROPIC_API_KEY", "ELEVENLABS_API_KEY"} {
		t.Setenv(name, "")
	}
	dir, files := t.TempDir(), maps.Clone(installation)
	t.Setenv("HOME", t.TempDir())
	maps.Copy(files, changes)
	for name, content := range files {
		if encode != nil && filepath.Ext(name) != ".db" {
			content = encode(content)
		}
		Check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func contents(t *testing.T, dir string) (all string) {
	Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && filepath.Ext(path) != ".lock" {
			content, _ := os.ReadFile(path)
			all += path + string(content)
		}
		return err
	}))
	return all
}

func importInto(g *Gateway, dir string) *legacy.Report {
	g.T.Helper()
	g.Stop()
	report, err := legacy.Import(context.Background(), legacy.Options{From: dir, Home: g.Config.Home})
	Check(g.T, err)
	g.Restart()
	return report
}

func TestImportAsFilesAreSaved(t *testing.T) {
	for name, encode := range map[string]func(string) string{
		"clean":        nil,
		"BOM and CRLF": func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") },
		"UTF-16": func(text string) string {
			encoded, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
			return encoded
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, dir := Start(t), lay(t, nil, encode)
			before := contents(t, dir)
			report := importInto(g, dir)
			Equal(t, "counts", []int{report.Nodes, report.Sessions, report.Messages, report.BrokenLines}, []int{2, 2, 3, 1})
			Contains(t, JSON(report), "talk.outputFormat, because the variable UNSET", "s1.jsonl, the first of them [3]", "archived:s2", `"phone:*"`)
			Lacks(t, JSON(report), "claude-key", "eleven$x", "phone-token", "UNSET_TOO")
			Equal(t, "the source is unchanged", contents(t, dir) == before, true)

			c, err := config.Load(g.Config.Home, nil)
			Check(t, err)
			Equal(t, "the bridge", fmt.Sprint(c.Bridge.Port, c.CanvasHost.Port, c.Bridge.Bind, " ", c.Bridge.Name, " ", c.Bridge.TLS.Mode()), "19002 19005 [tailnet] Old Mac required")
			Equal(t, "talk", c.Talk, config.Talk{VoiceID: "${KEPT}", ModelID: "m1", APIKey: "eleven$x", VoiceAliases: map[string]string{"Dr. Büro": "v"}})
			Equal(t, "the agent", []string{string(c.Agent.Provider), c.Agent.Model, c.Agent.APIKey}, []string{"anthropic", "claude-x", "claude-key"})

			phone := g.Dial()
			phone.Send(Object{"type": "hello", "nodeId": "phone", "token": "phone-token", "displayName": "iPhone"})
			Equal(t, "wake words", phone.Call("voicewake.get", nil).Text("triggers.0"), "hey house")
			history := phone.Call("chat.history", Object{"sessionKey": "main"})
			Equal(t, "history", []any{history.Text("messages.0.content.0.text"), history.Get("messages.0.timestamp"), history.Text("messages.1.content.0.content")}, []any{"héllo", 1767225600000.0, "QUJD"})
			nodes := Do(g, api.ListNodes, api.None{}).Nodes
			Equal(t, "nodes", fmt.Sprint(nodes[0].DisplayName, nodes[0].Scopes, nodes[1].Granted, nodes[1].Scopes), "Renamed[read talk write] [system.run] [read write]")
		})
	}
}

func TestRepeatingBringsNothingBack(t *testing.T) {
	g, dir := Start(t), lay(t, nil, nil)
	ours := g.Add("mac")
	Check(t, os.WriteFile(g.Config.Home.ConfigFile(), []byte(`{bridge: {name: "Old Mac"}}`), 0o600))
	_, err := legacy.Import(t.Context(), legacy.Options{From: dir, Home: g.Config.Home})
	Fails(t, err, "must be stopped")
	report := importInto(g, dir)
	Contains(t, JSON(report), "under another token", `\"bridge.bind\": \"tailnet\",`, "agent.apiKey")
	Lacks(t, JSON(report.Add), "bridge.name", "claude-key")

	Do(g, api.Revoke, api.NodeParams{Node: "phone"})
	Do(g, api.Unblock, api.NodeParams{Node: "phone"})
	Do(g, api.DeleteSession, api.DeleteParams{SessionParams: api.SessionParams{Key: "archived:s2"}})
	g.Dial().Enter("mac", ours).Call("voicewake.set", Object{"triggers": []string{"mine"}})
	report = importInto(g, dir)
	Equal(t, "counts", []int{report.Nodes, report.Sessions, g.Status.Paired}, []int{0, 0, 1})
	Contains(t, JSON(report.Left), "revoked here", "wake words")
	Equal(t, "wake words", g.Dial().Enter("mac", ours).Call("voicewake.get", nil).Text("triggers.0"), "mine")
}

func TestDamageImportsNothing(t *testing.T) {
	for _, c := range []struct{ file, content, want string }{
		{"nodes/paired.json", "{\n\"a\": {\"token\": \"t", "paired.json: line 2"},
		{"nodes/paired.json", "", "paired.json: it is empty"},
		{"nodes/paired.json", `{"a": {}}`, "has no token"},
		{"nodes/paired.json", `[]`, "one object"},
		{"settings/voicewake.json", `{"triggers": 5}`, "voicewake.json"},
		{"agents/home/sessions/sessions.json", "\x00\x00", "sessions.json: line 1"},
		{"parts/talk.json5", `{$include: "../openclaw.json"}`, "circle"},
		{"clawdbot.json.bak.1", `{bridge: {bind: "${NOT_SET}"}}`, "needs the variable NOT_SET"},
		{"clawdbot.json.bak.1", `{bridge: {port: "many"}}`, "bridge.port must be"},
		{"clawdbot.json.bak.1", `{bridge: {bind: ["loopback"]}}`, "bridge.bind cannot be read"},
		{"parts/talk.json5", `{$include: 5}`, "must be a path"},
		{"parts/talk.json5", `[]`, "must hold an object"},
		{"agents/home/agent/auth-profiles.json", `{"profiles": {`, "auth-profiles.json: line 1"},
		{"bridge/tls/bridge-cert.pem", "junk", "bridge-cert.pem"},
	} {
		home := TempHome(t)
		_, err := legacy.Import(t.Context(), legacy.Options{From: lay(t, map[string]string{c.file: c.content}, nil), Home: home})
		Fails(t, err, c.want)
		Equal(t, "the state folder", contents(t, string(home)), "")
	}
}

func TestDryRunAndInterruptionChangeNothing(t *testing.T) {
	dir, home := lay(t, nil, nil), TempHome(t)
	report, err := legacy.Import(t.Context(), legacy.Options{From: dir, Home: home, DryRun: true})
	Check(t, err)
	Equal(t, "messages, and the state folder", []any{report.Messages, contents(t, string(home))}, []any{3, ""})

	ctx, cancel := context.WithCancel(t.Context())
	_, err = legacy.Import(ctx, legacy.Options{From: dir, Home: home, Progress: func(int64, int64) { cancel() }})
	Fails(t, err, "nothing was imported")
	Lacks(t, contents(t, string(home)), "config.json", "héllo", "Renamed")
}

func rsaCertificate(t *testing.T) (files map[string]string, pin string) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	Check(t, err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key)
	Check(t, err)
	return map[string]string{
		"bridge/tls/bridge-cert.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		"bridge/tls/bridge-key.pem":  string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	}, frames.Fingerprint(der)
}

func TestCertificateReplacesOneThatNobodyHasPinned(t *testing.T) {
	files, pin := rsaCertificate(t)
	dir, g := lay(t, files, nil), Start(t)
	importInto(g, dir)
	Equal(t, "the fingerprint", g.Status.Fingerprint, pin)
	g.Dial().TLS().Enter("phone", "phone-token")

	g = Start(t)
	own := g.Status.Fingerprint
	g.Dial().TLS().Enter("new", g.Add("new"))
	Contains(t, JSON(importInto(g, dir).Left), "nodes have pinned the one here")
	Equal(t, "the fingerprint", g.Status.Fingerprint, own)
}

func TestImportRecordedState(t *testing.T) {
	if os.Getenv("NODEGATE_TEST_RECORDINGS") == "" {
		t.Skip("NODEGATE_TEST_RECORDINGS names no folder of recordings")
	}
	dir, g := filepath.Join(os.Getenv("NODEGATE_TEST_RECORDINGS"), "legacy-state"), Start(t)
	report := importInto(g, dir)
	var paired map[string]struct {
		Token string `json:"token"`
	}
	Check(t, config.ReadJSON5Into(filepath.Join(dir, "nodes/paired.json"), &paired))
	Equal(t, "counts", []any{report.Nodes, report.Nodes > 0, report.Sessions, report.BrokenLines}, []any{len(paired), true, 1, 0})
	for id, node := range paired {
		n := g.Dial().Enter(id, node.Token)
		Equal(t, "wake words", n.Call("voicewake.get", nil).Text("triggers.0"), "hey house")
		Equal(t, "messages", []any{n.Call("chat.history", Object{"sessionKey": "main"}).Len("messages"), report.Messages > 0}, []any{report.Messages, true})
	}
}

// An import either fails and leaves nothing, or gives settings and a database
// that open, and then a repeat adds nothing.
func FuzzImport(f *testing.F) {
	names := slices.Sorted(maps.Keys(installation))
	for i, name := range names {
		f.Add(uint8(i), installation[name])
	}
	f.Fuzz(func(t *testing.T, which uint8, content string) {
		if strings.Contains(content, `"/`) && !strings.Contains(content, "/moved/") || strings.Contains(content, "'/") || strings.Contains(content, "..") {
			t.Skip("it may name files of this machine")
		}
		options := legacy.Options{From: lay(t, map[string]string{names[int(which)%len(names)]: content}, nil), Home: TempHome(t)}
		first, err := legacy.Import(t.Context(), options)
		if err != nil {
			Equal(t, "the state folder", contents(t, string(options.Home)), "")
			return
		}
		second, err := legacy.Import(t.Context(), options)
		Check(t, err)
		stored, _, err := store.Inspect(options.Home.Database(), audit.Filter{})
		Check(t, err)
		Equal(t, "nodes, and what the repeat adds", []int{len(stored.Nodes), second.Nodes, second.Sessions, len(second.Add)}, []int{first.Nodes, 0, 0, 0})
	})
}
