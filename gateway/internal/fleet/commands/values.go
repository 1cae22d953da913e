package commands

import (
	"bytes"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
)

// decode parses JSON as a schema judges it: a whole number of up to 64 bits keeps
// every digit. Any other is a float64, as the schema's own are.
func decode(text []byte) (any, error) {
	if err := peerjson.Validate(text); err != nil {
		return nil, err
	}
	return decodeNext(newDecoder(text)), nil
}

func newDecoder(text []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(text), peerjson.Lenient)
}

// decodeNext reads JSON that is known to be valid.
func decodeNext(decoder *jsontext.Decoder) any {
	token, _ := decoder.ReadToken()
	switch token.Kind() {
	case '{':
		members := map[string]any{}
		for decoder.PeekKind() == '"' {
			name, _ := decodeNext(decoder).(string)
			members[name] = decodeNext(decoder)
		}
		_, _ = decoder.ReadToken()
		return members
	case '[':
		items := []any{}
		for decoder.PeekKind() != ']' {
			items = append(items, decodeNext(decoder))
		}
		_, _ = decoder.ReadToken()
		return items
	case '"':
		return token.String()
	case '0':
		return number(token.String())
	case 't', 'f':
		return token.Bool()
	default:
		return nil
	}
}

func number(text string) any {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return n
	}
	n, _ := strconv.ParseFloat(text, 64) // It is infinite if it is out of range.
	return max(-math.MaxFloat64, min(n, math.MaxFloat64))
}

// eachMember passes on the members of an object that is known to be valid. The
// values still lie in its text.
func eachMember(object []byte, use func(name string, value jsontext.Value)) {
	decoder := newDecoder(object)
	_, _ = decoder.ReadToken()
	for decoder.PeekKind() == '"' {
		name, _ := decodeNext(decoder).(string)
		value, _ := decoder.ReadValue()
		end := int(decoder.InputOffset())
		use(name, object[end-len(value):end])
	}
}
