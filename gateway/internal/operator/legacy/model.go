package legacy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A modelChoice is the model that the default agent used.
type modelChoice struct {
	provider provider
	id       string
}

func (m modelChoice) String() string { return m.provider.name + "/" + m.id }

// primaryModel returns the default agent's model as it is written, and names its fallbacks as left.
func (s *source) primaryModel() string {
	var primary any
	var fallbacks []any
	for _, setting := range []any{s.at("agent.model"), s.at("agents.defaults.model"), s.defaultAgentEntry()["model"]} {
		if group, ok := setting.(object); ok {
			setting = group["primary"]
			if group["fallbacks"] != nil {
				fallbacks = asList(group["fallbacks"])
			}
		}
		if setting != nil && setting != "" {
			primary = setting
		}
	}
	if len(fallbacks) > 0 {
		s.report.leave("the fallback models %q, since nodegate uses one model", fallbacks)
	}
	return s.filledText("the default model", primary)
}

// listedModels returns the models that the agent was allowed, by provider/model.
func (s *source) listedModels() object {
	if listed := asObject(s.at("agents.defaults.models")); listed != nil {
		return listed
	}
	return asObject(s.at("agent.models"))
}

// cutProfile takes a trailing @profile off a model's name.
func cutProfile(name string, profiles []profile) (model, profileID string) {
	model, suffix, found := strings.Cut(name, "@")
	for _, p := range profiles {
		if found && (p.id == suffix || p.id == p.provider+":"+suffix && strings.HasPrefix(model, p.provider+"/")) {
			return model, p.id
		}
	}
	return name, "" // An @ may be part of a model's id.
}

// findModel works out whose model a name means. It fails rather than guess.
func (s *source) findModel(name string, all providers) (modelChoice, error) {
	name = s.followAlias(name)
	prefix, id, hasPrefix := strings.Cut(name, "/")
	if hasPrefix && id != "" && all.knows(prefix) {
		return modelChoice{all.named(prefix), id}, nil
	}
	switch owners := s.providersListing(name, all); {
	case len(owners) == 1:
		return modelChoice{all.named(owners[0]), name}, nil
	case len(owners) > 1:
		return modelChoice{}, fmt.Errorf("the providers %q each have it", owners)
	case hasPrefix && id != "":
		return modelChoice{all.named(prefix), id}, nil
	case strings.HasPrefix(name, "claude-") && !hasPrefix && all.onlyAnthropic():
		return modelChoice{all.named("anthropic"), name}, nil
	default:
		return modelChoice{}, errors.New("the config does not say which provider has it")
	}
}

func (all providers) onlyAnthropic() bool {
	return !slices.ContainsFunc(sortedKeys(all), func(name string) bool { return name != "anthropic" })
}

func (s *source) followAlias(name string) string {
	listed := s.listedModels()
	for _, model := range sortedKeys(listed) {
		if strings.EqualFold(asText(asObject(listed[model])["alias"]), name) {
			return model
		}
	}
	aliases := asObject(s.at("agent.modelAliases"))
	for _, alias := range sortedKeys(aliases) {
		if strings.EqualFold(alias, name) && asText(aliases[alias]) != "" {
			return asText(aliases[alias])
		}
	}
	return name
}

// providersListing returns the names of the providers that are said to have a model.
func (s *source) providersListing(id string, all providers) (names []string) {
	for name, p := range all {
		if p.model(id) != nil {
			names = append(names, name)
		}
	}
	for model := range s.listedModels() {
		if name, listedID, ok := strings.Cut(model, "/"); ok && sameModel(listedID, id) {
			names = append(names, strings.ToLower(name))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
