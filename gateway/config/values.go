package config

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/titanous/json5"

	"github.com/nodegate/nodegate/gateway/internal/textfile"
)

// assign sets a field from a file's value or from the text of a variable or
// flag. Unlike viper's conversions, it never guesses.
func assign(field reflect.Value, layered any, home Home) error {
	if text, ok := field.Addr().Interface().(*JSON); ok {
		return text.assign(layered)
	}
	var value any
	switch layered := layered.(type) {
	case fromFile:
		value = layered.value
	case string:
		value = fromText(layered, field.Type())
	}
	if value == nil {
		return nil
	}
	if one, ok := value.(string); ok && field.Kind() == reflect.Slice {
		if strings.Contains(one, ",") && holdsNames(field.Type()) {
			return errors.New(`has a comma in one string: write a list, as in ["a", "b"]`)
		}
		value = []string{one}
	}
	field.SetZero()
	err := Convert(value, field.Addr().Interface())
	if err != nil {
		return errors.New("must be " + wanted(field.Type())) // The value may be a secret.
	}

	switch typed := field.Addr().Interface().(type) {
	case *Path:
		*typed, err = settingPath(*typed, home)
	case *[]Path:
		for i := 0; i < len(*typed) && err == nil; i++ {
			(*typed)[i], err = settingPath((*typed)[i], home)
		}
	case *Argv: // A bare name is looked up on the PATH.
		if len(*typed) > 0 && strings.ContainsRune((*typed)[0], '/') {
			var program Path
			program, err = settingPath(Path((*typed)[0]), home)
			(*typed)[0] = string(program)
		}
	case checked:
		err = typed.Check()
	}
	return err
}

func (j *JSON) assign(layered any) (err error) {
	var text []byte
	switch layered := layered.(type) {
	case fromFile:
		if layered.value != nil {
			text, err = json.Marshal(layered.value, json.Deterministic(true))
		}
	case string:
		if _, err = textfile.ParseValue([]byte(layered)); err == nil {
			text, err = textfile.ToJSON([]byte(layered))
		}
	}
	if err != nil {
		return errors.New("must be JSON5 in which no key is repeated") // The value may hold secrets.
	}
	*j = JSON(text)
	return nil
}

// holdsNames reports whether a list's items are names or patterns, which unlike
// paths have no commas.
func holdsNames(list reflect.Type) bool {
	return list != reflect.TypeFor[Argv]() && list != reflect.TypeFor[[]Path]()
}

// settingPath resolves a path, and refuses one such as "C:\new", in which JSON
// has read an escape.
func settingPath(path Path, home Home) (Path, error) {
	if strings.ContainsFunc(string(path), unicode.IsControl) {
		return "", fmt.Errorf(`has a control character in %q: write each \ as \\ or /`, path)
	}
	return path.Resolve(string(home))
}

// fromText reads a variable or flag as the value that a file would hold.
func fromText(text string, target reflect.Type) any {
	if target.Kind() == reflect.Pointer {
		target = target.Elem()
	}
	if on, err := strconv.ParseBool(text); err == nil && target.Kind() == reflect.Bool {
		return on
	}
	if target.Kind() == reflect.Slice && target != reflect.TypeFor[Argv]() && !strings.HasPrefix(text, "[") {
		items := strings.Split(text, ",")
		for i := range items {
			items[i] = strings.TrimSpace(items[i])
		}
		return items
	}
	var value any
	if target.Kind() == reflect.String || json5.Unmarshal([]byte(text), &value) != nil {
		return text
	}
	return value
}

func wanted(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Pointer:
		return wanted(t.Elem())
	case reflect.Bool:
		return "true or false, without quotes"
	case reflect.Int:
		return "a whole number, without quotes"
	case reflect.Slice:
		return "a string or a list of strings"
	case reflect.Map:
		return fmt.Sprintf("an object whose values are each %s", wanted(t.Elem()))
	default:
		return "a string"
	}
}
