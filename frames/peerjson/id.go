package peerjson

import (
	"errors"

	"github.com/go-json-experiment/json/jsontext"
)

// ID matches an answer to its question. A number is read as its text.
type ID string

// UnmarshalJSONFrom reads a string, a number or null.
func (id *ID) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	token, err := decoder.ReadToken()
	switch kind := token.Kind(); {
	case err != nil:
		return err
	case kind == '"' || kind == '0':
		*id = ID(token.String())
	case kind == 'n':
		*id = ""
	default:
		return errors.New(`"id" must be a string or a number`)
	}
	return nil
}
