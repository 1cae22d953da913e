package legacy

import (
	"bytes"
	"cmp"
	"errors"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/network/tailnet"
)

// translation is nodegate's settings, by key.
type translation map[string]any

func (t translation) set(key string, value any) {
	if value != nil && value != "" {
		t[key] = value
	}
}

// nested returns the settings as config.json holds them.
func (t translation) nested() object {
	root := object{}
	for key, value := range t {
		steps := strings.Split(key, ".")
		for _, step := range slices.Backward(steps) {
			value = object{step: value}
		}
		merge(root, value)
	}
	return root
}

func (s *source) translate() (translation, error) {
	t := translation{}
	for _, key := range []string{"discovery.wideArea.enabled", "canvasHost.enabled", "ui.seamColor"} {
		t.set(key, s.get(key))
	}
	if s.productVariable("SKIP_CANVAS_HOST") == "1" {
		t.set("canvasHost.enabled", false)
	}
	if s.text("discovery.mdns.mode") == "off" || s.productVariable("DISABLE_BONJOUR") == "1" {
		t.set("discovery.mdns.enabled", false)
	}
	s.translateDenied(t)
	s.translatePorts(t)
	s.translateBridge(t)
	s.translateTalk(t)
	s.translateFolders(t)
	if err := s.translateAgent(t); err != nil {
		return nil, err
	}
	return t, s.reportLeftSettings()
}

func (s *source) translateTalk(t translation) {
	group := "talk.providers.elevenlabs."
	for _, name := range []string{"voiceId", "voiceAliases", "modelId", "outputFormat"} {
		t.set("talk."+name, s.get("talk."+name))
		t.set("talk."+name, s.get(group+name))
	}
	t.set("talk.interruptOnSpeech", s.get("talk.interruptOnSpeech"))
	t.set("talk.apiKey", s.chooseKey("talk.apiKey", []credential{
		{where: group + "apiKey", value: s.at(group + "apiKey")},
		{where: "talk.apiKey", value: s.at("talk.apiKey")},
		s.variableCredential("ELEVENLABS_API_KEY"),
	}))
}

// number reads a number that may be written as text. Anything else stays as it
// is, for the check of the settings to refuse.
func number(value any) any {
	if n, err := strconv.ParseFloat(asText(value), 64); err == nil {
		return n
	}
	return value
}

// translatePorts sets each port from its weakest source to its strongest.
func (s *source) translatePorts(t translation) {
	base := number(s.get("gateway.port"))
	if text := s.productVariable("GATEWAY_PORT"); text != "" {
		base = number(text)
	}
	if port, ok := base.(float64); ok {
		t["bridge.port"], t["canvasHost.port"] = port+1, port+4
	} else if base != nil {
		s.unusable["gateway.port"] = errors.New("it is not a number")
	}
	t.set("bridge.port", number(s.productVariable("BRIDGE_PORT")))
	t.set("bridge.port", number(s.get("bridge.port")))
	t.set("canvasHost.port", number(s.get("canvasHost.port")))
	t.set("canvasHost.port", number(s.productVariable("CANVAS_HOST_PORT")))
}

func (s *source) translateBridge(t translation) {
	if s.at("bridge.enabled") == false {
		s.report.leave("bridge.enabled: false, since the bridge is always on here")
	}
	t.set("bridge.name", s.machineName())

	bind := cmp.Or(s.text("bridge.bind"), s.productVariable("BRIDGE_HOST"))
	if bind == "auto" || bind == "" && t["discovery.wideArea.enabled"] == true {
		if bind = config.BindLAN; slices.ContainsFunc(tailnet.InterfacePrefixes(), func(p []netip.Prefix) bool { return tailnet.Addresses(p) != nil }) {
			bind = config.BindTailnet
		}
		s.report.take("the bind auto as %q, going by this machine's addresses now", bind)
	} else if bind == "0.0.0.0" || bind == "custom" {
		bind = config.BindLAN
	}
	t.set("bridge.bind", bind)

	if enabled := s.get("bridge.tls.enabled"); enabled == false {
		s.report.leave("bridge.tls.enabled: false, since TLS and plaintext share the port here")
	} else {
		t.set("bridge.tls.enabled", enabled)
	}
}

// machineName returns the name that phones know the gateway by. Only the
// wide-area zone has it on the disk.
func (s *source) machineName() string {
	zones, _ := filepath.Glob(filepath.Join(s.dir, "dns", "*.internal.db")) // A bad pattern finds none.
	for _, path := range zones {
		zone, _ := os.ReadFile(path)
		if name := discovery.NameInZone(bytes.NewReader(zone)); name != "" {
			return name
		}
	}
	if runtime.GOOS == "darwin" {
		if name, err := exec.Command("/usr/sbin/scutil", "--get", "ComputerName").Output(); err == nil {
			return strings.TrimSpace(string(name))
		}
	}
	return config.Default("").Bridge.Name
}

// translateFolders points to the folders where they are.
func (s *source) translateFolders(t translation) {
	if root := s.path(cmp.Or(s.text("canvasHost.root"), "~/clawd/canvas")); s.text("canvasHost.root") != "" || exists(root) {
		t.set("canvasHost.root", root)
	}
	var dirs []any
	extra, isList := s.at("skills.load.extraDirs").([]any)
	if !isList {
		extra = []any{s.at("skills.load.extraDirs")}
	}
	for _, entry := range extra {
		switch dir := s.path(s.filledText("skills.load.extraDirs", entry)); {
		case dir == "":
		case exists(dir):
			dirs = append(dirs, dir)
		default:
			s.report.leave("the skill folder %q, which was not found", dir)
		}
	}
	workspace := cmp.Or(
		s.filledText("the default agent's workspace", s.defaultAgentEntry()["workspace"]),
		s.text("agents.defaults.workspace"),
		"~/clawd",
	)
	for _, dir := range []string{s.path("skills"), s.path(filepath.Join(workspace, "skills"))} {
		if exists(dir) {
			dirs = append(dirs, dir)
		}
	}
	if dirs != nil {
		t.set("skills.dirs", dirs)
	}
}

// translateDenied takes the list under each of its names, since a dropped one would allow more.
func (s *source) translateDenied(t translation) {
	var denied []any
	for _, path := range []string{"gateway.nodes.denyCommands", "gateway.nodes.commands.deny"} {
		switch value := s.get(path).(type) {
		case nil:
		case []any:
			denied = append(denied, value...)
		default:
			denied = append(denied, value)
		}
	}
	if denied != nil {
		t.set("bridge.commands.deny", denied)
	}
}
