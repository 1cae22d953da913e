package methods

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/release"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/pairing"
)

// overlayKey is the setting that holds what nodes have changed, as a merge
// patch (RFC 7386) on the operator's settings.
const overlayKey = "configOverlay"

// nodeConfig is all of the settings that nodes can see or change.
type nodeConfig struct {
	UI      config.UI   `json:"ui"`
	Talk    config.Talk `json:"talk"`
	Session struct {
		MainKey string `json:"mainKey"` // always "main"
	} `json:"session"`
}

type sharedConfig struct {
	changing sync.Mutex
	current  atomic.Pointer[nodeConfig]
}

func asObject(c nodeConfig) (parsed object) {
	_ = config.Convert(c, &parsed) // Any struct is an object.
	return parsed
}

// parseConfig also gives the main session its only possible name.
func parseConfig(parsed object) (c nodeConfig, err error) {
	err = config.Convert(parsed, &c, json.RejectUnknownMembers(true))
	c.Session.MainKey = "main"
	if colorErr := c.UI.SeamColor.Check(); err == nil && colorErr != nil {
		err = fmt.Errorf("ui.seamColor %w", colorErr)
	}
	return c, err
}

// faultyPath returns the keys that lead to the first setting which parseConfig refuses,
// among the settings at a path.
func faultyPath(path []string, settings object) []string {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		inner := append(slices.Clone(path), key)
		if fitsAt(inner, settings[key]) {
			continue
		}
		if section, ok := settings[key].(object); ok && fitsAt(inner, object{}) {
			return faultyPath(inner, section)
		}
		return inner
	}
	return path
}

func fitsAt(path []string, value any) bool {
	for _, key := range slices.Backward(path[1:]) {
		value = object{key: value}
	}
	_, err := parseConfig(object{path[0]: value})
	return err == nil
}

func (t *Table) operatorsConfig() object { return asObject(nodeConfig{UI: t.UI, Talk: t.Talk}) }

func (t *Table) loadConfig() error {
	var overlay object
	if err := t.Settings.Setting(overlayKey, &overlay); err != nil {
		return err
	}
	current, err := parseConfig(mergePatch(t.operatorsConfig(), overlay))
	t.shared.current.Store(&current)
	return err
}

// visibleConfig returns the settings as the node may see them, with their text
// and its hash.
func (t *Table) visibleConfig(link *fleet.Link) (visible nodeConfig, raw, hash string) {
	if visible = *t.shared.current.Load(); !link.Who.Has(pairing.ScopeTalk) {
		visible.Talk.APIKey = ""
	}
	text, _ := json.Marshal(visible, jsontext.WithIndent("  "), json.Deterministic(true)) // It was parsed from JSON.
	return visible, string(text), fmt.Sprintf("%x", sha256.Sum256(text))
}

func (t *Table) getConfig(link *fleet.Link, _ none) (object, error) {
	visible, raw, hash := t.visibleConfig(link)
	return object{
		"path": "config.json", "exists": true, "valid": true, "raw": raw, "hash": hash, "parsed": visible, "config": visible,
		"issues": []any{}, "legacyIssues": []any{},
	}, nil
}

func (t *Table) configSchema(*fleet.Link, none) (object, error) {
	schema := schemaOf(reflect.TypeFor[nodeConfig]())
	schema["$schema"], schema["title"] = "http://json-schema.org/draft-07/schema#", "nodegate"
	return object{
		"schema": schema, "uiHints": object{"talk.apiKey": object{"sensitive": true}},
		"version": release.Version(), "generatedAt": time.Now().UTC().Format(time.RFC3339),
	}, nil
}

func schemaOf(t reflect.Type) object {
	switch t.Kind() {
	case reflect.Struct:
		properties := object{}
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			properties[name] = schemaOf(field.Type)
		}
		return object{"type": "object", "properties": properties, "required": []string{}, "additionalProperties": false}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": schemaOf(t.Elem())}
	case reflect.Pointer:
		return object{"type": "boolean"}
	default:
		return object{"type": "string"}
	}
}

type writeConfigParams struct {
	Raw      string `json:"raw" check:"required,max=65536"`
	BaseHash string `json:"baseHash"`
}

func (t *Table) setConfig(_ context.Context, link *fleet.Link, p writeConfigParams) (object, error) {
	return t.writeConfig(link, p, func(_ nodeConfig, given object) object { return given })
}

func (t *Table) patchConfig(_ context.Context, link *fleet.Link, p writeConfigParams) (object, error) {
	return t.writeConfig(link, p, func(visible nodeConfig, given object) object { return mergePatch(asObject(visible), given) })
}

func (t *Table) writeConfig(link *fleet.Link, p writeConfigParams, combine func(nodeConfig, object) object) (object, error) {
	t.shared.changing.Lock()
	defer t.shared.changing.Unlock()
	visible, _, hash := t.visibleConfig(link)
	switch {
	case p.BaseHash == "":
		return nil, fault.Invalid("config base hash required; re-run config.get and retry")
	case p.BaseHash != hash:
		return nil, fault.Invalid("config changed since last load; re-run config.get and retry")
	}
	given, err := config.ParseJSON5([]byte(p.Raw))
	if err != nil {
		return nil, fault.Invalid("invalid config: %v", err)
	}
	combined := combine(visible, given)
	next, err := parseConfig(combined)
	if err != nil {
		return nil, &fault.Error{Code: fault.CodeInvalidRequest, Message: "invalid config", Details: object{
			"issues": []object{{"path": strings.Join(faultyPath(nil, combined), "."), "message": err.Error() + " (nodes can change only ui, talk and session)"}}}}
	}
	if next.Talk.APIKey == "" && visible.Talk.APIKey == "" { // Leaving out what one cannot see deletes nothing.
		next.Talk.APIKey = t.shared.current.Load().Talk.APIKey
	}
	if err := t.Settings.SetSetting(overlayKey, difference(t.operatorsConfig(), asObject(next))); err != nil {
		return nil, err
	}
	t.shared.current.Store(&next)
	t.Trail.Record(audit.Event{Kind: audit.KindChanged, Actor: link.Who.Key(), NodeID: link.NodeID, Message: fmt.Sprintf("%.80q changed the settings that nodes share", link.Label())})
	visible, _, _ = t.visibleConfig(link)
	return object{"ok": true, "path": "config.json", "config": visible}, nil
}

// mergePatch changes target, and returns it.
func mergePatch(target, patch object) object {
	for key, value := range patch {
		if inner, isObject := value.(object); isObject {
			old, _ := target[key].(object)
			value = mergePatch(maps.Collect(maps.All(old)), inner)
		}
		if target[key] = value; value == nil {
			delete(target, key)
		}
	}
	return target
}

// difference returns the patch that turns from into to.
func difference(from, to object) object {
	patch := object{}
	for key := range from {
		patch[key] = nil
	}
	for key, value := range to {
		old, wasObject := from[key].(object)
		if inner, isObject := value.(object); isObject && wasObject {
			value = difference(old, inner)
		}
		if patch[key] = value; reflect.DeepEqual(from[key], to[key]) {
			delete(patch, key)
		}
	}
	return patch
}
