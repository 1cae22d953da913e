package methods

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/titanous/json5"
	"go.yaml.in/yaml/v3"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/readings"
)

type talkModeParams struct {
	Enabled *bool   `json:"enabled" check:"required"`
	Phase   *string `json:"phase" check:"max=100"`
}

// talkMode tells the operator's watchers, and never other nodes.
func (t *Table) talkMode(link *fleet.Link, p talkModeParams) (object, error) {
	mode := object{"enabled": p.Enabled, "phase": p.Phase, "ts": time.Now().UnixMilli()}
	if node := link.Who.Node(); node != nil {
		t.showReading(readings.Reading{Node: node, Name: "talk.mode", Value: peerjson.MustMarshal(mode)})
	}
	return mode, nil
}

func (t *Table) listModels(*fleet.Link, none) (object, error) {
	var models []agent.Model
	if model := t.Chat.Model(); model.ID != "" {
		models = append(models, model)
	}
	return object{"models": models}, nil
}

// skillBins returns the programs that the skills require. A node may run those
// without asking, so a skill that cannot be read adds nothing.
func (t *Table) skillBins(_ context.Context, _ *fleet.Link, _ lenient) (object, error) {
	bySkill := map[string][]string{}
	for _, dir := range t.Skills.Dirs {
		entries, _ := os.ReadDir(string(dir)) // No folder, no skills.
		for _, entry := range entries {
			if file, err := os.ReadFile(filepath.Join(string(dir), entry.Name(), "SKILL.md")); err == nil {
				name, bins := readSkill(file)
				bySkill[cmp.Or(name, entry.Name())] = bins
			}
		}
	}
	bins := slices.Concat(slices.Collect(maps.Values(bySkill))...)
	slices.Sort(bins)
	return object{"bins": slices.Compact(bins)}, nil
}

// frontMatterKey matches a key of the front matter with its value's lines.
// Authors write descriptions that are no valid YAML, so keys are read one by one.
var frontMatterKey = regexp.MustCompile(`(?m)^(name|metadata):(.*(?:\n[ \t}].*)*)`)

func readSkill(file []byte) (name string, bins []string) {
	text, _ := config.DecodeText(file)
	front, opened := strings.CutPrefix(strings.ReplaceAll(string(text), "\r\n", "\n"), "---")
	if front, _, _ = strings.Cut(front, "\n---"); !opened {
		return "", nil
	}
	var metadata map[string]any
	for _, match := range frontMatterKey.FindAllStringSubmatch(front, -1) {
		if match[1] == "name" {
			name = strings.Trim(match[2], " \t\"'")
		} else if json5.Unmarshal([]byte(match[2]), &metadata) != nil {
			_ = yaml.Unmarshal([]byte(match[2]), &metadata) // Then it requires nothing.
		}
	}
	for _, product := range []string{"openclaw", "moltbot", "clawdbot", "clawdis"} {
		var skill struct {
			Requires struct {
				Bins any `json:"bins"`
			} `json:"requires"`
		}
		if config.Convert(metadata[product], &skill) != nil {
			continue
		}
		items, _ := skill.Requires.Bins.([]any)
		for _, item := range append(items, skill.Requires.Bins) {
			list, _ := item.(string)
			for bin := range strings.SplitSeq(list, ",") {
				if bin = strings.TrimSpace(bin); bin != "" {
					bins = append(bins, bin)
				}
			}
		}
	}
	return name, bins
}
