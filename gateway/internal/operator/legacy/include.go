package legacy

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/nodegate/nodegate/gateway/config"
)

// readConfig reads a config with all that it includes.
func readConfig(path string, report *Report) (object, error) {
	value, err := includer{report: report}.read(path)
	settings, ok := value.(object)
	if err == nil && !ok {
		err = fmt.Errorf("%s must hold one object, in { }", path)
	}
	return settings, err
}

// An includer resolves $include in the last of a chain of files.
type includer struct {
	chain  []string
	report *Report
}

func (in includer) read(path string) (any, error) {
	if slices.Contains(in.chain, path) || len(in.chain) > 10 {
		return nil, fmt.Errorf("%s: $include goes round in a circle, or more than 10 deep", path)
	}
	value, err := config.ReadJSON5Value(path)
	if err != nil {
		return nil, err
	}
	text, err := config.ReadText(path)
	if err != nil {
		return nil, err
	}
	for _, repeated := range config.RepeatedKeys(text) {
		in.report.leave("%q in line %d of %s, since line %d sets it again", repeated.Key, repeated.FirstLine, path, repeated.Line)
	}
	in.chain = append(slices.Clip(in.chain), path)
	return in.resolve(value)
}

func (in includer) resolve(value any) (_ any, err error) {
	switch value := value.(type) {
	case []any:
		for i := range value {
			if value[i], err = in.resolve(value[i]); err != nil {
				return nil, err
			}
		}
	case object:
		return in.resolveObject(value)
	}
	return value, nil
}

func (in includer) resolveObject(own object) (_ any, err error) {
	names, isList := own["$include"].([]any)
	if !isList && own["$include"] != nil {
		names = []any{own["$include"]}
	}
	delete(own, "$include")
	for _, key := range sortedKeys(own) {
		if own[key], err = in.resolve(own[key]); err != nil {
			return nil, err
		}
	}
	including := in.chain[len(in.chain)-1]
	var merged any
	for _, name := range names {
		path := asText(name)
		if path == "" {
			return nil, fmt.Errorf("%s: $include must be a path or a list of paths", including)
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(including), path)
		}
		included, err := in.read(path)
		if err != nil {
			return nil, fmt.Errorf("%s: $include: %w", including, err)
		}
		if _, isObject := included.(object); !isObject && len(own) > 0 {
			return nil, fmt.Errorf("%s: $include has keys beside it, so %s must hold an object", including, path)
		}
		merged = merge(merged, included)
	}
	if len(own) == 0 && merged != nil {
		return merged, nil
	}
	return merge(merged, own), nil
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
