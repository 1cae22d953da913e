package legacy

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/nodegate/nodegate/gateway/config"
)

var (
	assignment = regexp.MustCompile(`(?m)^[ \t]*(?:export[ \t]+)?(\w+)(?:[ \t]*=|:[ \t])[ \t]*` +
		`(?:"([^"]*)"|'([^']*)'|` + "`([^`]*)`" + `|([^#\n]*))`)
	variableUse = regexp.MustCompile(`\$?\$\{[A-Z_][A-Z0-9_]*\}`)
)

// readVariables reads the config's env block, and then .env, which beats it.
func (s *source) readVariables() error {
	for _, block := range []string{"env", "env.vars"} {
		for name, value := range asObject(s.at(block)) {
			if text, ok := value.(string); ok {
				s.env[name] = text
			}
		}
	}
	text, err := config.ReadText(filepath.Join(s.dir, ".env"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, match := range assignment.FindAllStringSubmatch(strings.ReplaceAll(string(text), "\r", "\n"), -1) {
		if value := cmp.Or(match[2], match[3], match[4], strings.TrimSpace(match[5])); value != "" {
			s.env[match[1]] = value
		}
	}
	return nil
}

func (s *source) getenv(name string) string { return cmp.Or(os.Getenv(name), s.env[name]) }

// productVariable returns a variable such as CLAWDBOT_BRIDGE_PORT, under any of
// the original's names.
func (s *source) productVariable(suffix string) string {
	for _, product := range products {
		if value := s.getenv(strings.ToUpper(product) + "_" + suffix); value != "" {
			return value
		}
	}
	return ""
}

// unsetError is the name of a variable that is needed and not set.
type unsetError string

func (e unsetError) Error() string { return "the variable " + string(e) + " is not set" }

// expand returns a copy of value with ${VAR} filled into each of its strings.
func (s *source) expand(value any) (_ any, err error) {
	switch value := value.(type) {
	case string:
		return s.expandText(value)
	case []any:
		list := make([]any, len(value))
		for i := range value {
			if list[i], err = s.expand(value[i]); err != nil {
				return nil, err
			}
		}
		return list, nil
	case object:
		group := object{}
		for _, key := range sortedKeys(value) {
			if group[key], err = s.expand(value[key]); err != nil {
				return nil, err
			}
		}
		return group, nil
	default:
		return value, nil
	}
}

func (s *source) expandText(text string) (_ string, err error) {
	text = variableUse.ReplaceAllStringFunc(text, func(use string) string {
		if strings.HasPrefix(use, "$$") {
			return use[1:]
		}
		name := use[2 : len(use)-1]
		if s.getenv(name) == "" {
			err = unsetError(name)
		}
		return s.getenv(name)
	})
	return text, err
}
