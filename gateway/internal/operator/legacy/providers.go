package legacy

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/nodegate/nodegate/gateway/config"
)

// The original's names for the APIs that nodegate can reach.
const (
	apiAnthropic = "anthropic-messages"
	apiChat      = "openai-completions"
	apiResponses = "openai-responses"
	apiOllama    = "ollama"
	apiGoogle    = "google-generative-ai"
)

const googleHost = "generativelanguage.googleapis.com"

// builtIn are the providers that the original knew without an entry in its
// config. An empty baseURL is nodegate's own default.
var builtIn = map[string]struct{ api, baseURL string }{
	"anthropic":  {apiAnthropic, ""},
	"cerebras":   {apiChat, "https://api.cerebras.ai/v1"},
	"deepseek":   {apiChat, "https://api.deepseek.com/v1"},
	"google":     {apiGoogle, "https://" + googleHost},
	"groq":       {apiChat, "https://api.groq.com/openai/v1"},
	"mistral":    {apiChat, "https://api.mistral.ai/v1"},
	"ollama":     {apiOllama, "http://127.0.0.1:11434"},
	"openai":     {apiChat, ""},
	"openrouter": {apiChat, "https://openrouter.ai/api/v1"},
	"xai":        {apiChat, "https://api.x.ai/v1"},
}

// A provider is a model server as the original describes it.
type provider struct {
	name string
	// entry is from the config, and generated from the agent's models.json. Either may be nil.
	entry, generated object
}

// providers are by name, in lower case.
type providers map[string]provider

func (s *source) modelsFile() string { return filepath.Join(s.agentDir(), "models.json") }

func (s *source) readProviders() (providers, error) {
	all := providers{}
	configured := asObject(s.at("models.providers"))
	for _, name := range sortedKeys(configured) {
		all[strings.ToLower(name)] = provider{name: strings.ToLower(name), entry: asObject(configured[name])}
	}
	if s.text("models.mode") == "replace" {
		return all, nil
	}
	file, err := readOptional(s.modelsFile())
	generated := asObject(file["providers"])
	for _, name := range sortedKeys(generated) {
		p := all.named(name)
		p.generated = asObject(generated[name])
		all[p.name] = p
	}
	return all, err
}

// named returns a provider, which is empty if nothing describes it.
func (all providers) named(name string) provider {
	p := all[strings.ToLower(name)]
	p.name = strings.ToLower(name)
	return p
}

func (all providers) knows(name string) bool {
	_, described := all[strings.ToLower(name)]
	_, known := builtIn[strings.ToLower(name)]
	return described || known
}

func (p provider) field(name string) any {
	if value := p.entry[name]; value != nil && value != "" {
		return value
	}
	return p.generated[name]
}

// variablePrefix begins the names of the provider's variables, such as OPENAI_API_KEY.
func (p provider) variablePrefix() string {
	return strings.NewReplacer("-", "_", ".", "_").Replace(strings.ToUpper(p.name))
}

// model returns the provider's description of a model, or nil.
func (p provider) model(id string) object {
	for _, entry := range []object{p.entry, p.generated} {
		for _, model := range asList(entry["models"]) {
			if sameModel(asText(asObject(model)["id"]), id) {
				return asObject(model)
			}
		}
	}
	return nil
}

// sameModel ignores case, and the tag that Ollama assumes.
func sameModel(a, b string) bool {
	return strings.EqualFold(strings.TrimSuffix(a, ":latest"), strings.TrimSuffix(b, ":latest"))
}

// An endpoint is where and how nodegate asks a provider.
type endpoint struct {
	kind    config.Provider
	baseURL string
	// remark, if set, says what is different from how the original asked.
	remark string
}

// endpointOf returns the endpoint for one of a provider's models, or why there is none.
func (s *source) endpointOf(p provider, model object) (endpoint, error) {
	address, err := s.addressOf(p, model)
	if err != nil {
		return endpoint{}, err
	}
	known, isBuiltIn := builtIn[p.name]
	api := cmp.Or(asText(model["api"]), asText(p.field("api")), known.api)
	if address == "" && !isBuiltIn {
		return endpoint{}, fmt.Errorf("the config has no baseUrl for the provider %q", p.name)
	}
	e := endpoint{kind: config.ProviderOpenAI, baseURL: cmp.Or(address, known.baseURL)}
	base, err := url.Parse(e.baseURL)
	if err != nil || e.baseURL != "" && (base.Host == "" || base.Scheme != "http" && base.Scheme != "https") {
		return endpoint{}, errors.New("its baseUrl does not begin with http:// or https://")
	}
	switch {
	case api == apiAnthropic:
		e.kind = config.ProviderAnthropic
	case api == apiChat:
	case api == "":
		e.remark = "the config names no api, so it is asked for Chat Completions"
	case api == apiResponses:
		e.remark = "it is asked for Chat Completions instead of Responses"
	case api == apiOllama:
		root := strings.TrimRight(base.Path, "/")
		for _, suffix := range []string{"/api/chat", "/api", "/v1"} {
			root = strings.TrimSuffix(root, suffix)
		}
		base.Path = root + "/v1"
		e.baseURL = base.String()
		e.remark = "a request cannot set Ollama's window here, so start Ollama with OLLAMA_CONTEXT_LENGTH at agent.contextTokens"
	case api == apiGoogle && base.Host == googleHost:
		e.baseURL = "https://" + googleHost + "/v1beta/openai"
	default:
		return endpoint{}, fmt.Errorf("nodegate does not speak its API, %q", api)
	}
	// Without a baseUrl, the key would go to the service that the kind is named after.
	if e.baseURL == "" && string(e.kind) != p.name {
		return endpoint{}, fmt.Errorf("the config has no baseUrl at which %q speaks %q", p.name, api)
	}
	return e, nil
}

func (s *source) addressOf(p provider, model object) (string, error) {
	for _, value := range []any{model["baseUrl"], p.field("baseUrl"), p.field("baseURL"), s.env[p.variablePrefix()+"_BASE_URL"]} {
		text, isText := value.(string)
		if value != nil && !isText {
			return "", errors.New("its baseUrl is not a string")
		}
		if text != "" {
			return s.expandText(strings.TrimSpace(text))
		}
	}
	return "", nil
}

// credentialsOf returns the places that may hold a provider's key, the most
// deliberate first.
func (s *source) credentialsOf(p provider, profiles []profile, pinnedProfile string) []credential {
	credentials := []credential{{where: "models.providers." + p.name + ".apiKey", value: p.entry["apiKey"]}}
	for _, profile := range profiles {
		switch {
		case profile.provider != p.name:
		case profile.id == pinnedProfile:
			credentials = append([]credential{profile.credential}, credentials...)
		default:
			credentials = append(credentials, profile.credential)
		}
	}
	if p.name == "google" {
		credentials = append(credentials, s.variableCredential("GEMINI_API_KEY"))
	}
	prefix := p.variablePrefix()
	credentials = append(credentials, s.variableCredential(prefix+"_API_KEY"))
	if name := prefix + "_OAUTH_TOKEN"; s.getenv(name) != "" {
		credentials = append(credentials, credential{where: "the variable " + name, unusable: errSignIn})
	}
	generated := credential{where: s.modelsFile(), value: p.generated["apiKey"]}
	if address := asText(p.generated["baseUrl"]); generated.value != nil && address != asText(p.field("baseUrl")) {
		generated.unusable = errors.New("it is for another baseUrl")
	}
	return append(credentials, generated)
}
