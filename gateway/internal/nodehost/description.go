package nodehost

import (
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands/declared"
	"github.com/nodegate/nodegate/gateway/internal/textfile"
)

// readInfo reads a script's NAME.json.
func readInfo(path string) (declared.Info, error) {
	text, err := textfile.ReadAsJSON(path)
	if err != nil {
		return declared.Info{}, err
	}
	var info declared.Info
	if err := peerjson.Unmarshal(text, &info, json.RejectUnknownMembers(true)); err != nil {
		return declared.Info{}, fmt.Errorf("%s: %w", path, err)
	}
	if info.Params.Kind() == 'n' {
		info.Params = nil
	}
	if info.Params != nil && info.Params.Kind() != '{' {
		return declared.Info{}, fmt.Errorf(`%s: params must be a JSON Schema, as in {type: "object", properties: {}}`, path)
	}
	return info, nil
}
