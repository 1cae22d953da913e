package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"github.com/tidwall/gjson"

	"github.com/nodegate/nodegate/gateway/internal/textfile"
)

// Load reads the settings of the gateway in home. Flags maps keys to the flags
// that set them. An error names the key and where its value came from.
func Load(home Home, flags map[string]*pflag.Flag) (Config, error) {
	file, err := textfile.Read(home.ConfigFile(), parseSettings)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Config{}, err
	}
	loaded, err := layer(home, home.ConfigFile(), file, flags)
	loaded.source = &source{flags}
	return loaded, err
}

// parseSettings is parseObject, but keeps the rules as JSON, since parsed numbers lose digits.
func parseSettings(text []byte) (map[string]any, error) {
	const key = "rules"
	settings, err := textfile.ParseObject(text)
	if err != nil || settings[key] == nil {
		return settings, err
	}
	exact, err := textfile.ToJSON(text)
	if err != nil {
		return nil, err
	}
	settings[key] = jsontext.Value(gjson.GetBytes(exact, key).Raw)
	return settings, nil
}

// source is what Load needs to read the same settings again.
type source struct{ flags map[string]*pflag.Flag }

// ErrNoFile is the error of Reread for settings that did not come from Load.
var ErrNoFile = errors.New("the settings did not come from a file")

// Reread returns what Load would return now, with the same flags.
func (c *Config) Reread() (Config, error) {
	if c.source == nil {
		return Config{}, ErrNoFile
	}
	return Load(c.Home, c.source.flags)
}

// FromObject is Load with parsed JSON in place of the file. Errors call it name.
func FromObject(home Home, name string, file map[string]any) (Config, error) {
	return layer(home, name, file, nil)
}

// Differences returns the keys in which two Configs differ.
func Differences(a, b Config) []string {
	ours, theirs := fieldsOf(reflect.ValueOf(a), ""), fieldsOf(reflect.ValueOf(b), "")
	return slices.DeleteFunc(Keys(), func(key string) bool { return reflect.DeepEqual(ours[key].Interface(), theirs[key].Interface()) })
}

func layer(home Home, name string, file map[string]any, flags map[string]*pflag.Flag) (Config, error) {
	c := Default(home)
	fields := fieldsOf(reflect.ValueOf(&c).Elem(), "")
	inFile := map[string]any{}
	if err := flatten(file, "", fields, inFile); err != nil {
		return Config{}, fmt.Errorf("%s: %w", name, err)
	}

	layers := viper.New()
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		source := name
		if value, ok := inFile[key]; ok {
			layers.SetDefault(key, fromFile{value})
		}
		_ = layers.BindEnv(key, Variable(key)) // Fails only without a key.
		if os.Getenv(Variable(key)) != "" {
			source = Variable(key)
		}
		if flag := flags[key]; flag != nil && flag.Changed {
			layers.Set(key, flag.Value.String())
			source = "--" + flag.Name
		}
		if err := assign(fields[key], layers.Get(key), home); err != nil {
			return Config{}, fmt.Errorf("%s: %s %w", source, key, err)
		}
	}
	return c, c.check()
}

// fromFile carries a file's value through viper, which would lower the case
// of a map's keys and split them at dots.
type fromFile struct{ value any }

// Variable returns the environment variable that sets a key.
func Variable(key string) string {
	return "NODEGATE_" + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
}

// SourceOf names the variable or else the file that sets a key which has no flag.
func (c *Config) SourceOf(key string) string {
	if os.Getenv(Variable(key)) != "" {
		return Variable(key)
	}
	return c.Home.ConfigFile()
}

// Keys returns all keys, sorted.
func Keys() []string {
	return slices.Sorted(maps.Keys(fieldsOf(reflect.ValueOf(new(Config)).Elem(), "")))
}

// fieldsOf maps the keys below a struct to its fields.
func fieldsOf(group reflect.Value, prefix string) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	for field, value := range group.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case name == "-" || !field.IsExported():
		case value.Kind() == reflect.Struct:
			maps.Copy(fields, fieldsOf(value, prefix+name+"."))
		default:
			fields[prefix+name] = value
		}
	}
	return fields
}

// flatten collects an object's values by key, and refuses unknown keys.
func flatten(object map[string]any, prefix string, fields map[string]reflect.Value, values map[string]any) error {
	keys := slices.Sorted(maps.Keys(fields))
	for _, name := range slices.Sorted(maps.Keys(object)) {
		key, value := prefix+name, object[name]
		inner, isObject := value.(map[string]any)
		_, isKey := fields[key]
		below := slices.IndexFunc(keys, func(known string) bool { return strings.HasPrefix(known, key+".") })
		switch _, repeated := values[key]; {
		case repeated:
			return fmt.Errorf("%s is set twice", key)
		case isKey:
			values[key] = value
		case isObject && (below >= 0 || len(inner) > 0): // Go on to a leaf, for a better guess.
			if err := flatten(inner, key+".", fields, values); err != nil {
				return err
			}
		case below < 0:
			return fmt.Errorf("unknown key %q: did you mean %s?", key, nearest(key, keys))
		case value != nil:
			return fmt.Errorf("%s must be an object, as in %s", key, keys[below])
		}
	}
	return nil
}

func nearest(key string, keys []string) string {
	distance := func(known string) int {
		if strings.HasSuffix(known, "."+key) { // The right name, in the wrong place.
			return 1
		}
		return levenshtein.ComputeDistance(strings.ToLower(key), strings.ToLower(known))
	}
	return slices.MinFunc(keys, func(a, b string) int { return distance(a) - distance(b) })
}
