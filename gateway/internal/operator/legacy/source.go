package legacy

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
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
	// consulted are the keys that were looked up. The report names all others.
	consulted map[string]bool
	// unusable says, by key, why a setting has no value that can be taken.
	unusable map[string]error
	// secretOrigins says where each of our settings that is secret was found.
	secretOrigins map[string]string
}

func readSource(dir string, report *Report) (*source, error) {
	s := &source{
		dir: dir, settings: object{}, report: report,
		env: map[string]string{}, secretOrigins: map[string]string{},
		consulted: map[string]bool{}, unusable: map[string]error{},
	}
	if current := configFiles(dir, ""); current != nil {
		var err error
		if s.settings, err = readConfig(current[0], report); err != nil {
			return nil, err
		}
		for _, path := range current[1:] {
			report.leave("the settings in %s, since %s comes first", path, filepath.Base(current[0]))
		}
	}
	// An upgrade removes the key, and the bind in it may be what keeps the port closed.
	for _, path := range configFiles(dir, "", ".bak", ".bak.1", ".bak.2", ".bak.3", ".bak.4") {
		if s.settings["bridge"] != nil {
			break
		}
		older, err := readConfig(path, &Report{})
		if err != nil {
			report.leave("a backup that might hold the bridge's settings, as it cannot be read: %v", err)
		} else if older["bridge"] != nil {
			s.settings["bridge"] = older["bridge"]
			report.take("the bridge's settings from %s", path)
		}
	}
	return s, s.readVariables()
}

// at returns the setting at a path such as "bridge.port", as it is written.
func (s *source) at(path string) any {
	s.consulted[path] = true
	var value any = s.settings
	for step := range strings.SplitSeq(path, ".") {
		value = asObject(value)[step]
	}
	return value
}

// get is at with ${VAR} filled in. If a variable is not set, it returns nil.
func (s *source) get(path string) any { return s.filled(path, s.at(path)) }

// text is get for a setting that must be a string.
func (s *source) text(path string) string { return s.filledText(path, s.at(path)) }

// filled fills ${VAR} into the value of the setting at path.
func (s *source) filled(path string, value any) any {
	value, err := s.expand(value)
	if err != nil {
		s.unusable[path] = err
		return nil
	}
	return value
}

func (s *source) filledText(path string, value any) string {
	value = s.filled(path, value)
	text, ok := value.(string)
	if !ok && value != nil {
		s.unusable[path] = errors.New("it is not a string")
	}
	return strings.TrimSpace(text)
}

func asObject(value any) object {
	group, _ := value.(object)
	return group
}

func asList(value any) []any {
	list, _ := value.([]any)
	return list
}

func asText(value any) string {
	text, _ := value.(string)
	return strings.TrimSpace(text)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// path makes a setting's path absolute.
func (s *source) path(text string) string {
	resolved, _ := config.Path(text).Resolve(s.dir) // Without a home folder, no such file is found.
	return string(resolved)
}

// agents returns the entries of the config's agents, each with its id.
func (s *source) agents() (agents []object) {
	for _, entry := range asList(s.at("agents.list")) {
		agents = append(agents, asObject(entry))
	}
	entries := asObject(s.at("agents.entries"))
	for _, id := range sortedKeys(entries) {
		agent := object{"id": id}
		maps.Copy(agent, asObject(entries[id]))
		if id == "main" { // A map has no first entry to be the default.
			agents = slices.Insert(agents, 0, agent)
		} else {
			agents = append(agents, agent)
		}
	}
	return agents
}

// defaultAgentEntry returns the default agent's own settings, if it has any.
func (s *source) defaultAgentEntry() object {
	agents := s.agents()
	if len(agents) == 0 {
		return nil
	}
	marked := slices.IndexFunc(agents, func(agent object) bool { return agent["default"] == true })
	return agents[max(marked, 0)]
}

// defaultAgent returns the id of the agent that bare session keys belong to.
func (s *source) defaultAgent() string { return agentID(s.defaultAgentEntry()) }

func agentID(agent object) string { return cmp.Or(strings.ToLower(asText(agent["id"])), "main") }

// agentDir returns the folder of the default agent's keys and models.
func (s *source) agentDir() string {
	own := s.filledText("the default agent's agentDir", s.defaultAgentEntry()["agentDir"])
	return s.path(cmp.Or(own, filepath.Join("agents", s.defaultAgent(), "agent")))
}

// readOptional reads the object in a file, or returns nil if there is no such file.
func readOptional(path string) (object, error) {
	if !exists(path) {
		return nil, nil
	}
	return config.ReadJSON5(path)
}
