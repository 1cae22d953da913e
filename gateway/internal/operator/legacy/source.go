package legacy

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/gateway/config"
)

// products are the original's names, newest first.
var products = []string{"openclaw", "clawdbot", "moltbot", "moldbot", "clawdis"}

type object = map[string]any

// Find returns the first legacy state folder in the user's home that has a
// paired node, or else the first that has anything, or "".
func Find() string {
	home, _ := os.UserHomeDir()
	var found []string
	for _, has := range []func(string) bool{hasNodes, isStateFolder} {
		for _, product := range products {
			if dir := filepath.Join(home, "."+product); home != "" && has(dir) {
				found = append(found, dir)
			}
		}
	}
	return cmp.Or(found...)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist) // One that cannot be read must fail later, not be skipped.
}

func hasNodes(dir string) bool {
	return exists(filepath.Join(dir, pairedFile)) || exists(filepath.Join(dir, pairedFile+".migrated"))
}

func isStateFolder(dir string) bool {
	return hasNodes(dir) || configFiles(dir, "") != nil || exists(filepath.Join(dir, "agents")) || exists(filepath.Join(dir, "sessions"))
}

func configFiles(dir string, suffixes ...string) (paths []string) {
	for _, suffix := range suffixes {
		for _, product := range products {
			if path := filepath.Join(dir, product+".json"+suffix); exists(path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// source is a legacy installation's settings.
type source struct {
	dir      string
	settings object
	env      map[string]string // what its own files add to the environment
	report   *Report
	// unset are the variables that a setting asked for in vain, by its key.
	unset map[string]string
}

func readSource(dir string, report *Report) (*source, error) {
	s := &source{dir: dir, settings: object{}, env: map[string]string{}, report: report, unset: map[string]string{}}
	current := configFiles(dir, "")
	if current != nil {
		var err error
		if s.settings, err = readConfig(current[0]); err != nil {
			return nil, err
		}
	}
	// An upgrade removes the key, and the bind in it may be what keeps the port closed.
	for _, path := range configFiles(dir, "", ".bak", ".bak.1", ".bak.2", ".bak.3", ".bak.4") {
		if s.settings["bridge"] != nil {
			break
		}
		older, err := readConfig(path)
		if err != nil {
			report.leave("a backup that might hold the bridge's settings, as it cannot be read: %v", err)
		} else if s.settings["bridge"] = older["bridge"]; older["bridge"] != nil {
			report.take("the bridge's settings from %s", path)
		}
	}
	for _, block := range []string{"env", "env.vars"} {
		variables, _ := s.at(block).(object)
		for name, value := range variables {
			if text, ok := value.(string); ok {
				s.env[name] = text
			}
		}
	}
	return s, s.readDotEnv()
}

func readConfig(path string) (object, error) {
	value, err := readWithIncludes(path, nil)
	settings, ok := value.(object)
	if err == nil && !ok {
		err = fmt.Errorf("%s must hold one object, in { }", path)
	}
	return settings, err
}

func readWithIncludes(path string, through []string) (any, error) {
	if slices.Contains(through, path) || len(through) > 10 {
		return nil, fmt.Errorf("%s: $include goes round in a circle, or more than 10 deep", path)
	}
	file, err := config.ReadJSON5Value(path)
	if err != nil {
		return nil, err
	}
	return include(file, append(slices.Clip(through), path))
}

// include resolves each $include in a value of the last file in through.
func include(value any, through []string) (_ any, err error) {
	switch value := value.(type) {
	case []any:
		for i := 0; i < len(value) && err == nil; i++ {
			value[i], err = include(value[i], through)
		}
		return value, err
	case object:
		names, ok := value["$include"].([]any)
		if !ok && value["$include"] != nil {
			names = []any{value["$include"]}
		}
		delete(value, "$include")
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if value[key], err = include(value[key], through); err != nil {
				return nil, err
			}
		}
		var merged any
		for _, name := range names {
			path := fmt.Sprint(name)
			if !filepath.IsAbs(path) {
				path = filepath.Join(filepath.Dir(through[len(through)-1]), path)
			}
			file, err := readWithIncludes(path, through)
			if err != nil {
				return nil, fmt.Errorf("%s: $include: %w", through[len(through)-1], err)
			}
			merged = merge(merged, file)
		}
		if len(value) == 0 && merged != nil {
			return merged, nil
		}
		return merge(merged, value), nil
	default:
		return value, nil
	}
}

// merge joins objects deeply and arrays end to end. Otherwise the later wins.
func merge(earlier, later any) any {
	switch later := later.(type) {
	case object:
		if earlier, ok := earlier.(object); ok {
			for key, value := range later {
				earlier[key] = merge(earlier[key], value)
			}
			return earlier
		}
	case []any:
		if earlier, ok := earlier.([]any); ok {
			return append(earlier, later...)
		}
	}
	return later
}

var (
	assignment = regexp.MustCompile(`(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|([^#\r\n]*))`)
	variable   = regexp.MustCompile(`\$?\$\{[A-Z_][A-Z0-9_]*\}`)
)

func (s *source) readDotEnv() error {
	path := filepath.Join(s.dir, ".env")
	file, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	text, decodeErr := config.DecodeText(file)
	if err = cmp.Or(err, decodeErr); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, match := range assignment.FindAllStringSubmatch(string(text), -1) {
		s.env[match[1]] = match[2] + match[3] + strings.TrimSpace(match[4])
	}
	return nil
}

func (s *source) getenv(name string) string { return cmp.Or(os.Getenv(name), s.env[name]) }

// at returns the setting at a path such as "bridge.port", as it is written.
func (s *source) at(path string) any {
	var value any = s.settings
	for step := range strings.SplitSeq(path, ".") {
		group, _ := value.(object)
		value = group[step]
	}
	return value
}

// get is at with ${VAR} filled in. If a variable is not set, it returns nil.
func (s *source) get(path string) any { return s.expand(path, s.at(path)) }

func (s *source) expand(path string, value any) any {
	text, ok := value.(string)
	if !ok {
		return value
	}
	text = variable.ReplaceAllStringFunc(text, func(use string) string {
		if strings.HasPrefix(use, "$$") {
			return use[1:]
		}
		name := use[2 : len(use)-1]
		if s.getenv(name) == "" {
			s.unset[path] = name
		}
		return s.getenv(name)
	})
	if s.unset[path] != "" {
		return nil
	}
	return text
}

func (s *source) text(path string) string {
	text, _ := s.get(path).(string)
	return text
}

// path makes a setting's path absolute.
func (s *source) path(text string) string {
	resolved, _ := config.Path(text).Resolve(s.dir) // Without a home folder, no such file is found.
	return string(resolved)
}

// defaultAgent returns the id of the agent that bare session keys belong to.
func (s *source) defaultAgent() string {
	agents, _ := s.at("agents.list").([]any)
	id := "main"
	for i, entry := range agents {
		if agent, _ := entry.(object); i == 0 || agent["default"] == true {
			if id, _ = agent["id"].(string); agent["default"] == true {
				break
			}
		}
	}
	return cmp.Or(strings.ToLower(strings.TrimSpace(id)), "main")
}
