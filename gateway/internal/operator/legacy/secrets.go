package legacy

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/gateway/config"
)

// A credential is one place that may hold a key.
type credential struct {
	where string
	// value is a key or a reference to one, or nil if the place is empty.
	value any
	// unusable, if set, says why the value is not a key.
	unusable error
}

func (s *source) variableCredential(name string) credential {
	if s.getenv(name) == "" {
		return credential{}
	}
	return credential{where: "the variable " + name, value: object{"source": "env", "id": name}}
}

// chooseKey returns the first real key among the credentials, for one of our
// settings. It reports where that is from, and why each other one is left.
func (s *source) chooseKey(setting string, credentials []credential) (chosen string) {
	for _, c := range credentials {
		key, err := "", c.unusable
		if err == nil {
			key, err = s.resolveSecret(c.value)
		}
		switch {
		case err != nil && chosen == "":
			s.report.leave("the key in %s, because %v", c.where, err)
		case err != nil || key != "" && chosen != "" && key != chosen:
			s.report.leave("the key in %s, since %s is taken from %s", c.where, setting, s.secretOrigins[setting])
		case key != "" && chosen == "":
			chosen, s.secretOrigins[setting] = key, c.where
			s.report.take("the key in %s", c.where)
		}
	}
	return chosen
}

var (
	variableReference = regexp.MustCompile(`^(?:\$|secretref-env:|__env__:|env:)([A-Z_][A-Z0-9_]*)$`)
	variableName      = regexp.MustCompile(`^[A-Z][A-Z0-9]*(_[A-Z0-9]+)+$`)
	// noKeyNeeded matches what the original wrote for a server that asks for no key.
	noKeyNeeded = regexp.MustCompile(`^(ollama|custom|lmstudio|vllm|sglang)-local$`)
	placeholder = regexp.MustCompile(`(?i)` + strings.Join([]string{
		`redacted|\*\*\*|•|…|\.\.\.|x{8}|^(sk-[a-z-]*)?x{3,}$`,                                      // masked
		`\$\{|\$\(|\{\{|^<.*>$|^%\w+%$|^op://`,                                                      // never filled in
		`(^|[-_])your[-_].*(key|token)|[-_](key|token)[-_]here$|^(placeholder|change-?me|todo)$|\s`, // from an example
		`^secretref-|^oauth:|^[a-z]+-oauth$|^codex-app-server$|^gcp-vertex-credentials$`,            // kept elsewhere
	}, "|"))
)

// resolveSecret returns the key that a value is or refers to, or "" if it is
// empty. An error never holds the value.
func (s *source) resolveSecret(value any) (key string, err error) {
	written := asText(value)
	// A variable may name another, but not without end.
	for range 4 {
		switch value := value.(type) {
		case nil:
			return "", nil
		case string:
			key, err = s.followText(strings.TrimSpace(value))
		case object:
			key, err = s.followReference(value)
		default:
			err = errors.New("it is neither a string nor a secret reference")
		}
		if err != nil {
			return "", err
		}
		if key == value {
			break
		}
		value = key
	}
	switch {
	case noKeyNeeded.MatchString(key):
		return "", nil
	case placeholder.MatchString(key) || variableReference.MatchString(key):
		return "", errors.New("it is a placeholder")
	case key == written && variableName.MatchString(key):
		return "", errors.New("it looks like the name of a variable that is not set")
	case strings.HasPrefix(key, "sk-ant-oat"):
		return "", errSignIn
	}
	return key, nil
}

var errSignIn = errors.New("it is a sign-in (OAuth), and nodegate needs an API key")

// followText returns what a text refers to, or else the text.
func (s *source) followText(text string) (string, error) {
	if match := variableReference.FindStringSubmatch(text); match != nil {
		return s.requireVariable(match[1])
	}
	if value := s.getenv(text); value != "" {
		return value, nil
	}
	if strings.Contains(text, "$${") { // Unescaped, it would be taken for a variable.
		return text, nil
	}
	return s.expandText(text)
}

func (s *source) requireVariable(name string) (string, error) {
	if s.getenv(name) == "" {
		return "", unsetError(name)
	}
	return s.getenv(name), nil
}

// followReference reads {source, provider, id}.
func (s *source) followReference(reference object) (string, error) {
	kind, id := asText(reference["source"]), asText(reference["id"])
	name := cmp.Or(asText(reference["provider"]), asText(asObject(s.at("secrets.defaults"))[kind]), "default")
	switch {
	case kind == "" || id == "":
		return "", errors.New("it is a secret reference without a source or an id")
	case kind == "env":
		return s.requireVariable(id)
	case kind == "file":
		return s.readSecretFile(name, id)
	case kind == "exec":
		return "", fmt.Errorf("the program of the secret provider %q has it as %q, and the import runs no program", name, id)
	default:
		return "", fmt.Errorf("the secret source %q has it as %q, and the import cannot read that", kind, id)
	}
}

func (s *source) readSecretFile(providerName, id string) (string, error) {
	provider := asObject(asObject(s.at("secrets.providers"))[providerName])
	path, err := s.expandText(asText(provider["path"]))
	if err != nil {
		return "", err
	}
	if path == "" {
		return "", fmt.Errorf("secrets.providers names no file for %q", providerName)
	}
	path = s.path(path)
	var value any
	if provider["mode"] == "singleValue" {
		var text []byte
		text, err = config.ReadText(path)
		value = string(text)
	} else {
		value, err = config.ReadJSON5Value(path)
		value = atPointer(value, jsontext.Pointer(id))
	}
	if err != nil {
		return "", fmt.Errorf("its file cannot be read: %w", err)
	}
	if asText(value) == "" {
		return "", fmt.Errorf("%s has no text at %q", path, id)
	}
	return asText(value), nil
}

func atPointer(value any, pointer jsontext.Pointer) any {
	for step := range pointer.Tokens() {
		list := asList(value)
		if i, err := strconv.Atoi(step); err == nil && 0 <= i && i < len(list) {
			value = list[i]
		} else {
			value = asObject(value)[step]
		}
	}
	return value
}
