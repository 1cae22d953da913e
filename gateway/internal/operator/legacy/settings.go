package legacy

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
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
	for _, key := range []string{
		"discovery.wideArea.enabled", "canvasHost.enabled", "ui.seamColor",
		"talk.voiceId", "talk.voiceAliases", "talk.modelId", "talk.outputFormat", "talk.interruptOnSpeech",
	} {
		t.set(key, s.get(key))
	}
	t.set("talk.apiKey", cmp.Or(s.text("talk.apiKey"), s.getenv("ELEVENLABS_API_KEY")))
	if s.getenv("CLAWDBOT_DISABLE_BONJOUR") == "1" || s.get("discovery.mdns.mode") == "off" {
		t.set("discovery.mdns.enabled", false)
	}
	s.translateBridge(t)
	s.translateFolders(t)
	s.translateModel(t)
	for _, key := range slices.Sorted(maps.Keys(s.unset)) {
		if strings.HasPrefix(key, "bridge.") { // Leaving it out could open the port more widely.
			return nil, fmt.Errorf("%s needs the variable %s: set that, and import again", key, s.unset[key])
		}
		s.report.leave("%s, because the variable %s is not set", key, s.unset[key])
	}
	return t, nil
}

func (s *source) translateBridge(t translation) {
	number := func(value any) any {
		if n, err := strconv.ParseFloat(fmt.Sprint(value), 64); err == nil {
			return n
		}
		return value
	}
	if base, ok := number(cmp.Or[any](nilIfEmpty(s.getenv("CLAWDBOT_GATEWAY_PORT")), s.get("gateway.port"))).(float64); ok {
		t["bridge.port"], t["canvasHost.port"] = base+1, base+4
	}
	t.set("bridge.port", number(s.getenv("CLAWDBOT_BRIDGE_PORT")))
	t.set("bridge.port", number(s.get("bridge.port")))
	t.set("canvasHost.port", number(s.get("canvasHost.port")))
	t.set("bridge.name", s.machineName())

	bind := cmp.Or(s.text("bridge.bind"), s.getenv("CLAWDBOT_BRIDGE_HOST"))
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

func nilIfEmpty(text string) any {
	if text == "" {
		return nil
	}
	return text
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
	extra, _ := s.at("skills.load.extraDirs").([]any)
	var dirs []any
	for _, dir := range append(extra, "skills", filepath.Join(cmp.Or(s.text("agents.defaults.workspace"), "~/clawd"), "skills")) {
		if text, _ := s.expand("skills.load.extraDirs", dir).(string); text != "" && exists(s.path(text)) {
			dirs = append(dirs, s.path(text))
		}
	}
	if dirs != nil {
		t.set("skills.dirs", dirs)
	}
}

func (s *source) translateModel(t translation) {
	t.set("agent.timeoutSeconds", s.get("agents.defaults.timeoutSeconds"))
	primary := cmp.Or(s.text("agents.defaults.model.primary"), s.text("agents.defaults.model"), s.text("agent.model.primary"), s.text("agent.model"))
	name, model, qualified := strings.Cut(primary, "/")
	if !qualified {
		name, model = "anthropic", primary
	}
	own := "models.providers." + name
	provider, baseURL := config.ProviderOpenAI, s.text(own+".baseUrl")
	switch api := s.text(own + ".api"); {
	case primary == "":
		s.report.leave("the model, as the config names none: set agent.provider for chat and voice")
		return
	case api == "anthropic-messages" || api == "" && name == "anthropic":
		provider = config.ProviderAnthropic
	case strings.HasPrefix(api, "openai-") || api == "" && (name == "openai" || baseURL != ""):
	case name == "openrouter":
		baseURL = "https://openrouter.ai/api/v1"
	default:
		s.report.leave("the model %q, whose API nodegate does not speak: set agent.provider for chat and voice", primary)
		return
	}
	key := s.text(own + ".apiKey")
	key = cmp.Or(s.getenv(key), key, s.getenv(strings.ToUpper(name)+"_API_KEY")) // It may name a variable.
	if key == "" && baseURL == "" {
		s.report.leave("the key for %s, which is neither in the config nor in .env: set agent.apiKey", name)
	}
	for setting, value := range map[string]string{"provider": string(provider), "model": model, "baseUrl": baseURL, "apiKey": key} {
		t.set("agent."+setting, value)
	}
}
