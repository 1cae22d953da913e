package legacy

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// translateAgent takes the default agent's model, with its server, key and limits.
func (s *source) translateAgent(t translation) error {
	t.set("agent.timeoutSeconds", number(s.get("agents.defaults.timeoutSeconds")))
	all, err := s.readProviders()
	if err != nil {
		return err
	}
	profiles, err := s.readProfiles()
	if err != nil {
		return err
	}
	used := s.translateModel(t, all, profiles)
	for _, name := range sortedKeys(all) {
		if name != used {
			s.report.leave("the provider %q, with its models and any key", name)
		}
	}
	for _, p := range profiles {
		switch {
		case p.provider == used:
		case p.unusable != nil:
			s.report.leave("%s, because %v", p.where, p.unusable)
		default:
			s.report.leave("%s, which no imported model uses", p.where)
		}
	}
	for _, agent := range s.agents() {
		if id := agentID(agent); id != s.defaultAgent() {
			s.report.leave("the settings and keys of the agent %q, since nodegate has one agent", id)
		} else if others := otherKeys(agent, "id", "default", "model", "agentDir", "workspace"); others != nil {
			s.report.leave("the settings %q of the agent %q", others, id)
		}
	}
	return nil
}

// translateModel returns the name of the provider that it has taken, or "".
func (s *source) translateModel(t translation, all providers, profiles []profile) string {
	const advice = "set agent.provider and agent.model for chat and voice"
	name, pinnedProfile := cutProfile(s.primaryModel(), profiles)
	if name == "" {
		s.report.leave("the model, as the config names none: %s", advice)
		return ""
	}
	choice, err := s.findModel(name, all)
	if err != nil {
		s.report.leave("the model %q, because %v: %s", name, err, advice)
		return ""
	}
	described := choice.provider.model(choice.id)
	server, err := s.endpointOf(choice.provider, described)
	if err != nil {
		s.report.leave("the model %q, because %v: %s", choice, err, advice)
		return ""
	}
	t.set("agent.provider", string(server.kind))
	t.set("agent.model", cmp.Or(asText(described["id"]), choice.id))
	t.set("agent.baseUrl", server.baseURL)
	if server.remark == "" {
		s.report.take("the model %q", choice)
	} else {
		s.report.take("the model %q: %s", choice, server.remark)
	}

	base, _ := url.Parse(server.baseURL) // It was checked.
	if base.User != nil || base.RawQuery != "" {
		s.secretOrigins["agent.baseUrl"] = fmt.Sprintf("the baseUrl of the provider %q", choice.provider.name)
	}
	key := s.chooseKey("agent.apiKey", s.credentialsOf(choice.provider, profiles, pinnedProfile))
	t.set("agent.apiKey", key)
	switch {
	case key != "":
	case isLocal(base.Hostname()):
		s.report.take("no key for %q: set agent.apiKey if that server asks for one", choice.provider.name)
	default:
		s.report.leave("the key for %q, since no usable one was found: set agent.apiKey", choice.provider.name)
	}
	s.translateTokenLimits(t, choice, described)
	s.reportRequestSettings(choice, described)
	return choice.provider.name
}

func isLocal(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || strings.HasSuffix(host, ".local") || err == nil && (addr.IsLoopback() || addr.IsPrivate())
}

// paramsOf returns the parameters that the agent sent with each request to a model.
func (s *source) paramsOf(choice modelChoice) object {
	listed := s.listedModels()
	for _, name := range sortedKeys(listed) {
		if sameModel(name, choice.String()) {
			return asObject(asObject(listed[name])["params"])
		}
	}
	return nil
}

func (s *source) translateTokenLimits(t translation, choice modelChoice, described object) {
	params := s.paramsOf(choice)
	window := s.smallestCount(choice, object{
		"contextWindow":                 cmp.Or(described["contextWindow"], choice.provider.field("contextWindow")),
		"contextTokens":                 cmp.Or(described["contextTokens"], choice.provider.field("contextTokens")),
		"params.num_ctx":                cmp.Or(params["num_ctx"], asObject(described["params"])["num_ctx"]),
		"agents.defaults.contextTokens": s.at("agents.defaults.contextTokens"),
	})
	reply := s.smallestCount(choice, object{
		"maxTokens":        cmp.Or(described["maxTokens"], choice.provider.field("maxTokens")),
		"params.maxTokens": params["maxTokens"],
	})
	if window > 0 {
		t.set("agent.contextTokens", window)
	}
	if window > 0 && reply >= window {
		s.report.leave("the maxTokens of %.0f, which leaves no room in a window of %.0f: a reply gets a quarter of that", reply, window)
		reply = math.Ceil(window / 4)
	}
	if reply > 0 {
		t.set("agent.maxTokens", reply)
	}
}

// smallestCount returns the tightest of the limits that are set, or 0.
func (s *source) smallestCount(choice modelChoice, limits object) (smallest float64) {
	for _, name := range sortedKeys(limits) {
		where := fmt.Sprintf("the %s for %q", name, choice)
		value := s.filled(where, limits[name])
		count, _ := number(value).(float64)
		switch {
		case value == nil:
		case count < 1 || count > 100_000_000 || count != math.Trunc(count):
			s.report.leave("%s, because it is not a number of tokens", where)
		case smallest == 0 || count < smallest:
			smallest = count
		}
	}
	return smallest
}

// reportRequestSettings names what shaped the original's requests and is not sent here.
func (s *source) reportRequestSettings(choice modelChoice, described object) {
	left := slices.Concat(
		otherKeys(choice.provider.entry, "api", "apiKey", "baseUrl", "baseURL", "models", "contextWindow", "contextTokens", "maxTokens"),
		otherKeys(described, "id", "name", "api", "baseUrl", "contextWindow", "contextTokens", "maxTokens", "cost", "input", "reasoning"),
		otherKeys(s.paramsOf(choice), "maxTokens", "num_ctx"),
	)
	if len(left) > 0 {
		s.report.leave("the settings %q of the model %q and its provider", left, choice)
	}
}

// otherKeys returns a group's keys, but for those given.
func otherKeys(group object, except ...string) (others []string) {
	for _, key := range sortedKeys(group) {
		if !slices.Contains(except, key) {
			others = append(others, key)
		}
	}
	return others
}
