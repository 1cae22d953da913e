package methods

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
)

// storePath stands where the original named a file. Nodes learn no paths.
const storePath = "nodegate.db"

type sessionFilter struct {
	Label          string `json:"label"`
	AgentID        string `json:"agentId"`
	SpawnedBy      string `json:"spawnedBy"`
	IncludeGlobal  bool   `json:"includeGlobal"`
	IncludeUnknown bool   `json:"includeUnknown"`
}

func (f sessionFilter) wants(s *transcript.Session) bool {
	return (s.Key != "global" || f.IncludeGlobal) && (s.Key != "unknown" || f.IncludeUnknown) &&
		(f.AgentID == "" || strings.HasPrefix(s.Key, "agent:"+f.AgentID+":")) && (f.SpawnedBy == "" || s.Options["spawnedBy"] == f.SpawnedBy)
}

type listParams struct {
	sessionFilter
	Limit         *int `json:"limit" check:"min=1"`
	ActiveMinutes *int `json:"activeMinutes" check:"min=1,max=100000000"`
}

func (t *Table) listSessions(ctx context.Context, link *fleet.Link, p listParams) (object, error) {
	return t.listWanted(ctx, link, p, p.wants)
}

func (t *Table) listWanted(ctx context.Context, link *fleet.Link, p listParams, wanted func(*transcript.Session) bool) (object, error) {
	filter := transcript.Filter{Label: strings.TrimSpace(p.Label)}
	if p.ActiveMinutes != nil {
		filter.Since = time.Now().Add(-time.Duration(*p.ActiveMinutes) * time.Minute).UnixMilli()
	}
	sessions, err := t.Chat.Sessions(ctx, link.Who, filter, *cmp.Or(p.Limit, new(math.MaxInt)), wanted)
	for _, session := range sessions {
		session.Key = shownKey(link, session.Key)
	}
	model := t.Chat.Model()
	return object{
		"ts": time.Now().UnixMilli(), "path": storePath, "count": len(sessions), "sessions": sessions,
		"defaults": object{"modelProvider": model.Provider, "model": model.ID, "contextTokens": model.ContextWindow},
	}, err
}

type resolveParams struct {
	sessionFilter
	Key string `json:"key"`
}

func (t *Table) resolveSession(ctx context.Context, link *fleet.Link, p resolveParams) (object, error) {
	key, label := strings.TrimSpace(p.Key), strings.TrimSpace(p.Label)
	var found []*transcript.Session
	var err error
	switch {
	case key == "" && label == "":
		return nil, fault.Invalid("Either key or label is required")
	case key != "" && label != "":
		return nil, fault.Invalid("Provide either key or label (not both)")
	case key != "":
		found = make([]*transcript.Session, 1)
		found[0], err = t.Chat.Session(link.Who, key)
	default:
		found, err = t.Chat.Sessions(ctx, link.Who, transcript.Filter{Label: label}, 1, p.wants)
	}
	if err != nil {
		return nil, err
	}
	if len(found) == 0 || found[0] == nil {
		return nil, fault.Invalid("No session found: %.100s", key+label)
	}
	return object{"ok": true, "key": found[0].Key}, nil
}

// sessionOptions are the values that sessions.patch takes for each option. Nil
// means any text. Phones read them back; only verboseLevel has an effect here.
var sessionOptions = map[string][]string{
	"thinkingLevel": {"off", "minimal", "low", "medium", "high", "xhigh"}, "verboseLevel": {"off", "on"},
	"reasoningLevel": {"off", "on", "stream"}, "responseUsage": {"off", "tokens", "full", "on"}, "elevatedLevel": {"off", "on"},
	"execHost": {"sandbox", "gateway", "node"}, "execSecurity": {"deny", "allowlist", "full"}, "execAsk": {"off", "on-miss", "always"},
	"sendPolicy": {"allow", "deny"}, "groupActivation": {"mention", "always"}, "execNode": nil, "spawnedBy": nil, "model": nil, "label": nil,
}

func (t *Table) patchSession(_ context.Context, link *fleet.Link, p map[string]*string) (object, error) {
	key := *cmp.Or(p["key"], new(string))
	delete(p, "key")
	if key == "" {
		return nil, fault.Invalid(`invalid sessions.patch params: "key" is required`)
	}
	session, err := t.Chat.Patch(link.Who, key, func(s *transcript.Session) error {
		for _, name := range slices.Sorted(maps.Keys(p)) {
			if err := t.setOption(s, name, strings.TrimSpace(*cmp.Or(p[name], new(string)))); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return object{"ok": true, "path": storePath, "key": session.Key, "entry": session}, nil
}

func (t *Table) setOption(s *transcript.Session, name, value string) error {
	allowed, known := sessionOptions[name]
	if allowed != nil {
		value = strings.ToLower(value)
	}
	switch model := t.Chat.Model(); {
	case !known:
		return fault.Invalid("invalid sessions.patch params: %.80q is not a known field", name)
	case value != "" && allowed != nil && !slices.Contains(allowed, value):
		return fault.Invalid("invalid %s (use %s)", name, strings.Join(allowed, "|"))
	case name == "label" && utf8.RuneCountInString(value) > 64 || len(value) > 512:
		return fault.Invalid("invalid %s: it is too long", name)
	case name == "model" && !slices.Contains([]string{"", model.ID, fmt.Sprint(model.Provider, "/", model.ID)}, value):
		return fault.Invalid("model not allowed: only the gateway's agent.model answers")
	case name == "label":
		s.Label, s.DisplayName = value, value
	case value == "" || value == "off" && name != "verboseLevel" && name != "elevatedLevel" && name != "execAsk":
		delete(s.Options, name)
	case s.Options == nil:
		s.Options = map[string]string{name: value}
	default:
		s.Options[name] = value
	}
	return nil
}

type keyParams struct {
	Key string `json:"key" check:"required"`
}

func (t *Table) resetSession(ctx context.Context, link *fleet.Link, p keyParams) (object, error) {
	session, err := t.Chat.Reset(ctx, link.Who, p.Key)
	return object{"ok": true, "key": p.Key, "entry": session}, err
}

type deleteParams struct {
	Key string `json:"key" check:"required"`
	// DeleteTranscript has no effect: no node can erase one.
	DeleteTranscript bool `json:"deleteTranscript"`
}

func (t *Table) deleteSession(ctx context.Context, link *fleet.Link, p deleteParams) (object, error) {
	deleted, archived, err := t.Chat.Delete(ctx, link.Who, p.Key, false)
	return object{"ok": true, "key": p.Key, "deleted": deleted, "archived": archived}, err
}

type compactParams struct {
	Key      string `json:"key" check:"required"`
	MaxLines *int   `json:"maxLines" check:"min=1"`
}

func (t *Table) compactSession(_ context.Context, link *fleet.Link, p compactParams) (object, error) {
	done, err := t.Chat.Compact(link.Who, p.Key, *cmp.Or(p.MaxLines, new(400)))
	result := object{"ok": true, "key": p.Key, "compacted": done.Archived != "", "kept": done.Kept}
	if !done.Found {
		result["reason"] = "no sessionId"
	} else if done.Archived != "" {
		result["archived"] = done.Archived
	}
	return result, err
}
