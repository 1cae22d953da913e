package legacy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// bookkeeping are the keys that the original wrote for itself.
var bookkeeping = []string{"$schema", "meta", "wizard"}

// reportLeftSettings names each setting that was not taken. It runs after all
// that looks settings up.
func (s *source) reportLeftSettings() error {
	for _, key := range sortedKeys(s.unusable) {
		why := s.unusable[key]
		if !strings.HasPrefix(key, "bridge.") {
			s.report.leave("%s, because %v", key, why)
			continue
		}
		// Leaving it out could open the port more widely.
		if name, ok := errors.AsType[unsetError](why); ok {
			return fmt.Errorf("%s needs the variable %s: set that, and import again", key, string(name))
		}
		return fmt.Errorf("%s cannot be read, because %w: fix that, and import again", key, why)
	}
	if keys := s.unconsulted(s.settings, ""); keys != nil {
		s.report.leave("the settings that nodegate has no use for: %s", strings.Join(keys, ", "))
	}
	if path := s.productVariable("CONFIG_PATH"); path != "" && !slices.Contains(configFiles(s.dir, ""), s.path(path)) {
		s.report.leave("the config %q, which a variable names: only the one in %s is read", path, s.dir)
	}
	return nil
}

// unconsulted returns the keys in a group that nothing has looked up or into.
func (s *source) unconsulted(group object, prefix string) (keys []string) {
	consulted := sortedKeys(s.consulted)
	for _, name := range sortedKeys(group) {
		key := prefix + name
		inner, isGroup := group[name].(object)
		switch {
		case group[name] == nil || slices.Contains(bookkeeping, key):
		case strings.Contains(name, "."): // A lookup never finds such a name.
			keys = append(keys, fmt.Sprintf("%s%q", prefix, name))
		case s.consulted[key]:
		case isGroup && slices.ContainsFunc(consulted, func(other string) bool { return strings.HasPrefix(other, key+".") }):
			keys = append(keys, s.unconsulted(inner, key+".")...)
		default:
			keys = append(keys, key)
		}
	}
	return keys
}
