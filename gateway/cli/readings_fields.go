package cli

import (
	"bytes"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// eachMember calls each for the members of an object in their order, with their paths.
func eachMember(path string, object jsontext.Value, each func(path, name string, value jsontext.Value)) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(object), peerjson.Lenient)
	_, _ = decoder.ReadToken() // The gateway's answer has been parsed once.
	if path != "" {
		path += "."
	}
	for decoder.PeekKind() == '"' {
		token, _ := decoder.ReadToken()
		name := token.String()
		value, err := decoder.ReadValue()
		if err != nil {
			return
		}
		each(path+name, name, value)
	}
}

// eachLeaf calls each for all in a value that has no members, and so at least once.
func eachLeaf(path string, value jsontext.Value, each func(path string, value jsontext.Value)) {
	const longestPath = 256 // Each row repeats it.
	if value.Kind() != '{' || string(value) == "{}" || len(path) > longestPath {
		each(path, value)
		return
	}
	eachMember(path, value, func(path, _ string, member jsontext.Value) { eachLeaf(path, member, each) })
}

// spread is the figures of one number in an interval, by the names min, mean and max,
// and count if not every reading had the number.
type spread map[string]float64

// eachSpread calls each for the numbers of an interval, or once with nil if it has none.
func eachSpread(value jsontext.Value, each func(path string, s spread)) {
	if value.Kind() != '{' {
		each("", nil)
		return
	}
	eachSpreadAt("", value, each)
}

func eachSpreadAt(path string, object jsontext.Value, each func(path string, s spread)) {
	own := spread{}
	eachMember(path, object, func(path, name string, member jsontext.Value) {
		if member.Kind() == '{' {
			eachSpreadAt(path, member, each)
		} else {
			own[name], _ = strconv.ParseFloat(string(member), 64)
		}
	})
	if len(own) > 0 {
		each(path, own)
	}
}

func (s spread) cells(count int64, digits int) []string {
	if s == nil {
		return []string{strconv.FormatInt(count, 10), "", "", ""}
	}
	if own, differs := s["count"]; differs {
		count = int64(own)
	}
	return []string{strconv.FormatInt(count, 10), figure(s["min"], digits), figure(s["mean"], digits), figure(s["max"], digits)}
}
