package doctor

import (
	"context"
	"strings"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
)

// checkRules reports the warnings of the rules that run.
func (d *doctor) checkRules(ctx context.Context, service api.Service) {
	listed, err := api.ListRules.Call(ctx, d.gateway, api.None{})
	if err != nil {
		d.find("rules", Warning, `try "nodegate rules"`, "%v", err)
		return
	}
	before := len(d.findings)
	for _, rule := range listed.Rules {
		for _, warning := range rule.Warnings {
			d.find("rules", Warning, `put that right, or change the rule and run "nodegate reload"`, "rule %q: %s", rule.Name, warning)
		}
		if name := d.unreportedReading(ctx, rule); name != "" {
			d.find("rules", Warning, `none if it has just not happened yet; otherwise compare the name with "nodegate readings"`,
				"rule %q: its nodes have reported readings, but none named %.80q", rule.Name, name)
		}
	}
	if len(d.findings) == before {
		d.find("rules", OK, "", "%s", service.Detail)
	}
}

// unreportedReading returns the name of the reading that a rule waits for, if
// its nodes have readings only of other names. Otherwise it returns "".
func (d *doctor) unreportedReading(ctx context.Context, rule api.Rule) string {
	colon := strings.LastIndexByte(rule.On, ':')
	if colon < 0 {
		return ""
	}
	node, name := rule.On[:colon], rule.On[colon+1:]
	if pattern.IsPattern(name) || strings.HasPrefix(name, "node.") {
		return ""
	}
	if node == "*" {
		node = ""
	}
	named, err := api.LatestReadings.Call(ctx, d.gateway, api.ReadingsParams{Node: node, Name: name, Limit: 1})
	if err != nil || len(named.Readings) > 0 { // A node that is unknown has a warning of its own.
		return ""
	}
	others, err := api.LatestReadings.Call(ctx, d.gateway, api.ReadingsParams{Node: node, Limit: 1})
	if err != nil || len(others.Readings) == 0 {
		return ""
	}
	return name
}
