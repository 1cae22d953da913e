package nodehost

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/textfile"
)

// readInfo reads a script's NAME.json.
func readInfo(path string) (commands.Info, error) {
	text, err := textfile.ReadAsJSON(path)
	if err != nil {
		return commands.Info{}, err
	}
	var info commands.Info
	if err := peerjson.Unmarshal(text, &info, json.RejectUnknownMembers(true)); err != nil {
		return commands.Info{}, fmt.Errorf("%s: %w", path, err)
	}
	if info.Params.Kind() == 'n' {
		info.Params = nil
	}
	if info.Params != nil && info.Params.Kind() != '{' {
		return commands.Info{}, fmt.Errorf(`%s: params must be a JSON Schema, as in {type: "object", properties: {}}`, path)
	}
	return info, nil
}

// checkSchema finds mistakes in a script's params. They deserve only a warning,
// since a model may understand the schema all the same.
func checkSchema(params jsontext.Value) error {
	if params == nil {
		return nil
	}
	return commands.CheckSchema(params)
}
